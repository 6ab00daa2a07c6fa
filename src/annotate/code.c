/* JOB_CODE's answer: checked against the profile, and taken into the listing. */
#include "annotate/subject.h"

/* What the binary says of an address. The strings are borrowed from the answer. */
struct spot {
	uint64_t function;
	const char *file, *symbol;
	uint32_t line;
};

struct answer {
	struct dict spots; /* by address */
	struct dict codes; /* a function's start to struct listed_code */
};

static void answer_free(struct answer *answer)
{
	dict_free(&answer->spots);
	dict_free(&answer->codes);
}

static bool read_spots(struct subject *subject, struct answer *answer, struct cursor names)
{
	cursor_string(&names);
	while (cursor_left(&names) && !answer->spots.failed) {
		uint64_t address = cursor_u64(&names);
		struct spot spot = { .function = cursor_u64(&names) }, *kept;

		for (uint64_t count = cursor_u64(&names); count && !names.overrun; count--) {
			const char *file;
			uint32_t line;

			cursor_string(&names);
			spot.symbol = cursor_string(&names);
			file = listing_keep(subject->listing, cursor_string(&names));
			line = cursor_u64(&names);
			cursor_u64(&names);
			dict_add(&subject->files, file, strlen(file));
			if (!spot.file) {
				spot.file = file;
				spot.line = line;
			}
		}
		if (spot.file && (kept = dict_put(&answer->spots, &address, sizeof(address))))
			*kept = spot;
	}
	subject->listing->failed |= answer->spots.failed || subject->files.failed;
	return !names.overrun;
}

static const struct spot *spot_at(const struct answer *answer, uint64_t address)
{
	return answer->spots.entries.at ? dict_get(&answer->spots, &address, sizeof(address)) :
					  NULL;
}

static bool agrees(const struct subject *subject, const struct answer *answer,
		   const struct view_place *place)
{
	const struct profile *profile = subject->listing->profile;
	size_t count;
	const struct profile_location *location =
		profile_location(profile, place->location, &count);
	const struct spot *spot = spot_at(answer, location->address);
	const char *symbol = profile_string(
		profile,
		profile_function(profile, location->lines[count - 1].function)->system_name);

	return spot && (!location->lines->line || location->lines->line == spot->line) &&
	       (profile_is_unnamed(profile, place->location) || !strcmp(symbol, spot->symbol));
}

/* With no build id: on this host, untouched since before the run, and with the same names. */
static bool is_unchanged(const struct subject *subject, const struct answer *answer,
			 uint64_t changed)
{
	const struct listing *listing = subject->listing;

	if (subject->foreign_host || changed > listing->profile->start_ns)
		return false;
	vec_each(frame, &subject->frames)
		vec_each(place, &listing->functions[*frame].places)
			if (!agrees(subject, answer, *place))
				return false;
	return true;
}

static void read_function(struct listing *listing, struct answer *answer, struct cursor *functions)
{
	uint64_t start = cursor_u64(functions), size = cursor_u64(functions), end = start;
	struct listed_code *code = dict_put(&answer->codes, &start, sizeof(start));
	size_t first = listing->instructions.len;

	for (struct cursor in = cursor_block(functions); cursor_left(&in);) {
		struct listed_instruction instruction = { .address = cursor_u64(&in), .file = "" };
		const struct spot *spot = spot_at(answer, instruction.address);

		instruction.size = cursor_u64(&in);
		instruction.target = cursor_u64(&in);
		instruction.text = listing_keep(listing, cursor_string(&in));
		if (in.overrun || instruction.address < end)
			break;
		end = instruction.address + instruction.size;
		if (spot) {
			instruction.file = spot->file;
			instruction.line = spot->line;
		}
		listing->failed |= !vec_push(&listing->instructions, instruction);
	}
	listing->failed |= !code;
	if (code)
		*code = (struct listed_code){ DICT_NONE, start, size, first,
					      listing->instructions.len - first };
}

static void give_code(struct listing *listing, const struct answer *answer, uint32_t frame)
{
	struct listed_function *function = &listing->functions[frame];

	vec_each(place, &function->places) {
		const struct spot *spot =
			spot_at(answer, listing_location(listing, *place)->address);
		struct listed_code *code =
			spot && answer->codes.entries.at ?
				dict_get(&answer->codes, &spot->function, sizeof(spot->function)) :
				NULL;

		if ((*place)->kind != FRAME_USER || !code || !code->count || code->frame == frame)
			continue;
		code->frame = frame;
		listing->failed |= !vec_push(&function->codes, *code);
		function->no_code = NULL;
	}
}

bool subject_take_code(struct subject *subject, struct cursor output)
{
	scoped(answer_free) struct answer answer = { DICT_OF(struct spot),
						     DICT_OF(struct listed_code) };
	uint64_t built = cursor_u64(&output), changed = cursor_u64(&output);
	struct cursor functions = cursor_block(&output);

	if (!read_spots(subject, &answer, output) ||
	    (!*subject->build_id && !is_unchanged(subject, &answer, changed))) {
		dict_free(&subject->files);
		return false;
	}
	subject->built = built;
	while (cursor_left(&functions))
		read_function(subject->listing, &answer, &functions);
	vec_each(frame, &subject->frames)
		if (subject->listing->functions[*frame].wants_code)
			give_code(subject->listing, &answer, *frame);
	return true;
}
