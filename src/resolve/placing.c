#include "resolve/placing.h"

#include "runtime/runtime.h"

struct placed_frame {
	uint64_t order; /* odd for the native ones */
	uint32_t id;
};

/* One interpreter's frames, as they are given their places among the native ones. */
struct placer {
	const struct interleaver *interleaver;
	const struct raw_stack *raw;
	size_t natives;
	uint64_t binary;
	const struct runtime *runtime; /* NULL if the binary is not known */
	size_t next, end;	       /* in @raw */
	struct placed_frame *placed;
	size_t sure; /* the native frames from this one outwards have no known order among them */
};

static bool has_trait(const struct placer *placer, size_t native, uint8_t trait)
{
	uint32_t id = placer->raw->ids[native];

	return (placer->interleaver->traits[id] & trait) &&
	       frame_of(placer->interleaver, id)->file == placer->binary;
}

/* Whether it is a frame of another binary than the interpreter's. */
static bool is_foreign(const struct placer *placer, size_t native)
{
	uint64_t file = frame_of(placer->interleaver, placer->raw->ids[native])->file;

	return file != placer->binary && file != FILE_KERNEL;
}

static size_t first_foreign(const struct placer *placer, size_t native, size_t end)
{
	while (native < end && !is_foreign(placer, native))
		native++;
	return native;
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

static bool is_unnamed(const struct placer *placer, size_t native)
{
	const struct interleaver *interleaver = placer->interleaver;

	return profile_is_unnamed(interleaver->profile,
				  interleaver->locations[placer->raw->ids[native]]);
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
 * For runs that cannot be paired with the calls of the loop. The order is still right unless
 * foreign frames lie among those calls.
 */
static size_t place_unpaired(struct placer *placer, size_t innermost, size_t outermost)
{
	if (first_foreign(placer, innermost, outermost) < outermost)
		placer->sure = innermost;
	place_until(placer, placer->end, innermost);
	return placer->natives;
}

/*
 * Runs without anchors are paired with the calls of the loop that begin one: from the root, as in
 * pair_by_count(), or else from the leaf. Gives how many native frames are kept.
 */
static size_t pair_runs(struct placer *placer, const struct runtime *runtime,
			const struct runtime_info *info)
{
	size_t runs = 0, loops = 0, nameless = 0, last_begun = 0, innermost = SIZE_MAX,
	       outermost = SIZE_MAX;
	const bool whole = placer->raw->whole;

	for (size_t i = placer->next; i < placer->end; i++)
		runs += ends_run(placer, i);
	for (size_t i = 0; i < placer->natives; i++) {
		loops += begins_run(placer, runtime, i);
		if (has_trait(placer, i, IN_LOOP)) {
			innermost = MIN(innermost, i);
			outermost = i;
			last_begun = begins_run(placer, runtime, i) ? i : last_begun;
			nameless += i + 1 < placer->natives && !is_foreign(placer, i + 1) &&
				    is_unnamed(placer, i + 1);
		}
	}
	/* A native method that is called through the loop has no run, and may have called back. */
	if (whole && runs && runs < loops &&
	    first_foreign(placer, innermost, last_begun) < last_begun)
		return place_unpaired(placer, innermost, outermost);
	if (whole && runs > loops && nameless && runtime->hides_runs(info))
		return place_unpaired(placer, innermost, outermost);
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
	size_t first = placer->next, native = 0, loops = 0;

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

/* What the interpreted frame @at says of the native function that it stands for, or 0. */
static uint64_t function_at(const struct placer *placer, size_t at)
{
	const struct frame *frame = frame_of(placer->interleaver, placer->raw->ids[at]);

	return file_is_interpreted(frame->file) && frame->offset >= OFFSET_FOREIGN_FUNCTION ?
		       frame->offset :
		       0;
}

/* The outermost frame of @function from @inner up to @outer, or @outer if a tail call has ended it.
 */
static size_t find_function(const struct placer *placer, uint64_t function, size_t inner,
			    size_t outer)
{
	for (size_t native = outer; native-- > inner;) {
		uint64_t start = placer->interleaver->starts[placer->raw->ids[native]];

		if (start && !is_foreign(placer, MIN(native + 1, placer->natives - 1)) &&
		    function == (is_foreign(placer, native) ?
					 OFFSET_FOREIGN_FUNCTION | (start & FOREIGN_FUNCTION_BITS) :
					 OFFSET_OWN_FUNCTION | start))
			return native;
	}
	return outer;
}

static bool calls_method(const struct placer *placer, size_t native)
{
	return has_trait(placer, native, PLUMBING) &&
	       placer->runtime->calls_method(
		       name_of(placer->interleaver, placer->raw->ids[native]));
}

static bool is_in_libc(const struct placer *placer, size_t native)
{
	const struct interleaver *interleaver = placer->interleaver;
	const struct binary *binary = binaries_find(
		interleaver->binaries, frame_of(interleaver, placer->raw->ids[native])->file);

	return !binary || starts_with(base_name(binary->path), "libc");
}

/*
 * The frame from @inner up to @outer that has called a method whose function has no frame. Any
 * without a name may have, which is a doubt where foreign frames part two of those. But with
 * @enters_extension the first foreign code is the method's, unless it is libc's, which sorts.
 */
static size_t find_caller(struct placer *placer, size_t inner, size_t outer, bool enters_extension)
{
	size_t caller = outer;
	bool parted = false;

	for (size_t native = outer; native-- > inner;) {
		if (is_foreign(placer, native)) {
			if (caller < outer && !parted && enters_extension &&
			    !is_in_libc(placer, native))
				break;
			parted = caller < outer;
		} else if (calls_method(placer, native) ||
			   (has_trait(placer, native, PLUMBING) && is_unnamed(placer, native))) {
			caller = native;
			if (parted)
				placer->sure = MIN(placer->sure, native);
			if (!is_unnamed(placer, native))
				break;
		}
	}
	if (caller == outer && first_foreign(placer, inner, outer) < outer)
		placer->sure = MIN(placer->sure, inner);
	return caller;
}

/*
 * The frames from @first up to @end are native methods that have called each other, among the
 * native frames from @inner on. Each goes just outside its function's frame.
 */
static void place_methods(struct placer *placer, size_t first, size_t end, size_t inner)
{
	size_t outer = MIN(placer->placed[end - 1].order / 2, placer->natives);

	for (size_t at = end; at-- > first;) {
		uint64_t function = function_at(placer, at);
		size_t found = find_function(placer, function, inner, outer), next = outer;

		if (found < outer) {
			placer->placed[at].order = 2 * (found + 1);
			outer = found;
			continue;
		}
		if (at > first)
			next = find_function(placer, function_at(placer, at - 1), inner, outer);
		if (at + 1 < end)
			outer = find_caller(placer, next < outer ? next + 1 : inner, outer,
					    function < OFFSET_OWN_FUNCTION &&
						    function_at(placer, at + 1) >=
							    OFFSET_OWN_FUNCTION);
		placer->placed[at].order = 2 * outer;
		while (outer > inner && calls_method(placer, outer - 1))
			outer--;
	}
}

/* Of the frames from @first on, which have the places of their runs. */
static void place_all_methods(struct placer *placer, size_t first)
{
	size_t inner = 0;

	for (size_t at = first; at < placer->end; at++) {
		size_t end = at;

		while (end < placer->end && function_at(placer, end))
			end++;
		if (end > at + 1)
			place_methods(placer, at, end, inner);
		if (end > at)
			at = end - 1;
		else if (placer->placed[at].order != UINT64_MAX)
			inner = placer->placed[at].order / 2;
	}
}

/* In the way that its runtime ties its runs to the native frames. */
static size_t place_interpreter(struct placer *placer)
{
	const struct binary *binary = binaries_find(placer->interleaver->binaries, placer->binary);
	const struct runtime *runtime = binary ? runtime_of(binary->runtime.kind) : NULL;

	placer->runtime = runtime;
	if (runtime && runtime->counts_runs)
		return place_counted_runs(placer);
	if (runtime && runtime->begins_run && placer->next < placer->end)
		return pair_runs(placer, runtime, &binary->runtime);
	return place_runs(placer);
}

size_t place_interpreted(const struct interleaver *interleaver, struct raw_stack *raw,
			 size_t natives, uint32_t *out)
{
	struct placed_frame placed[MAX_FRAMES];
	struct placer placer = { interleaver,	 raw, natives, .end = natives, .placed = placed,
				 .sure = natives };
	size_t kept = natives, count = 0, interpreters = 0;

	for (size_t i = 0; i < raw->depth; i++)
		placed[i] =
			(struct placed_frame){ i < natives ? 2 * i + 1 : UINT64_MAX, raw->ids[i] };
	while (placer.end < raw->depth) {
		size_t first = placer.end + 1, reach;

		placer.binary = frame_of(interleaver, raw->ids[placer.end])->offset;
		placer.next = placer.end = first;
		while (placer.end < raw->depth &&
		       frame_of(interleaver, raw->ids[placer.end])->file != FILE_RUNTIME)
			placer.end++;
		interpreters += placer.next < placer.end;
		reach = place_interpreter(&placer);
		place_until(&placer, placer.end, reach);
		kept = MIN(kept, reach);
		if (raw->whole && placer.runtime && placer.runtime->calls_method)
			place_all_methods(&placer, first);
	}
	if (placer.sure < natives) {
		raw->whole = false;
		kept = MIN(kept, placer.sure);
		for (size_t i = natives; i < raw->depth; i++)
			if (placed[i].order != UINT64_MAX)
				placed[i].order =
					MIN(placed[i].order, 2 * kept + (interpreters > 1));
	}
	sort_by_key(placed, raw->depth, sizeof(*placed));
	/* Past the end of a truncated walk nothing tells the order of two interpreters' runs. */
	for (; count < raw->depth &&
	       placed[count].order < 2 * kept + (raw->whole || interpreters < 2);
	     count++)
		out[count] = placed[count].id;
	return count;
}
