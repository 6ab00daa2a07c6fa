#include "resolve/interleave.h"

#include <stdio.h>

#include "runtime/runtime.h"

#define TRACING_FRAMES 6 /* at most, between the scheduler and our own program */

enum {
	OF_RUNTIME = 1, /* a native frame in a runtime's binary */
	PLUMBING = 2,
	IN_LOOP = 4,
	INTERPRETED = 8,
	SCHEDULER = 16,
	MARKER = 32, /* it only begins an interpreter's frames, or ends a run */
};

struct placed_frame {
	uint64_t order; /* odd for the native ones */
	uint32_t id;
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

/* One interpreter's frames, as they are given their places among the native ones. */
struct placer {
	const struct interleaver *interleaver;
	const struct raw_stack *raw;
	size_t natives;
	uint64_t binary;
	size_t next, end; /* in @raw */
	struct placed_frame *placed;
};

static bool has_trait(const struct placer *placer, size_t native, uint8_t trait)
{
	uint32_t id = placer->raw->ids[native];

	return (placer->interleaver->traits[id] & trait) &&
	       frame_of(placer->interleaver, id)->file == placer->binary;
}

/* Puts the frames up to @end just inside the frame @native. */
static void place_until(struct placer *placer, size_t end, size_t native)
{
	for (; placer->next < end; placer->next++)
		if (!(placer->interleaver->traits[placer->raw->ids[placer->next]] & MARKER))
			placer->placed[placer->next].order = 2 * native;
}

/*
 * Without anchors, each of the native frames of the loop runs one interpreted frame. They are
 * paired from the root, where there is one: the innermost call may not have its frame yet, or any
 * more.
 */
static size_t pair_by_count(struct placer *placer, size_t loops)
{
	for (size_t i = 0; i < placer->natives; i++) {
		if (has_trait(placer, i, IN_LOOP))
			place_until(placer,
				    placer->raw->whole ? placer->end - MIN(placer->end, loops - 1) :
							 MIN(placer->next + 1, placer->end),
				    i);
		loops -= has_trait(placer, i, IN_LOOP);
		if (placer->raw->broken && placer->next == placer->end)
			return i + 1;
	}
	return placer->natives;
}

static bool begins_run(const struct placer *placer, const struct runtime *runtime, size_t native)
{
	const uint32_t *ids = placer->raw->ids;

	return has_trait(placer, native, IN_LOOP) && native + 1 < placer->natives &&
	       (!has_trait(placer, native + 1, OF_RUNTIME) ||
		runtime->begins_run(name_of(placer->interleaver, ids[native + 1])));
}

static bool ends_run(const struct placer *placer, size_t at)
{
	return frame_of(placer->interleaver, placer->raw->ids[at])->file == FILE_RUN_END;
}

static void place_next_run(struct placer *placer, size_t native)
{
	size_t end = placer->next;

	while (end < placer->end && !ends_run(placer, end))
		end++;
	place_until(placer, MIN(end + 1, placer->end), native);
}

/*
 * Runs without anchors are paired with the calls of the loop that begin one: from the root, as in
 * pair_by_count(), or else from the leaf. Gives how many native frames are kept.
 */
static size_t pair_runs(struct placer *placer, const struct runtime *runtime)
{
	size_t runs = 0, loops = 0, innermost = SIZE_MAX, outermost = SIZE_MAX;
	const bool whole = placer->raw->whole;

	for (size_t i = placer->next; i < placer->end; i++)
		runs += ends_run(placer, i);
	for (size_t i = 0; i < placer->natives; i++) {
		loops += begins_run(placer, runtime, i);
		if (has_trait(placer, i, IN_LOOP)) {
			innermost = MIN(innermost, i);
			outermost = i;
		}
	}
	/* A run without a loop has yet to begin, or is over. */
	for (; whole && runs > loops; runs--)
		while (!ends_run(placer, placer->next++))
			;
	for (size_t i = innermost; i < placer->natives && i <= outermost; i++) {
		bool begins = begins_run(placer, runtime, i);

		if (begins ? !whole || loops-- <= runs : i == outermost)
			place_next_run(placer, i);
		if (!whole && begins && placer->next == placer->end)
			return i + 1;
	}
	if (whole)
		placer->next = placer->end;
	return whole || outermost == SIZE_MAX || begins_run(placer, runtime, outermost) ?
		       placer->natives :
		       outermost + 1;
}

/*
 * A run that was cut short is not the outermost: the native frames from its own loop outwards
 * called what is missing, and are left out. With @after_run, the loop of the run before comes
 * first.
 */
static size_t next_plumbing(const struct placer *placer, size_t native, bool after_run)
{
	size_t first = native;

	while (after_run && native < placer->natives && has_trait(placer, native, PLUMBING))
		native++;
	while (native < placer->natives && !has_trait(placer, native, PLUMBING))
		native++;
	return native < placer->natives ? native : first;
}

/*
 * A run goes just inside the native frame that its end names. This leaves a last one that has no
 * end, and gives how many native frames are kept.
 */
static size_t place_runs(struct placer *placer)
{
	const struct raw_stack *raw = placer->raw;
	const struct binary *binary = binaries_find(placer->interleaver->binaries, placer->binary);
	const struct runtime *runtime = binary ? runtime_of(binary->runtime.kind) : NULL;
	size_t first = placer->next, native = 0, loops = 0;

	if (runtime && runtime->begins_run && first < placer->end)
		return pair_runs(placer, runtime);
	for (size_t i = first; i < placer->end; i++) {
		const struct frame *frame = frame_of(placer->interleaver, raw->ids[i]);

		/* An anchor that a broken stack lacks is as good as none. */
		if (frame->file != FILE_RUN_END ||
		    (raw->broken && frame->offset >= placer->natives))
			continue;
		native = MAX(native, MIN(frame->offset, placer->natives));
		place_until(placer, i + 1, native);
	}
	for (size_t i = 0; placer->next == first && first < placer->end && i < placer->natives; i++)
		loops += has_trait(placer, i, IN_LOOP);
	if (loops)
		return pair_by_count(placer, loops);
	return !raw->whole && (placer->next < placer->end || raw->broken) ?
		       next_plumbing(placer, native, placer->next > first) :
		       placer->natives;
}

static bool ends_run(const struct placer *placer, size_t at)
{
	return frame_of(placer->interleaver, placer->raw->ids[at])->file == FILE_RUN_END;
}

/*
 * As place_runs(), where each native frame of the loop has the next run. They are paired as in
 * pair_by_count(). Under a whole stack with no loop the runs are another thread's, or have not
 * begun.
 */
static size_t place_counted_runs(struct placer *placer)
{
	size_t loops[MAX_FRAMES], loop_count = 0, runs = 0;
	bool whole = placer->raw->whole;

	for (size_t i = placer->next; i < placer->end; i++)
		runs += ends_run(placer, i);
	for (size_t i = 0; i < placer->natives; i++)
		if (has_trait(placer, i, IN_LOOP))
			loops[loop_count++] = i;
	for (size_t i = placer->next, run = 0; run < runs; i++) {
		size_t loop = whole ? MAX(run + loop_count, runs) - runs : run;

		if (!ends_run(placer, i))
			continue;
		if (whole && !loop_count)
			placer->next = i + 1;
		place_until(placer, i + 1, loop < loop_count ? loops[loop] : placer->natives);
		run++;
	}
	return !whole && runs < loop_count && (placer->next < placer->end || placer->raw->broken) ?
		       loops[runs] :
		       placer->natives;
}

static bool counts_runs(const struct placer *placer)
{
	const struct binary *binary = binaries_find(placer->interleaver->binaries, placer->binary);
	const struct runtime *runtime = binary ? runtime_of(binary->runtime.kind) : NULL;

	return runtime && runtime->counts_runs;
}

static size_t merge(const struct interleaver *interleaver, const struct raw_stack *raw,
		    size_t natives, uint32_t *out)
{
	struct placed_frame placed[MAX_FRAMES];
	struct placer placer = { interleaver, raw, natives, .end = natives, .placed = placed };
	size_t kept = natives, count = 0, interpreters = 0;

	for (size_t i = 0; i < raw->depth; i++)
		placed[i] =
			(struct placed_frame){ i < natives ? 2 * i + 1 : UINT64_MAX, raw->ids[i] };
	while (placer.end < raw->depth) {
		size_t reach;

		placer.binary = frame_of(interleaver, raw->ids[placer.end])->offset;
		placer.next = ++placer.end;
		while (placer.end < raw->depth &&
		       frame_of(interleaver, raw->ids[placer.end])->file != FILE_RUNTIME)
			placer.end++;
		interpreters += placer.next < placer.end;
		reach = counts_runs(&placer) ? place_counted_runs(&placer) : place_runs(&placer);
		place_until(&placer, placer.end, reach);
		kept = MIN(kept, reach);
	}
	sort_by_key(placed, raw->depth, sizeof(*placed));
	/* Past the end of a truncated walk nothing tells the order of two interpreters' runs. */
	for (; count < raw->depth &&
	       placed[count].order < 2 * kept + (raw->whole || interpreters < 2);
	     count++)
		out[count] = placed[count].id;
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

size_t interleave(struct interleaver *interleaver, const struct raw_stack *raw, uint32_t *out)
{
	size_t depth = count_until(interleaver, raw, MARKER), count = 0;
	size_t first = raw->waiting ? count_until(interleaver, raw, SCHEDULER) : 0;

	/* A wait's kernel stack was taken inside the tracepoint. */
	first = first < MIN(depth, TRACING_FRAMES) ? first : 0;
	if (depth == raw->depth || count_until(interleaver, raw, INTERPRETED) == raw->depth) {
		memcpy(out, raw->ids, depth * sizeof(*out));
	} else {
		depth = merge(interleaver, raw, depth, out);
		if (!interleaver->source->internals) {
			depth = hide_generated_shims(interleaver, raw, out, depth);
			depth = hide_plumbing(interleaver, raw, out, depth);
		}
	}
	for (size_t i = first; i < depth; i++)
		out[count++] = locate(interleaver, out[i], raw);
	return count;
}
