#include "format/bpftrace_maps.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/text.h"
#include "format/perf_script_line.h"

#define KERNEL_MAX_FRAMES 127 /* by default it gives no more, and leaves no mark */
#define MAX_KEYS 16
#define LISTED_MAPS 8

struct map {
	uint64_t unordered; /* the count of entries whose two stacks cannot be told apart */
	bool has_stacks, uncounted, tangled;
	bool ordered, kernel_second; /* as some entry has shown, for all have the same keys */
};

struct map_entry {
	uint32_t map, stack, labels;
	uint64_t count;
};

/* The frames of one key. */
struct stack_text {
	const char *start, *end;
	struct token leaf, root;
	bool in_kernel;
};

struct frame {
	struct token symbol, object;
	uint64_t address;
};

static struct token trimmed(const char *start, const char *end)
{
	while (start < end && isspace((unsigned char)*start))
		start++;
	while (end > start && isspace((unsigned char)end[-1]))
		end--;
	return (struct token){ start, end - start };
}

static const char *text_of(struct maps *maps, size_t slot, struct token token)
{
	const char *text = text_mend(&maps->texts[slot], token.at, token.len);

	maps->profile->failed |= maps->texts[slot].failed;
	return text;
}

/* SYMBOL+OFFSET[@FILE:LINE], or 0xADDRESS; in the mode perf after ADDRESS, and before (OBJECT). */
static struct frame parse_frame(const char *line)
{
	struct frame frame = { { line, strlen(line) }, { "", 0 }, 0 };
	struct script_frame in_perf_mode;
	const char *end;

	if (script_parse_frame(line, &in_perf_mode))
		frame = (struct frame){ in_perf_mode.symbol, in_perf_mode.object,
					in_perf_mode.address };
	end = frame.symbol.at + frame.symbol.len;
	if (frame.symbol.len && starts_with(frame.symbol.at, "0x")) {
		frame.address = strtoull(frame.symbol.at, NULL, 16);
		frame.symbol.len = 0;
		return frame;
	}
	if (frame.symbol.len > strlen("[inlined] ") && starts_with(frame.symbol.at, "[inlined] "))
		frame.symbol.at += strlen("[inlined] ");
	for (const char *at = frame.symbol.at; at < end; at++) {
		size_t digits = *at == '+' ? strspn(at + 1, DIGITS) : 0;

		if (digits && (at + 1 + digits == end || at[1 + digits] == '@'))
			end = at;
	}
	frame.symbol.len = end - frame.symbol.at;
	return frame;
}

/*
 * The text does not say which key is kstack. The leaf's address tells, or else where the kernel was
 * entered. The other addresses of a user stack may be anything.
 */
static bool is_in_kernel(struct maps *maps, const struct stack_text *stack)
{
	static const char *const entries[] = {
		"entry_SYS",
		"asm_sysvec_",
		"asm_exc_",
		"asm_common_interrupt",
		"ret_from_fork",
		"do_syscall_64",
		"el0t_",
		"el0_",
		"common_startup_64",
		"secondary_startup_64",
		"__secondary_switched",
		"__primary_switched",
	};
	struct frame frame = parse_frame(text_of(maps, 0, stack->leaf));

	if (frame.address)
		return frame.address >> 63;
	frame = parse_frame(text_of(maps, 0, stack->root));
	for (size_t i = 0; i < COUNT_OF(entries); i++)
		if (starts_with(frame.symbol.at, entries[i]))
			return true;
	return false;
}

static uint32_t add_frame(struct maps *maps, struct frame frame, bool in_kernel)
{
	const char *object = in_kernel				 ? KERNEL_OBJECT :
			     token_is(frame.object, "[unknown]") ? "" :
								   text_of(maps, 1, frame.object);
	const struct profile_location place = {
		.object = profile_add_object(maps->profile, object, "", false),
		.kind = frame_kind_of("", object),
	};
	char unnamed[UNNAMED_SIZE];

	return profile_add_named(maps->profile, &place,
				 frame.symbol.len ? text_of(maps, 2, frame.symbol) :
						    script_unnamed(object, unnamed));
}

static struct error *add_frames(struct maps *maps, struct stack_text text, bool *cut)
{
	size_t before = maps->stack.len;

	for (const char *line = text.start, *end; line < text.end; line = end + 1) {
		end = strchrnul(line, '\n');
		if (!trimmed(line, end).len)
			continue;
		if (maps->stack.len == MAX_DEPTH)
			return error_new(
				"%s: a stack is deeper than the limit of %d frames; cut it short",
				maps->input->name, MAX_DEPTH);
		if (!vec_push(&maps->stack,
			      add_frame(maps, parse_frame(text_of(maps, 0, trimmed(line, end))),
					text.in_kernel)))
			return error_nomem();
	}
	*cut |= maps->stack.len - before == KERNEL_MAX_FRAMES;
	return NULL;
}

/* What a key means is not said. The first that is text is most often the comm. */
static uint32_t add_labels(struct maps *maps, const struct token *keys, size_t count)
{
	const char *pairs[2 * MAX_KEYS + 2] = { "process", "" };
	struct profile *profile = maps->profile;
	char names[MAX_KEYS][8];

	for (size_t i = 0; i < count; i++) {
		const char *value = profile_string(
			profile, profile_add_string(profile, text_of(maps, 0, keys[i])));

		snprintf(names[i], sizeof(names[i]), "key%d", (int)(i % MAX_KEYS) + 1);
		pairs[2 * i + 2] = names[i];
		pairs[2 * i + 3] = value;
		if (!*pairs[1] && value[strspn(value, "-" DIGITS)])
			pairs[1] = value;
	}
	return profile_add_labels(profile, pairs, 2 * count + 2);
}

/* An entry's keys, apart from its stacks. */
struct keys {
	struct token plain[MAX_KEYS];
	struct stack_text stacks[2];
	size_t plain_count, stack_count; /* the second may be more than there is room for */
};

static void take_plain_keys(struct keys *keys, const char *line, const char *end)
{
	for (const char *comma; line < end && keys->plain_count < MAX_KEYS; line = comma + 1) {
		comma = memchr(line, ',', end - line);
		comma = comma ? comma : end;
		keys->plain[keys->plain_count] = trimmed(line, comma);
		keys->plain_count += keys->plain[keys->plain_count].len > 0;
	}
}

/* After a stack the keys go on in a line that begins with a comma. */
static void split_keys(struct maps *maps, const char *text, struct keys *keys)
{
	struct stack_text *stack = NULL;
	const char *end = strchrnul(text, '\n');

	for (take_plain_keys(keys, text, end); *end;) {
		const char *line = end + 1;
		struct token frame;

		end = strchrnul(line, '\n');
		frame = trimmed(line, end);
		if (frame.len && *frame.at == ',') {
			stack = NULL;
			take_plain_keys(keys, line, end);
		} else if (frame.len) {
			if (!stack) {
				stack = &keys->stacks[keys->stack_count++ % COUNT_OF(keys->stacks)];
				stack->start = line;
				stack->leaf = frame;
			}
			stack->end = end;
			stack->root = frame;
		}
	}
	for (size_t i = 0; i < MIN(keys->stack_count, COUNT_OF(keys->stacks)); i++)
		keys->stacks[i].in_kernel = is_in_kernel(maps, &keys->stacks[i]);
}

static struct error *postpone(struct maps *maps, const char *name, const char *text, uint64_t count)
{
	buffer_add(&maps->postponed, name, strlen(name) + 1);
	buffer_add(&maps->postponed, text, strlen(text) + 1);
	buffer_u64(&maps->postponed, count);
	return maps->postponed.failed ? error_nomem() : NULL;
}

struct error *maps_add(struct maps *maps, const char *name, const char *text, uint64_t count)
{
	struct profile *profile = maps->profile;
	struct map_entry entry = { .count = count };
	struct keys keys = { 0 };
	struct stack_text *first = &keys.stacks[0], *second = &keys.stacks[1];
	struct map *map;
	bool cut = false;

	maps->names.value_size = sizeof(*map);
	entry.map = dict_add(&maps->names, name, strlen(name));
	map = dict_value(&maps->names, entry.map);
	if (!map)
		return error_nomem();
	split_keys(maps, text, &keys);
	map->has_stacks |= keys.stack_count > 0;
	map->uncounted |= count == NO_COUNT;
	map->tangled |= keys.stack_count > 2 || (first->in_kernel && second->in_kernel);
	if (keys.stack_count == 2 && (first->in_kernel || second->in_kernel)) {
		map->ordered = true;
		map->kernel_second = second->in_kernel;
	} else if (keys.stack_count == 2 && !map->ordered && !maps->all_read) {
		return postpone(maps, name, text, count);
	} else if (keys.stack_count == 2) {
		keys.stacks[map->kernel_second].in_kernel = true;
		map->unordered += map->ordered ? 0 : count;
	}
	maps->stack.len = 0;
	TRY(add_frames(maps, second->in_kernel ? *second : *first, &cut));
	TRY(add_frames(maps, second->in_kernel ? *first : *second, &cut));
	if (cut && !vec_push(&maps->stack, profile_add_truncated(profile)))
		return error_nomem();
	entry.stack = profile_add_stack(profile, maps->stack.at, maps->stack.len);
	entry.labels = profile->failed ? 0 : add_labels(maps, keys.plain, keys.plain_count);
	return profile->failed || !vec_push(&maps->entries, entry) ? error_nomem() : NULL;
}

static struct error *add_postponed(struct maps *maps)
{
	struct cursor rest = buffer_cursor(&maps->postponed);

	maps->all_read = true;
	while (cursor_left(&rest)) {
		const char *name = cursor_string(&rest), *text = cursor_string(&rest);

		TRY(maps_add(maps, name, text, cursor_u64(&rest)));
	}
	return NULL;
}

/* The first with stacks that is @wanted, with or without its @. The others go into @list. */
static uint32_t choose(const struct maps *maps, const char *wanted, struct buffer *list)
{
	uint32_t chosen = DICT_NONE, listed = 0;

	for (uint32_t id = 0; id < dict_count(&maps->names); id++) {
		const struct map *map = dict_value(&maps->names, id);
		const char *name = dict_key(&maps->names, id);

		if (!map->has_stacks)
			continue;
		if (chosen == DICT_NONE && (!wanted || !strcmp(name, wanted) ||
					    (*name == '@' && !strcmp(name + 1, wanted))))
			chosen = id;
		else if (listed++ < LISTED_MAPS)
			buffer_printf(list, "%s%.60s", list->len ? ", " : "", name);
	}
	buffer_text(list, listed > LISTED_MAPS ? ", ..." : "");
	return chosen;
}

struct error *maps_finish(struct maps *maps, const struct read_options *options)
{
	autovec struct buffer others = { 0 };
	uint32_t chosen = choose(maps, options->event, &others);
	const struct map *map = dict_value(&maps->names, chosen);
	const char *input = maps->input->name, *name;

	TRY(add_postponed(maps));
	if (!map && others.len)
		return error_new("%s has no map '%.60s' with stacks; choose from %s", input,
				 options->event, buffer_string(&others));
	if (!map)
		return error_new("%s has no bpftrace map with a stack for a key; count stacks with "
				 "@[kstack, ustack, comm] = count()",
				 input);
	name = dict_key(&maps->names, chosen);
	if (map->uncounted)
		return error_new(
			"%s: bpftrace's map %.60s has values that are no counts; fill it with "
			"count() or sum(), or choose another with -e",
			input, name);
	if (map->tangled)
		return error_new(
			"%s: bpftrace's map %.60s has the stacks of several threads in one "
			"key; keep one kstack and one ustack",
			input, name);
	if (others.len && !options->event)
		warn_with(options->warn, "%s: taking the map %.60s, and not %s; -e chooses", input,
			  name, buffer_string(&others));
	if (map->unordered)
		warn_with(options->warn,
			  "%s: for a count of %" PRIu64
			  ", nothing shows which of two stacks is the "
			  "kernel's, so the first is taken; kstack(perf) makes sure",
			  input, map->unordered);
	vec_each(entry, &maps->entries)
		if (entry->map == chosen && entry->count)
			profile_add_sample(
				maps->profile, entry->stack, entry->labels,
				(struct amount){ .count = entry->count, .weight = entry->count });
	return NULL;
}

void maps_free(struct maps *maps)
{
	dict_free(&maps->names);
	vec_free(&maps->entries);
	vec_free(&maps->postponed);
	vec_free(&maps->stack);
	for (size_t i = 0; i < COUNT_OF(maps->texts); i++)
		vec_free(&maps->texts[i]);
}
