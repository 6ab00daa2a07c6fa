#include "resolve/interleave.h"

#include <stdio.h>

#include "runtime/jit/v8.h"
#include "runtime/runtime.h"

#define TRACING_FRAMES 6 /* at most, between the scheduler and our own program */

enum {
	OF_RUNTIME = 1, /* a native frame in a runtime's binary */
	PLUMBING = 2,
	IN_LOOP = 4,
	INTERPRETED = 8,
	SCHEDULER = 16,
	ENDS_RUN = 32,
};

static const struct frame *frame_of(const struct interleaver *interleaver, uint32_t id)
{
	return dict_key(interleaver->frames, id);
}

static const char *name_of(const struct interleaver *interleaver, uint32_t id)
{
	const struct profile *profile = interleaver->profile;
	size_t count;
	const struct profile_location *location =
		profile_location(profile, interleaver->locations[id], &count);

	return profile_string(profile,
			      profile_function(profile, location->lines[count - 1].function)->name);
}

static void name_interpreted(struct interleaver *interleaver, uint32_t id,
			     const struct buffer *record, struct interpreted_function *function)
{
	const struct profile_location place = { .kind = FRAME_RUNTIME };
	struct profile_line line = { 0 };

	interleaver->traits[id] = INTERPRETED;
	if (!record || !function_read(function, buffer_cursor(record))) {
		interleaver->locations[id] =
			profile_add_named(interleaver->profile, &place, "[interpreted]");
		return;
	}
	line.function =
		profile_add_function(interleaver->profile, function->name.at, function->name.at,
				     buffer_string(&function->file), function->first_line);
	if (function->format != FORMAT_UNREAD)
		line.line = function->runtime->line(function->format, function->lines,
						    function->first_line,
						    frame_of(interleaver, id)->offset);
	interleaver->locations[id] = profile_add_location(interleaver->profile, &place, &line, 1);
	if (function->runtime->is_shim(function->name.at, buffer_string(&function->file)))
		interleaver->traits[id] |= PLUMBING;
}

static void drop_inlined_plumbing(struct interleaver *interleaver, uint32_t id,
				  const struct runtime *runtime)
{
	struct profile *profile = interleaver->profile;
	size_t count, kept = 0;
	const struct profile_location *location =
		profile_location(profile, interleaver->locations[id], &count);
	autofree struct profile_line *lines = calloc(count, sizeof(*lines));

	profile->failed |= !lines;
	for (size_t i = 0; lines && i < count; i++)
		if (!runtime->is_plumbing(profile_string(
			    profile, profile_function(profile, location->lines[i].function)->name)))
			lines[kept++] = location->lines[i];
	if (kept)
		interleaver->locations[id] = profile_add_location(profile, location, lines, kept);
}

static uint8_t traits_of_native(struct interleaver *interleaver, uint32_t id)
{
	const struct frame *frame = frame_of(interleaver, id);
	const struct binary *binary = binaries_find(interleaver->binaries, frame->file);
	const struct runtime *runtime = binary ? runtime_of(binary->runtime.kind) : NULL;
	uint8_t traits = OF_RUNTIME;
	char why[96];

	if (frame->file == FILE_KERNEL)
		return !strcmp(name_of(interleaver, id), "__schedule") ? SCHEDULER : 0;
	if (!runtime || !interleaver->source->walked)
		return 0;
	if (!binary->runtime.walkable) {
		snprintf(why, sizeof(why), "%s %.15s is not one of the known builds of %s",
			 runtime->name, binary->runtime.version, runtime->versions);
		binaries_complain(interleaver->binaries, binary, "only its native frames are shown",
				  why);
		return 0;
	}
	for (size_t i = 0; i < COUNT_OF(binary->runtime.loop); i++)
		if (frame->offset >= binary->runtime.loop[i].start &&
		    frame->offset < binary->runtime.loop[i].end)
			traits |= IN_LOOP;
	if (profile_is_unnamed(interleaver->profile, interleaver->locations[id]) ||
	    runtime->is_plumbing(name_of(interleaver, id)))
		traits |= PLUMBING;
	else if (!interleaver->source->internals)
		drop_inlined_plumbing(interleaver, id, runtime);
	return traits;
}

struct error *interleaver_prepare(struct interleaver *interleaver, const struct dict *functions)
{
	scoped(function_free) struct interpreted_function function = { 0 };

	interleaver->jit_locations = DICT_OF(uint32_t);
	interleaver->traits =
		calloc(dict_count(interleaver->frames) + 1, sizeof(*interleaver->traits));
	if (!interleaver->traits)
		return error_nomem();
	for (uint32_t id = 0; id < dict_count(interleaver->frames); id++) {
		uint64_t file = frame_of(interleaver, id)->file;

		if (file_is_interpreted(file))
			name_interpreted(interleaver, id, dict_get(functions, &file, sizeof(file)),
					 &function);
		else
			interleaver->traits[id] =
				file == FILE_RUN_END ? ENDS_RUN : traits_of_native(interleaver, id);
	}
	return function.name.failed || function.file.failed ? error_nomem() :
							      profile_check(interleaver->profile);
}

void interleaver_free(struct interleaver *interleaver)
{
	free(interleaver->traits);
	dict_free(&interleaver->jit_locations);
	vec_free(&interleaver->name);
	vec_free(&interleaver->file);
}

static uint32_t add_generated(struct interleaver *interleaver, const char *full)
{
	struct profile *profile = interleaver->profile;
	const struct profile_location place = {
		.object = profile_add_object(profile, JIT_OBJECT, "", false), .kind = FRAME_JIT
	};
	struct profile_line line = { 0 };
	uint32_t first_line;

	if (!v8_split_name(full, &interleaver->name, &interleaver->file, &first_line))
		return profile_add_named(profile, &place, full);
	line.function = profile_add_function(profile, buffer_string(&interleaver->name),
					     buffer_string(&interleaver->name),
					     buffer_string(&interleaver->file), first_line);
	profile->failed |= interleaver->name.failed || interleaver->file.failed;
	return profile_add_location(profile, &place, &line, 1);
}

static uint32_t locate(struct interleaver *interleaver, uint32_t id, const struct raw_stack *raw)
{
	const struct frame *frame = frame_of(interleaver, id);
	const char *name = frame->file == FILE_JIT ? jits_name(interleaver->source->jits, raw->jit,
							       raw->more_slots, frame->offset) :
						     NULL;
	uint32_t *known = name ? dict_put(&interleaver->jit_locations, &name, sizeof(name)) : NULL;

	interleaver->profile->failed |= name && !known;
	if (known && !*known)
		*known = add_generated(interleaver, name) + 1;
	return known ? *known - 1 : interleaver->locations[id];
}

/*
 * Without anchors, each native frame of the loop runs one interpreted frame. They are paired from
 * the root, where there is one: the innermost call may not have its frame yet, or any more.
 */
static size_t pair_by_count(const struct interleaver *interleaver, const struct raw_stack *raw,
			    size_t natives, uint32_t *out)
{
	size_t next = natives, loops = 0, count = 0;

	for (size_t i = 0; i < natives; i++)
		loops += !!(interleaver->traits[raw->ids[i]] & IN_LOOP);
	for (size_t i = 0; i < natives; i++) {
		if (interleaver->traits[raw->ids[i]] & IN_LOOP) {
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

static bool has_loop(const struct interleaver *interleaver, const struct raw_stack *raw,
		     size_t natives)
{
	while (natives--)
		if (interleaver->traits[raw->ids[natives]] & IN_LOOP)
			return true;
	return false;
}

/*
 * A run that was cut short is not the outermost: the native frames from its own loop outwards
 * called what is missing, and are left out. With @after_run, the loop of the run before comes
 * first.
 */
static size_t next_plumbing(const struct interleaver *interleaver, const struct raw_stack *raw,
			    size_t native, size_t natives, bool after_run)
{
	size_t first = native;

	while (after_run && native < natives && (interleaver->traits[raw->ids[native]] & PLUMBING))
		native++;
	while (native < natives && !(interleaver->traits[raw->ids[native]] & PLUMBING))
		native++;
	return native < natives ? native : first;
}

/* A run goes just inside the native frame that its end names. One with no end is the outermost. */
static size_t merge_runs(const struct interleaver *interleaver, const struct raw_stack *raw,
			 size_t natives, uint32_t *out)
{
	size_t native = 0, count = 0, run = natives;

	for (size_t i = natives; i <= raw->depth; i++) {
		const struct frame *end =
			i < raw->depth ? frame_of(interleaver, raw->ids[i]) : NULL;

		if (end && end->file != FILE_RUN_END)
			continue;
		if (!end && run == natives && (raw->whole || has_loop(interleaver, raw, natives)))
			return pair_by_count(interleaver, raw, natives, out);
		if (!end && !raw->whole && (run < i || raw->broken))
			natives = next_plumbing(interleaver, raw, native, natives, run > natives);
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
static size_t hide_plumbing(const struct interleaver *interleaver, const struct raw_stack *raw,
			    uint32_t *ids, size_t depth)
{
	size_t count = 0, run = SIZE_MAX; /* where the frames after an interpreted one were put */

	for (size_t i = 0; i < depth; i++) {
		uint8_t traits = interleaver->traits[ids[i]];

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
static size_t count_tracing(const struct interleaver *interleaver, const struct raw_stack *raw)
{
	for (size_t i = 0; raw->waiting && i < MIN(raw->depth, TRACING_FRAMES); i++)
		if (interleaver->traits[raw->ids[i]] & SCHEDULER)
			return i;
	return 0;
}

size_t interleave(struct interleaver *interleaver, const struct raw_stack *raw, uint32_t *out)
{
	size_t natives = 0, depth = raw->depth, first = count_tracing(interleaver, raw);

	while (natives < depth &&
	       !(interleaver->traits[raw->ids[natives]] & (INTERPRETED | ENDS_RUN)))
		natives++;
	if (natives == depth) {
		memcpy(out, raw->ids, depth * sizeof(*out));
	} else {
		depth = merge_runs(interleaver, raw, natives, out);
		if (!interleaver->source->internals && depth > natives)
			depth = hide_plumbing(interleaver, raw, out, depth);
	}
	for (size_t i = first; i < depth; i++)
		out[i - first] = raw->jit ? locate(interleaver, out[i], raw) :
					    interleaver->locations[out[i]];
	return depth - first;
}
