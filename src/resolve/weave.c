#include "resolve/weave.h"

#include <stdio.h>

#include "runtime/runtime.h"
#include "runtime/v8.h"

#define TRACING_FRAMES 6 /* at most, between the scheduler and our own program */

enum {
	OF_RUNTIME = 1, /* a native frame in a runtime's binary */
	PLUMBING = 2,
	IN_LOOP = 4,
	INTERPRETED = 8,
	SCHEDULER = 16,
	ENDS_RUN = 32,
};

static const struct frame *frame_of(const struct weaver *weaver, uint32_t id)
{
	return table_key(weaver->frames, id);
}

static const char *name_of(const struct weaver *weaver, uint32_t id)
{
	const struct profile *profile = weaver->profile;
	size_t count;
	const struct profile_location *location =
		profile_location(profile, weaver->locations[id], &count);

	return profile_string(profile,
			      profile_function(profile, location->lines[count - 1].function)->name);
}

static void name_interpreted(struct weaver *weaver, uint32_t id, const struct buffer *record,
			     struct interpreted_function *function)
{
	const struct profile_location place = { .kind = FRAME_RUNTIME };
	struct profile_line line = { 0 };

	weaver->traits[id] = INTERPRETED;
	if (!record || !function_read(function, buffer_cursor(record))) {
		weaver->locations[id] = profile_add_named(weaver->profile, &place, "[interpreted]");
		return;
	}
	line.function = profile_add_function(weaver->profile, function->name.at, function->name.at,
					     buffer_string(&function->file), function->first_line);
	if (function->format != FORMAT_UNREAD)
		line.line =
			function->runtime->line(function->format, function->lines,
						function->first_line, frame_of(weaver, id)->offset);
	weaver->locations[id] = profile_add_location(weaver->profile, &place, &line, 1);
	if (function->runtime->is_shim(function->name.at, buffer_string(&function->file)))
		weaver->traits[id] |= PLUMBING;
}

static void drop_inlined_plumbing(struct weaver *weaver, uint32_t id, const struct runtime *runtime)
{
	struct profile *profile = weaver->profile;
	size_t count, kept = 0;
	const struct profile_location *location =
		profile_location(profile, weaver->locations[id], &count);
	autofree struct profile_line *lines = calloc(count, sizeof(*lines));

	profile->failed |= !lines;
	for (size_t i = 0; lines && i < count; i++)
		if (!runtime->is_plumbing(profile_string(
			    profile, profile_function(profile, location->lines[i].function)->name)))
			lines[kept++] = location->lines[i];
	if (kept)
		weaver->locations[id] = profile_add_location(profile, location, lines, kept);
}

static uint8_t traits_of_native(struct weaver *weaver, uint32_t id)
{
	const struct frame *frame = frame_of(weaver, id);
	const struct binary *binary = binaries_find(weaver->binaries, frame->file);
	const struct runtime *runtime = binary ? runtime_of(binary->runtime.kind) : NULL;
	uint8_t traits = OF_RUNTIME;
	char why[96];

	if (frame->file == FILE_KERNEL)
		return !strcmp(name_of(weaver, id), "__schedule") ? SCHEDULER : 0;
	if (!runtime || !weaver->source->walked)
		return 0;
	if (!binary->runtime.walkable) {
		snprintf(why, sizeof(why), "%s %.15s is not one of the known builds of %s",
			 runtime->name, binary->runtime.version, runtime->versions);
		binaries_complain(weaver->binaries, binary, "only its native frames are shown",
				  why);
		return 0;
	}
	for (size_t i = 0; i < COUNT_OF(binary->runtime.loop); i++)
		if (frame->offset >= binary->runtime.loop[i].start &&
		    frame->offset < binary->runtime.loop[i].end)
			traits |= IN_LOOP;
	if (profile_is_unnamed(weaver->profile, weaver->locations[id]) ||
	    runtime->is_plumbing(name_of(weaver, id)))
		traits |= PLUMBING;
	else if (!weaver->source->internals)
		drop_inlined_plumbing(weaver, id, runtime);
	return traits;
}

struct error *weaver_prepare(struct weaver *weaver, const struct table *functions)
{
	scoped(function_free) struct interpreted_function function = { 0 };

	weaver->jit_locations = TABLE_OF(uint32_t);
	weaver->traits = calloc(table_count(weaver->frames) + 1, sizeof(*weaver->traits));
	if (!weaver->traits)
		return error_nomem();
	for (uint32_t id = 0; id < table_count(weaver->frames); id++) {
		uint64_t file = frame_of(weaver, id)->file;

		if (file_is_interpreted(file))
			name_interpreted(weaver, id, table_get(functions, &file, sizeof(file)),
					 &function);
		else
			weaver->traits[id] =
				file == FILE_RUN_END ? ENDS_RUN : traits_of_native(weaver, id);
	}
	return function.name.failed || function.file.failed ? error_nomem() :
							      profile_check(weaver->profile);
}

void weaver_free(struct weaver *weaver)
{
	free(weaver->traits);
	table_free(&weaver->jit_locations);
	vec_free(&weaver->name);
	vec_free(&weaver->file);
}

static uint32_t add_generated(struct weaver *weaver, const char *full)
{
	struct profile *profile = weaver->profile;
	const struct profile_location place = {
		.object = profile_add_object(profile, JIT_OBJECT, "", false), .kind = FRAME_JIT
	};
	struct profile_line line = { 0 };
	uint32_t first_line;

	if (!v8_split_name(full, &weaver->name, &weaver->file, &first_line))
		return profile_add_named(profile, &place, full);
	line.function = profile_add_function(profile, buffer_string(&weaver->name),
					     buffer_string(&weaver->name),
					     buffer_string(&weaver->file), first_line);
	profile->failed |= weaver->name.failed || weaver->file.failed;
	return profile_add_location(profile, &place, &line, 1);
}

static uint32_t locate(struct weaver *weaver, uint32_t id, const struct raw_stack *raw)
{
	const struct frame *frame = frame_of(weaver, id);
	const char *name = frame->file == FILE_JIT ? jits_name(weaver->source->jits, raw->jit,
							       raw->more_slots, frame->offset) :
						     NULL;
	uint32_t *known = name ? table_put(&weaver->jit_locations, &name, sizeof(name)) : NULL;

	weaver->profile->failed |= name && !known;
	if (known && !*known)
		*known = add_generated(weaver, name) + 1;
	return known ? *known - 1 : weaver->locations[id];
}

/*
 * Without anchors, each native frame of the loop runs one interpreted frame. They are paired from
 * the root, where there is one: the innermost call may not have its frame yet, or any more.
 */
static size_t pair_by_count(const struct weaver *weaver, const struct raw_stack *raw,
			    size_t natives, uint32_t *out)
{
	size_t next = natives, loops = 0, count = 0;

	for (size_t i = 0; i < natives; i++)
		loops += !!(weaver->traits[raw->ids[i]] & IN_LOOP);
	for (size_t i = 0; i < natives; i++) {
		if (weaver->traits[raw->ids[i]] & IN_LOOP) {
			loops--;
			if (!raw->whole && next < raw->depth)
				out[count++] = raw->ids[next++];
			while (raw->whole && raw->depth - next > loops)
				out[count++] = raw->ids[next++];
		}
		out[count++] = raw->ids[i];
		if (raw->broken && next == raw->depth)
			break;
	}
	while (next < raw->depth)
		out[count++] = raw->ids[next++];
	return count;
}

static bool has_loop(const struct weaver *weaver, const struct raw_stack *raw, size_t natives)
{
	while (natives--)
		if (weaver->traits[raw->ids[natives]] & IN_LOOP)
			return true;
	return false;
}

/*
 * A run that was cut short is not the outermost: the native frames from its own loop outwards
 * called what is missing, and are left out. With @after_run, the loop of the run before comes
 * first.
 */
static size_t next_plumbing(const struct weaver *weaver, const struct raw_stack *raw, size_t native,
			    size_t natives, bool after_run)
{
	size_t first = native;

	while (after_run && native < natives && (weaver->traits[raw->ids[native]] & PLUMBING))
		native++;
	while (native < natives && !(weaver->traits[raw->ids[native]] & PLUMBING))
		native++;
	return native < natives ? native : first;
}

/* A run goes just inside the native frame that its end names. One with no end is the outermost. */
static size_t interleave(const struct weaver *weaver, const struct raw_stack *raw, size_t natives,
			 uint32_t *out)
{
	size_t native = 0, count = 0, run = natives;

	for (size_t i = natives; i <= raw->depth; i++) {
		const struct frame *end = i < raw->depth ? frame_of(weaver, raw->ids[i]) : NULL;

		if (end && end->file != FILE_RUN_END)
			continue;
		if (!end && run == natives && (raw->whole || has_loop(weaver, raw, natives)))
			return pair_by_count(weaver, raw, natives, out);
		if (!end && !raw->whole && (run < i || raw->broken))
			natives = next_plumbing(weaver, raw, native, natives, run > natives);
		while (native < natives && (!end || native < end->offset))
			out[count++] = raw->ids[native++];
		while (run < i)
			out[count++] = raw->ids[run++];
		run++;
	}
	return count;
}

/*
 * Drops the plumbing, and whatever else of the runtime's binary leads from it, or from one
 * interpreted frame, straight to another. The thread's entry stays.
 */
static size_t hide_plumbing(const struct weaver *weaver, const struct raw_stack *raw, uint32_t *ids,
			    size_t depth)
{
	size_t count = 0, run = SIZE_MAX; /* where the frames after an interpreted one were put */

	for (size_t i = 0; i < depth; i++) {
		uint8_t traits = weaver->traits[ids[i]];

		if (run != SIZE_MAX && (traits & (PLUMBING | INTERPRETED)))
			count = run;
		if (!(traits & PLUMBING) || (raw->whole && i + 1 == depth))
			ids[count++] = ids[i];
		if (!(traits & OF_RUNTIME))
			run = traits & INTERPRETED ? count : SIZE_MAX;
	}
	return count;
}

/* A wait's kernel stack was taken inside the tracepoint. */
static size_t count_tracing(const struct weaver *weaver, const struct raw_stack *raw)
{
	for (size_t i = 0; raw->waiting && i < MIN(raw->depth, TRACING_FRAMES); i++)
		if (weaver->traits[raw->ids[i]] & SCHEDULER)
			return i;
	return 0;
}

size_t weave(struct weaver *weaver, const struct raw_stack *raw, uint32_t *out)
{
	size_t natives = 0, depth = raw->depth, first = count_tracing(weaver, raw);

	while (natives < depth && !(weaver->traits[raw->ids[natives]] & (INTERPRETED | ENDS_RUN)))
		natives++;
	if (natives == depth) {
		memcpy(out, raw->ids, depth * sizeof(*out));
	} else {
		depth = interleave(weaver, raw, natives, out);
		if (!weaver->source->internals && depth > natives)
			depth = hide_plumbing(weaver, raw, out, depth);
	}
	for (size_t i = first; i < depth; i++)
		out[i - first] = raw->jit ? locate(weaver, out[i], raw) : weaver->locations[out[i]];
	return depth - first;
}
