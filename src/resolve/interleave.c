#include "resolve/interleave.h"

#include <stdio.h>

#include "resolve/placing.h"
#include "runtime/runtime.h"

#define TRACING_FRAMES 6 /* at most, between the scheduler and our own program */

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
	if (function->format != FORMAT_UNREAD && function->runtime->line)
		line.line = function->runtime->line(function->format, function->lines,
						    function->first_line,
						    frame_of(interleaver, id)->offset);
	interleaver->locations[id] = profile_add_location(interleaver->profile, &place, &line, 1);
	if (function->runtime->is_shim &&
	    function->runtime->is_shim(function->name.at, buffer_string(&function->file)))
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
	if (!runtime->is_plumbing)
		return 0;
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

	interleaver->generated = DICT_OF(uint32_t);
	interleaver->now = now_ns();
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
				file_is_marker(file) ? MARKER : traits_of_native(interleaver, id);
	}
	return function.name.failed || function.file.failed ? error_nomem() :
							      profile_check(interleaver->profile);
}

void interleaver_free(struct interleaver *interleaver)
{
	free(interleaver->traits);
	dict_free(&interleaver->generated);
}

/* @frames are those of a struct code_entry. */
static uint32_t add_generated(const struct interleaver *interleaver, struct cursor frames)
{
	struct profile *profile = interleaver->profile;
	const struct profile_location place = {
		.object = profile_add_object(profile, JIT_OBJECT, "", false), .kind = FRAME_JIT
	};
	struct profile_line lines[MAX_CODE_FRAMES];
	size_t count = 0;

	for (; cursor_left(&frames) && count < MAX_CODE_FRAMES; count++) {
		const struct code_frame frame = code_frame_read(&frames);

		if (interleaver->binaries->options->no_inline)
			count = 0;
		lines[count] =
			(struct profile_line){ profile_add_function(profile, frame.name, frame.name,
								    frame.file, frame.first_line),
					       frame.line };
	}
	return profile_add_location(profile, &place, lines, count);
}

/* 1 more than the location of what is at @key, or 0 for the caller to set. */
static uint32_t *known_location(struct interleaver *interleaver, const void *key)
{
	uint32_t *known = key ? dict_put(&interleaver->generated, &key, sizeof(key)) : NULL;

	interleaver->profile->failed |= key && !known;
	return known;
}

static uint32_t *locate_in_map(struct interleaver *interleaver, const struct raw_stack *raw,
			       uint64_t address)
{
	struct cursor frames = processes_name(interleaver->source->processes, raw->when, address);
	uint32_t *known = known_location(interleaver, frames.size ? frames.data : NULL);

	if (known && !*known)
		*known = add_generated(interleaver, frames) + 1;
	return known;
}

static uint32_t *locate_in_runtime(struct interleaver *interleaver, const struct raw_stack *raw,
				   struct frame frame)
{
	struct code_names *names = raw->process ? &raw->process->names : NULL;
	uint32_t *known = known_location(
		interleaver, names ? code_names_find(names, frame, interleaver->now) : NULL);
	autovec struct buffer frames = { 0 };

	if (known && !*known) {
		code_names_write(names, frame, &frames);
		interleaver->profile->failed |= frames.failed;
		*known = frames.len ? add_generated(interleaver, buffer_cursor(&frames)) + 1 : 0;
	}
	return known;
}

static uint32_t locate(struct interleaver *interleaver, uint32_t id, const struct raw_stack *raw)
{
	const struct frame *frame = frame_of(interleaver, id);
	const uint32_t *known = NULL;

	if (raw->when.process && frame->file == FILE_JIT)
		known = locate_in_map(interleaver, raw, frame->offset);
	else if (file_is_generated(frame->file))
		known = locate_in_runtime(interleaver, raw, *frame);
	return known && *known ? *known - 1 : interleaver->locations[id];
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

static bool is_generated_shim(const struct profile *profile, uint32_t location)
{
	const char *name = profile_function_name(
		profile, profile_location(profile, location, NULL)->lines->function);

	for (uint32_t kind = RUNTIME_NONE + 1; kind < RUNTIME_KINDS; kind++)
		if (runtime_of(kind)->is_shim && runtime_of(kind)->is_shim(name, ""))
			return true;
	return false;
}

/* This comes before hide_plumbing(), to which a shim would be foreign code between two runs. */
static size_t hide_generated_shims(struct interleaver *interleaver, const struct raw_stack *raw,
				   uint32_t *ids, size_t depth)
{
	size_t count = 0;

	for (size_t i = 0; i < depth; i++)
		if (frame_of(interleaver, ids[i])->file != FILE_JIT ||
		    !is_generated_shim(interleaver->profile, locate(interleaver, ids[i], raw)))
			ids[count++] = ids[i];
	return count;
}

static size_t count_until(const struct interleaver *interleaver, const struct raw_stack *raw,
			  uint8_t traits)
{
	size_t count = 0;

	while (count < raw->depth && !(interleaver->traits[raw->ids[count]] & traits))
		count++;
	return count;
}

size_t interleave(struct interleaver *interleaver, struct raw_stack *raw, uint32_t *out)
{
	size_t depth = count_until(interleaver, raw, MARKER), count = 0;
	size_t first = raw->waiting ? count_until(interleaver, raw, SCHEDULER) : 0;

	/* A wait's kernel stack was taken inside the tracepoint. */
	first = first < MIN(depth, TRACING_FRAMES) ? first : 0;
	if (depth == raw->depth || count_until(interleaver, raw, INTERPRETED) == raw->depth) {
		memcpy(out, raw->ids, depth * sizeof(*out));
	} else {
		depth = place_interpreted(interleaver, raw, depth, out);
		if (!interleaver->source->internals) {
			depth = hide_generated_shims(interleaver, raw, out, depth);
			depth = hide_plumbing(interleaver, raw, out, depth);
		}
	}
	for (size_t i = first; i < depth; i++)
		out[count++] = locate(interleaver, out[i], raw);
	return count;
}
