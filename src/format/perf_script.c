/* Reads the text that perf script prints. */
#include <ctype.h>
#include <inttypes.h>

#include "base/text.h"
#include "format/format.h"
#include "format/perf_script_line.h"
#include "profile/events.h"

#define LOOK_AHEAD 256

/* Its source may follow on the next line, so a frame is settled only at its sample's end. */
struct pending {
	uint64_t address;
	struct profile_line line;
	uint32_t object;
	bool inlined;
};

struct reader {
	struct input *input;
	struct profile *profile;
	struct event_choice choice;
	struct buffer texts[3];
	VEC(struct pending) frames;
	VEC(struct profile_line) lines;
	u32_vec stack;

	bool in_sample, taken;
	bool has_tabs;			/* before frames, as perf writes them */
	bool own_frame;			/* the only frame so far came from the header's line */
	bool has_objects, last_is_bare; /* some frame has its binary; the last line has not */
	bool crowded;			/* that frame has further fields around it */
	uint64_t crowded_line;		/* the first such, of a sample that got no other frames */
	uint64_t header_line;
	uint32_t labels;
	uint64_t weight;
};

static void reader_free(struct reader *reader)
{
	choice_free(&reader->choice);
	for (size_t i = 0; i < COUNT_OF(reader->texts); i++)
		vec_free(&reader->texts[i]);
	vec_free(&reader->frames);
	vec_free(&reader->lines);
	vec_free(&reader->stack);
}

static const char *text_of(struct reader *reader, size_t slot, struct token token)
{
	const char *text = text_mend(&reader->texts[slot], token.at, token.len);

	reader->profile->failed |= reader->texts[slot].failed;
	return text;
}

/* perf sometimes calls a frame inlined and then shows none that holds it. */
static void settle_frames(struct reader *reader)
{
	struct profile *profile = reader->profile;

	reader->stack.len = reader->lines.len = 0;
	vec_each(frame, &reader->frames) {
		struct profile_location place = { .object = frame->object };

		profile->failed |= !vec_push(&reader->lines, frame->line);
		if (profile->failed || (frame->inlined && frame != vec_last(&reader->frames) &&
					frame[1].address == frame->address))
			continue;
		place.kind = frame_kind_of(profile_function_name(profile, frame->line.function),
					   profile_object_path(profile, frame->object));
		profile->failed |= !vec_push(
			&reader->stack,
			profile_add_location(profile, &place, reader->lines.at, reader->lines.len));
		reader->lines.len = 0;
	}
}

static void end_sample(struct reader *reader)
{
	struct profile *profile = reader->profile;

	if (reader->own_frame && reader->crowded && !reader->crowded_line)
		reader->crowded_line = reader->header_line;
	if (reader->taken) {
		settle_frames(reader);
		profile_add_sample(
			profile, profile_add_stack(profile, reader->stack.at, reader->stack.len),
			reader->labels, (struct amount){ .count = 1, .weight = reader->weight });
	}
	reader->in_sample = reader->taken = reader->own_frame = false;
	reader->frames.len = 0;
}

static struct error *add_frame(struct reader *reader, const struct script_frame *frame)
{
	struct profile *profile = reader->profile;
	const char *object, *name;
	char unnamed[UNNAMED_SIZE];

	if (reader->own_frame) /* that was a tracepoint's text, or an address of data */
		reader->frames.len = 0;
	reader->own_frame = false;
	reader->has_objects |= frame->object.len > 0;
	reader->last_is_bare = !frame->object.len && !frame->inlined;
	if (!reader->taken)
		return NULL;
	if (reader->frames.len == MAX_DEPTH)
		return input_bad_line(reader->input,
				      "the stack is deeper than the limit of %d frames; pass "
				      "--max-stack to perf script",
				      MAX_DEPTH);
	object = token_is(frame->object, "[unknown]")	      ? "" :
		 token_is(frame->object, "[kernel.kallsyms]") ? KERNEL_OBJECT :
								text_of(reader, 0, frame->object);
	name = text_of(reader, 1, frame->symbol);
	if (!strcmp(name, "(cookie)")) /* stands for deferred user frames that never came */
		name = TRUNCATED_NAME;
	if (!*name || !strcmp(name, "[unknown]"))
		name = script_unnamed(object, unnamed);
	profile->failed |=
		!vec_push(&reader->frames,
			  (struct pending){ frame->address,
					    { profile_add_function(profile, name, name, "", 0), 0 },
					    profile_add_object(profile, object, "", false),
					    frame->inlined });
	return profile->failed ? error_nomem() : NULL;
}

static void add_source(struct reader *reader, const struct script_source *source)
{
	struct profile *profile = reader->profile;
	struct pending *frame;
	const char *name;

	reader->last_is_bare = false;
	if (!reader->frames.len)
		return;
	frame = vec_last(&reader->frames);
	name = profile_function_name(profile, frame->line.function);
	frame->line =
		(struct profile_line){ profile_add_function(profile, name, name,
							    text_of(reader, 0, source->file), 0),
				       source->line };
	frame->inlined |= source->inlined;
}

static uint32_t add_labels(struct reader *reader, const struct script_header *header)
{
	const char *comm = text_of(reader, 0, header->comm);
	const char *const pairs[] = { "process", comm, "pid", text_of(reader, 1, header->pid),
				      "thread",	 comm, "tid", text_of(reader, 2, header->tid) };

	return profile_add_labels(reader->profile, pairs, COUNT_OF(pairs));
}

/* -F +addr and +data_src put another number before the frame; +insn and its like add to its end. */
static bool is_crowded(const struct script_frame *frame)
{
	const char *end = frame->symbol.at + frame->symbol.len;
	struct script_frame second;

	if (starts_with(frame->symbol.at, "|OP "))
		return true;
	for (const char *at = frame->symbol.at; at < end; at++)
		if (starts_with(at, " (/") || starts_with(at, " (["))
			return memmem(at, end - at, ") ", 2);
	return frame->object.len && script_parse_frame(frame->symbol.at, &second) &&
	       second.symbol.len && second.address > 0xfff;
}

static struct error *begin_sample(struct reader *reader, const struct script_header *header)
{
	struct script_frame frame;

	end_sample(reader);
	reader->in_sample = true;
	if (starts_with(header->rest, "PERF_RECORD_") ||
	    starts_with(header->event.at, "PERF_RECORD_"))
		return NULL; /* from --show-mmap-events and its like: no sample */
	if (starts_with(header->rest, "DEFERRED CALLCHAIN"))
		return input_bad_line(reader->input,
				      "user frames stand apart from their samples; run perf script "
				      "without --no-merge-callchains, or give the perf.data");
	reader->taken = choice_takes(
		&reader->choice, choice_add(&reader->choice, header->event.at, header->event.len),
		header->period);
	if (!reader->taken)
		return NULL;
	reader->labels = add_labels(reader, header);
	reader->weight = MAX(header->period, 1);
	reader->header_line = reader->input->line;
	reader->crowded = false;
	if (script_parse_frame(header->rest, &frame)) {
		reader->crowded = is_crowded(&frame);
		TRY(add_frame(reader, &frame));
	}
	reader->own_frame = true;
	return NULL;
}

static bool ends_in_count(const char *line)
{
	size_t len = strlen(line), at = len;

	while (at && strchr("0123456789.", line[at - 1]))
		at--;
	return at && at < len && isblank((unsigned char)line[at - 1]);
}

static bool is_indented_frame(const char *line)
{
	struct script_frame frame;

	return isblank((unsigned char)*line) && script_parse_frame(line, &frame) &&
	       !ends_in_count(line);
}

static bool begins_with_frame(struct cursor text)
{
	char line[LOOK_AHEAD] = "";

	cursor_read(&text, line, MIN(text.size, sizeof(line) - 1));
	line[strcspn(line, "\r\n")] = '\0';
	return is_indented_frame(line);
}

static struct error *bad_line(const struct reader *reader, const char *line)
{
	return input_bad_line(reader->input,
			      "'%.60s' is no sample, frame or source line of perf script; remove "
			      "it, or give the perf.data",
			      line + strspn(line, " \t"));
}

/* A comm may be a hex number, frames may have lost their indent, and samples their blank line. */
static struct error *read_text(struct reader *reader, const char *line)
{
	bool indented = isblank((unsigned char)*line), is_frame, is_header;
	struct script_header header;
	struct script_source source;
	struct script_frame frame;

	if (!strcmp(line, "PERF_RECORD_FINISHED_ROUND")) /* from --show-round-events */
		return NULL;
	/* -F ip,sym prints a header with nothing in it. */
	if (!reader->in_sample && *line == '\t' && !script_parse_header("", &header))
		TRY(begin_sample(reader, &header));
	is_frame = reader->in_sample && script_parse_frame(line, &frame);
	reader->has_tabs |= is_frame && *line == '\t';
	if (is_frame && *line == '\t' && frame.object.len && !reader->own_frame)
		return add_frame(reader, &frame);
	is_header = script_parse_header(line, &header);
	if (*line == '#' && !(header.timed && header.tid.len && !isblank((unsigned char)line[1])))
		return NULL;
	if (is_header && (header.anchored || !reader->in_sample || !indented))
		return begin_sample(reader, &header);
	if (!reader->in_sample) {
		autofree char *kept = strdup(line); /* a look ahead may move the line */

		if (!kept)
			return error_nomem();
		if (begins_with_frame(input_peek(reader->input, LOOK_AHEAD)) &&
		    !script_parse_header(kept, &header))
			return begin_sample(reader, &header);
		return bad_line(reader, kept);
	}
	/* -F +phys_addr puts a number under the frames, which lacks their tab. */
	if (is_frame && reader->has_tabs && *line == ' ' && !frame.symbol.len && !frame.object.len)
		return bad_line(reader, line);
	if (is_frame)
		return add_frame(reader, &frame);
	if (!script_parse_source(line, &source))
		return bad_line(reader, line);
	add_source(reader, &source);
	return NULL;
}

struct error *perf_script_read(struct input *input, char *line, const struct read_options *options,
			       struct profile *profile)
{
	scoped(reader_free) struct reader reader = { .input = input,
						     .profile = profile,
						     .choice.wanted = options->event };

	for (size_t len; line; line = input_line(input, &len)) {
		if (!*line)
			end_sample(&reader);
		else
			TRY(read_text(&reader, line));
	}
	TRY(input_check(input));
	if (reader.taken && reader.has_objects && reader.last_is_bare && !reader.crowded_line) {
		warn_with(options->warn,
			  "%s is cut short within a frame; its last sample is left out",
			  input->name);
		reader.taken = false;
	}
	end_sample(&reader);
	if (reader.crowded_line)
		return error_new("%s:%" PRIu64
				 ": the sample has fields such as addr or insn, which "
				 "hide its function; leave them out of perf script's -F, or give "
				 "the perf.data",
				 input->name, reader.crowded_line);
	return choice_finish(&reader.choice, input->name, options->warn, profile);
}

bool perf_script_detect(const char *line, struct cursor ahead)
{
	struct script_header header;

	/* "name 123" is also a folded stack; a frame under it decides. */
	if (begins_with_frame(ahead) || (*line == '\t' && is_indented_frame(line)))
		return true;
	return script_parse_header(line, &header) && header.anchored &&
	       (header.tid.len || header.timed || !header.event.len) &&
	       (!ends_in_count(line) || (header.timed && header.event.len &&
					 !memchr(header.comm.at, ';', header.comm.len)));
}
