/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * CPython's frames. The thread's state is found in the interpreter's own list, by its pthread id,
 * which needs no knowledge of TLS or of the C library and works without the GIL and after a fork.
 * Names are copied here, since the process may be gone when userspace looks.
 */
#pragma once

#include "core/interpreter.h"
#include "core/regs.h"
#include "runtime/python/layout.h"
#include "runtimes/python_generated.h"

#define KNOWN_THREADS 8192
#define BARE_STACKS 1024
#define MET_CODES 32
#define FRAME_WINDOW 1920
#define PYTHON_NEWEST_THREADS 32
#define MAX_PYTHON_THREADS 4096
#define PYTHON_GENERATOR_OWNER 1
#define PYTHON_ENTRY_OWNER 3 /* and above: a frame on the C stack that only ends a run */
#define PYTHON_TAG_BITS 3ULL
#define PYTHON_TEXT_TAIL 64
#define PYTHON_TRUSTED_MISSES 4
#define PYTHON_RECHECK 64 /* one in so many searches is made in spite of them */
#define MAX_PYTHON_TEXT (1 << 20)
#define MAX_PYTHON_CODE (1 << 26)

enum python_result {
	PYTHON_MORE,
	PYTHON_DONE,
	PYTHON_FAILED,
	PYTHON_ABSENT, /* the whole list was seen, and the thread runs no Python code */
};

enum python_step {
	PYTHON_FIND_THREAD = RUNTIME_STEP(RUNTIME_PYTHON, RUNTIME_OWN),
	PYTHON_SEARCH,
	PYTHON_FRAME,
	PYTHON_SEND_FUNCTION,
};

enum python_object {
	PYTHON_CODE,
	PYTHON_TEXT,
};

struct python_walk {
	__u64 interpreter, thread, previous; /* the search for the thread's state */
	struct {
		__u64 previous, next, interpreter;
	} links;		     /* as a state begins */
	__u64 word;		     /* what python_follow() read */
	__u64 torn_link, torn_state; /* the first place where the list made no sense, or 0 */
	__u64 key;		     /* of the thread among the known ones */
	__u32 tid, searched, frames_left;
	bool may_repeat, unsent;
	bool unanchored; /* no anchor has followed the last frame */
	__u64 state;	 /* the thread's */
	__u64 frame, cframe;
	__u64 window_start, window_end; /* what @window holds */
	__u64 last_code, last_id;	/* the frame before */
	__u32 met;			/* a bit for each of @codes that this walk has filled */
	struct {
		__u64 address, id;
	} codes[MET_CODES]; /* recursion and wrappers repeat them */
	__u64 last_file, file_hash;
	__u64 text_hash, text_address; /* what python_read_text() found */
	__u32 text_size, text_width;
	__u64 window[(FRAME_WINDOW + PYTHON_STRUCT_BYTES) / 8];
};

_Static_assert(sizeof(struct python_walk) <= WALKER_BYTES, "it must fit the scratch space");

/*
 * Where a thread's state was last found, on any CPU: the search is linear in a process's threads.
 * CPUs may tear an entry, and it is checked before each use.
 */
struct known_thread {
	__u64 key, state;
};

ARRAY_MAP(known_threads, BPF_MAP_TYPE_ARRAY, struct known_thread, KNOWN_THREADS);
/* Native stacks under which searches have found no state, each plus how many did in a row. */
ARRAY_MAP(bare_stacks, BPF_MAP_TYPE_ARRAY, __u64, BARE_STACKS);

INLINE struct python_walk *python_walk_of(struct runtime_scratch *runtime)
{
	return (void *)runtime->walker;
}

INLINE __u64 python_word(const __u64 *words, __u64 offset)
{
	offset /= 8;
	opaque(offset);
	return words[offset % (PYTHON_STRUCT_BYTES / 8)];
}

/* An aligned member of less than a word, in the low bits. */
INLINE __u64 python_part(const __u64 *words, __u64 offset)
{
	return python_word(words, offset) >> offset % 8 * 8;
}

/* Of the last frame's code object. */
INLINE __u64 python_code_word(const struct runtime_scratch *runtime, __u64 offset)
{
	return python_word(nearby_last(&runtime->near[PYTHON_CODE]), offset);
}

INLINE __u32 python_first_line(const struct runtime_scratch *runtime)
{
	return python_part(nearby_last(&runtime->near[PYTHON_CODE]),
			   python_layout_of(runtime)->code_first_line);
}

INLINE void python_note_tear(struct python_walk *walk, __u64 link, __u64 state)
{
	if (walk->torn_link)
		return;
	walk->torn_link = link;
	walk->torn_state = state;
}

/* A word on the way to the thread's first frame. One that cannot be read is 0, and a tear. */
INLINE __u64 python_follow(struct python_walk *walk, __u64 address)
{
	if (read_user(&walk->word, sizeof(walk->word), address))
		return walk->word;
	python_note_tear(walk, address, address);
	return 0;
}

/* Whether @state is the sampled thread's and is running code. If so, the walk starts there. */
GLOBAL python_try_thread(__u64 state)
{
	struct runtime_scratch *runtime = get_runtime_for(RUNTIME_PYTHON);
	struct scratch *scratch = get_scratch();
	const struct python_layout *layout;
	struct python_walk *walk;

	if (!runtime || !scratch)
		return false;
	layout = python_layout_of(runtime);
	walk = python_walk_of(runtime);
	if (!is_pthread_of(scratch->task, python_follow(walk, state + layout->thread_id)))
		return false;
	walk->state = state;
	walk->cframe =
		layout->thread_cframe ? python_follow(walk, state + layout->thread_cframe) : 0;
	walk->frame =
		python_follow(walk, layout->thread_frame ? state + layout->thread_frame :
							   walk->cframe + layout->cframe_frame);
	return !!walk->frame;
}

INLINE void python_enter(const struct python_layout *layout, struct python_walk *walk,
			 __u64 interpreter)
{
	walk->interpreter = interpreter;
	walk->previous = 0;
	walk->thread = python_follow(walk, interpreter + layout->interpreter_threads);
}

/*
 * Other threads change the list meanwhile, and a state that has been freed leads anywhere, mostly
 * to what looks like the list's end. Its links back give it away. The search goes on all the same,
 * as those also disagree for a moment while a state is added.
 */
INLINE void python_pass_thread(const struct python_layout *layout, struct python_walk *walk)
{
	if (!read_user(&walk->links, sizeof(walk->links),
		       walk->thread + layout->thread_next - sizeof(walk->links.previous)))
		walk->links.next = walk->links.interpreter = 0;
	if (walk->links.previous != walk->previous || walk->links.interpreter != walk->interpreter)
		python_note_tear(walk,
				 walk->previous ? walk->previous + layout->thread_next :
						  walk->interpreter + layout->interpreter_threads,
				 walk->thread);
	walk->previous = walk->thread;
	walk->thread = walk->links.next;
}

INLINE struct known_thread *python_known_thread(const struct python_walk *walk)
{
	return array_at(&known_threads, walk->tid % KNOWN_THREADS);
}

/* A search that has lost a race is made again. A sleeper's must not go by the same pages. */
INLINE int python_end_search(struct runtime_scratch *runtime, enum python_result result)
{
	struct python_walk *walk = python_walk_of(runtime);

	if (result == PYTHON_DONE)
		return PYTHON_FRAME;
	if (result == PYTHON_FAILED && !settings.sleepers && walk->may_repeat)
		return PYTHON_FIND_THREAD;
	if (result == PYTHON_FAILED && settings.sleepers && !pages.wanted) {
		fetch_page_again(walk->torn_state);
		fetch_page_again(walk->torn_link);
	}
	if (result != PYTHON_ABSENT)
		runtime->found.stop = STOP_INTERPRETER;
	return STEP_COLLECT;
}

/* The newest interpreter comes first, so a thread inside a subinterpreter shows that one's code. */
GLOBAL python_find_thread(int first)
{
	struct runtime_scratch *runtime = get_runtime_for(RUNTIME_PYTHON);
	struct scratch *scratch = get_scratch();
	const struct python_layout *layout;
	struct known_thread *known;
	struct python_walk *walk;
	__u64 newest;

	if (!runtime || !scratch)
		return STEP_COLLECT;
	layout = python_layout_of(runtime);
	walk = python_walk_of(runtime);
	walk->tid = scratch->key.task.tid;
	walk->may_repeat = first;
	walk->frames_left = MAX_INTERPRETED_FRAMES;
	walk->last_code = walk->last_file = walk->window_end = walk->torn_link = 0;
	walk->met = walk->unsent = walk->unanchored = false;
	newest = python_follow(walk, runtime->base + layout->interpreters);
	if (!newest && layout->state_slot)
		newest = python_follow(walk,
				       python_follow(walk, runtime->base + layout->state_slot) +
					       layout->interpreters - layout->state);
	if (!newest)
		return python_end_search(runtime, walk->torn_link ? PYTHON_FAILED : PYTHON_ABSENT);
	walk->key = hash_mix(runtime->seed + newest, walk->tid);
	known = python_known_thread(walk);
	if (known && known->key == walk->key && python_try_thread(known->state))
		return PYTHON_FRAME;
	walk->torn_link = walk->searched = 0;
	python_enter(layout, walk, newest);
	return PYTHON_SEARCH;
}

INLINE enum python_result python_next_thread(const struct python_layout *layout,
					     struct python_walk *walk)
{
	__u64 next;

	if (walk->thread) {
		python_pass_thread(layout, walk);
		return python_try_thread(walk->previous) ? PYTHON_DONE : PYTHON_MORE;
	}
	next = python_follow(walk, walk->interpreter + layout->interpreter_next);
	if (!next)
		return walk->torn_link ? PYTHON_FAILED : PYTHON_ABSENT;
	python_enter(layout, walk, next);
	walk->key = 0; /* only the newest interpreter's threads are remembered */
	return PYTHON_MORE;
}

/*
 * A thread that is starting or ending, or that runs only native code, would be sought in the whole
 * list each time. Its native stack gives it away: under one that was absent several times in a row,
 * only the newest states are tried. A few searches are still made in full.
 */
GLOBAL python_search(void)
{
	struct runtime_scratch *runtime = get_runtime_for(RUNTIME_PYTHON);
	struct known_thread *known;
	enum python_result result;
	struct python_walk *walk;
	__u64 *bare, misses;

	if (!runtime)
		return STEP_COLLECT;
	walk = python_walk_of(runtime);
	result = python_next_thread(python_layout_of(runtime), walk);
	walk->searched++;
	if (!result && walk->searched != PYTHON_NEWEST_THREADS &&
	    walk->searched < MAX_PYTHON_THREADS)
		return PYTHON_SEARCH;
	bare = array_at(&bare_stacks, runtime->native % BARE_STACKS);
	known = python_known_thread(walk);
	if (!bare || !known)
		return python_end_search(runtime, PYTHON_FAILED);
	misses = *bare - runtime->native;
	misses = runtime->native && misses <= PYTHON_TRUSTED_MISSES ? misses : 0;
	if (!result && walk->searched == PYTHON_NEWEST_THREADS)
		return misses == PYTHON_TRUSTED_MISSES && bpf_get_prandom_u32() % PYTHON_RECHECK ?
			       STEP_COLLECT :
			       PYTHON_SEARCH;
	if (result == PYTHON_ABSENT && runtime->native && walk->searched > PYTHON_NEWEST_THREADS)
		*bare = runtime->native + misses + (misses < PYTHON_TRUSTED_MISSES);
	if (result == PYTHON_DONE && misses)
		*bare = 0;
	if (result == PYTHON_DONE)
		*known = (struct known_thread){ walk->key, walk->previous };
	return python_end_search(runtime, result);
}

/* Finds a string's characters, and hashes them, or the last of them. False if it is no string. */
INLINE bool python_hash_text(struct runtime_scratch *runtime, __u64 address)
{
	__u64 got = PYTHON_TEXT_BYTES, state, length, start, end, hash;
	const struct python_layout *layout = python_layout_of(runtime);
	struct python_walk *walk = python_walk_of(runtime);
	const __u64 *words;

	/* One read serves most names, unless the page after a short one is not mapped. */
	words = view_object(runtime, PYTHON_TEXT, got, address);
	if (!words) {
		got = layout->text_ascii;
		words = view_object(runtime, PYTHON_TEXT, got, address);
	}
	if (!words)
		return false;
	/* Three bits for the width of a character, one for "compact" and one for ASCII. */
	state = python_part(words, layout->text_state) >> layout->text_kind_bit;
	length = python_word(words, layout->object_size);
	if (!(state & 8) || length > MAX_PYTHON_TEXT)
		return false;
	start = state & 16 ? layout->text_ascii : layout->text_wide;
	walk->text_width = state & 7;
	walk->text_size = hash = length * (state & 7);
	walk->text_address = address + start;
	end = start + hash;
	if (end > got) {
		__u64 tail = hash < PYTHON_TEXT_TAIL ? hash : PYTHON_TEXT_TAIL;

		words = view_object(runtime, PYTHON_TEXT, tail, address + end - tail);
		if (!words)
			return false;
		start = 0;
		end = tail;
	}
	for (__u64 i = 0; i < PYTHON_TEXT_BYTES / 8 && start < end; i++, start += 8) {
		__u64 word = python_word(words, start);

		hash = (hash >> 29 ^ hash ^
			(end - start < 8 ? word << (64 - (end - start) * 8) : word)) *
		       0x9e3779b97f4a7c15ULL;
	}
	walk->text_hash = hash;
	return true;
}

/* The same as a call, for all but the name of each frame. */
GLOBAL python_read_text(__u64 address)
{
	struct runtime_scratch *runtime = get_runtime_for(RUNTIME_PYTHON);

	return runtime && python_hash_text(runtime, address);
}

/* Copies the name or, with @second, the file. Of a long one the end says most. */
INLINE bool python_copy_text(struct runtime_scratch *runtime, struct function_record *record,
			     bool second, __u64 offset)
{
	struct python_walk *walk = python_walk_of(runtime);
	__u64 at = second ? record->sizes[0] : 0, size;

	if (!python_read_text(python_code_word(runtime, offset)))
		return false;
	size = walk->text_size < FUNCTION_TEXT_BYTES ? walk->text_size : FUNCTION_TEXT_BYTES;
	record->sizes[second] = size;
	record->widths[second] = walk->text_width;
	opaque(at);
	opaque(size);
	return at <= FUNCTION_TEXT_BYTES && size <= FUNCTION_TEXT_BYTES &&
	       read_user(record->data + at, size, walk->text_address + walk->text_size - size);
}

GLOBAL python_copy_lines(__u64 address, __u64 size)
{
	struct outgoing *out = get_outgoing();
	struct function_record *record;
	__u64 at;

	if (!out || !get_runtime_for(RUNTIME_PYTHON))
		return false;
	record = &out->function;
	at = record->sizes[0] + record->sizes[1] + record->sizes[2];
	size = size < PAGE_BYTES ? size : PAGE_BYTES;
	opaque(at);
	opaque(size);
	if (at > sizeof(record->data) - PAGE_BYTES || size > PAGE_BYTES ||
	    !read_user(record->data + at, size, address))
		return false;
	record->sizes[2] += size;
	return true;
}

INLINE int python_after_frame(struct runtime_scratch *runtime)
{
	struct python_walk *walk = python_walk_of(runtime);

	if (walk->frame && --walk->frames_left)
		return PYTHON_FRAME;
	if (walk->frame)
		runtime->found.stop = STOP_DEPTH;
	else if (walk->unanchored && python_layout_of(runtime)->minor > 9)
		runtime->found.stop = STOP_INTERPRETER;
	return STEP_COLLECT;
}

/* False if they cannot all be read. */
INLINE bool python_copy_all_lines(struct runtime_scratch *runtime)
{
	const struct python_layout *layout = python_layout_of(runtime);
	struct python_walk *walk = python_walk_of(runtime);
	__u64 lines = python_code_word(runtime, layout->code_lines);

	if (!read_user(&walk->word, sizeof(walk->word), lines + layout->object_size))
		return false;
	lines += layout->bytes_data;
	return python_copy_lines(lines, walk->word) &&
	       (walk->word <= PAGE_BYTES ||
		python_copy_lines(lines + PAGE_BYTES, walk->word - PAGE_BYTES));
}

/*
 * Of the last frame. The names do not wait for lines that are out of reach, as in a page that is
 * swapped out. They then go once, which the mark's complement notes.
 */
GLOBAL python_send_function(void)
{
	struct runtime_scratch *runtime = get_runtime_for(RUNTIME_PYTHON);
	struct outgoing *out = get_outgoing();
	const struct python_layout *layout;
	struct function_record *record;
	struct python_walk *walk;
	__u64 *sent, mark;

	if (!runtime || !out)
		return STEP_COLLECT;
	layout = python_layout_of(runtime);
	walk = python_walk_of(runtime);
	record = &out->function;
	walk->unsent = false;
	if (!python_copy_text(runtime, record, false, layout->code_name))
		return python_after_frame(runtime);
	if (!python_copy_text(runtime, record, true, layout->code_file)) {
		record->sizes[1] = 0;
		record->widths[1] = 1;
	}
	record->first_line = python_first_line(runtime);
	record->sizes[2] = 0;
	record->format = python_copy_all_lines(runtime) ? layout->minor : FORMAT_UNREAD;
	mark = interval_mark(walk->last_id, runtime->epoch);
	mark = record->format == FORMAT_UNREAD ? ~mark : mark;
	sent = seen_slot(walk->last_id);
	if (sent && *sent != mark && !pages.wanted && send_function(runtime, record, walk->last_id))
		*sent = mark;
	return python_after_frame(runtime);
}

/*
 * Sets @last_id for the code object at @code. Freed code is soon followed by other code at the
 * same address, with its strings at the same addresses too, so the id hashes their characters.
 * False if it is no code object. One that is out of reach, or whose names are, is nameless.
 */
INLINE bool python_identify(struct runtime_scratch *runtime, __u64 code)
{
	const struct python_layout *layout = python_layout_of(runtime);
	struct python_walk *walk = python_walk_of(runtime);
	__u64 type, file, id, slot = code * 0x9e3779b97f4a7c15ULL >> 32;

	opaque(slot);
	slot %= MET_CODES;
	walk->last_code = code;
	walk->last_id = walk->codes[slot].id;
	/* A free-threaded build needs the object itself to find the instruction. */
	if (walk->met >> slot & 1 && walk->codes[slot].address == code && !layout->frame_copy)
		return true;
	walk->last_id = FILE_INTERPRETED;
	if (!view_object(runtime, PYTHON_CODE, layout->code_size, code))
		return code % 8 == 0 && code <= settings.address_mask;
	type = python_code_word(runtime, layout->object_type);
	if (type != runtime->base + layout->code_type &&
	    (!layout->code_type_slot ||
	     type != python_follow(walk, runtime->base + layout->code_type_slot)))
		return false;
	file = python_code_word(runtime, layout->code_file);
	if (file != walk->last_file) {
		walk->last_file = file;
		walk->file_hash =
			hash_mix(runtime->seed, python_read_text(file) ? walk->text_hash : 0);
	}
	if (!python_hash_text(runtime, python_code_word(runtime, layout->code_name)))
		return true;
	id = hash_mix(walk->file_hash + walk->text_hash, code ^ (__u64)python_first_line(runtime)
									 << 44);
	id = function_id(hash_mix(id, python_code_word(runtime, layout->code_lines)));
	walk->last_id = walk->codes[slot].id = id;
	walk->codes[slot].address = code;
	walk->met |= 1U << slot;
	walk->unsent = is_unsent(runtime, id, runtime->epoch);
	return true;
}

/* From 3.11 a frame mostly lies just above its caller's, so that one read serves several. */
INLINE const __u64 *python_frame(const struct python_layout *layout, struct python_walk *walk)
{
	__u64 frame = walk->frame, end = frame + layout->frame_size, at;

	if (frame < walk->window_start || end > walk->window_end) {
		__u64 below = layout->minor >= 11 ? frame % PAGE_BYTES : 0, size;

		below = below < FRAME_WINDOW ? below : FRAME_WINDOW;
		walk->window_start = frame - below;
		walk->window_end = end;
		size = below + layout->frame_size;
		opaque(size);
		if (frame % 8 || size > sizeof(walk->window) ||
		    !read_user(walk->window, size, frame - below))
			return NULL;
	}
	at = (frame - afresh(walk->window_start)) / 8;
	opaque(at);
	return at <= FRAME_WINDOW / 8 ? walk->window + at : NULL;
}

/* In bytes from the start of the function's bytecode. */
INLINE __u64 python_instruction(struct runtime_scratch *runtime, const __u64 *frame_words)
{
	const struct python_layout *layout = python_layout_of(runtime);
	__u64 offset = python_part(frame_words, layout->frame_instruction);
	__u64 start = python_walk_of(runtime)->last_code + layout->code_instructions;
	__u32 copy = layout->frame_copy ? python_part(frame_words, layout->frame_copy) : 0;

	if (copy)
		start = read_user_word(python_code_word(runtime, layout->code_copies) + 8 +
				       8ULL * copy);
	offset = layout->code_instructions ? offset - start :
					     (__u64)(__u32)offset << (layout->minor >= 10);
	return offset < MAX_PYTHON_CODE ? offset : 0; /* it is -1 before the first */
}

INLINE int python_fail(struct runtime_scratch *runtime)
{
	struct known_thread *known = python_known_thread(python_walk_of(runtime));

	runtime->found.stop = STOP_INTERPRETER;
	if (known)
		known->key = 0;
	return STEP_COLLECT;
}

/*
 * Before 3.12: whether the present C frame's call of the loop began with the frame at @frame_words.
 * throw() links the generators that it passes, and runs none of them. They too are marked as
 * executing, but only one that runs is in the thread's chain of exception states.
 */
INLINE bool python_begins_run(const struct python_layout *layout, struct python_walk *walk,
			      const __u64 *frame_words)
{
	if (!walk->cframe)
		return false;
	if (layout->minor == 10)
		return !python_word(frame_words, layout->frame_generator) ||
		       python_follow(walk, python_word(frame_words, layout->frame_generator) +
						   layout->generator_chain);
	return (__u8)python_part(frame_words, layout->frame_entry) &&
	       python_follow(walk, python_follow(walk, walk->cframe + layout->cframe_previous) +
					   layout->cframe_frame) ==
		       python_word(frame_words, layout->frame_previous);
}

/* For a frame that begins no run: whether it is one of those that throw() has passed. */
INLINE bool python_is_only_linked(const struct python_layout *layout, struct python_walk *walk,
				  const __u64 *frame_words)
{
	if (layout->minor < 12)
		return walk->cframe &&
		       (layout->minor == 10 || (__u8)python_part(frame_words, layout->frame_entry));
	return layout->generator_chain &&
	       (__u8)python_part(frame_words, layout->frame_entry) == PYTHON_GENERATOR_OWNER &&
	       !python_follow(walk, walk->frame + layout->generator_chain);
}

/*
 * Moves the last frame into the run before it: the native frames between the two runs have called
 * throw(). With no such run nothing tells its place, and it is left out.
 */
GLOBAL python_join_inner_run(void)
{
	struct runtime_scratch *runtime = get_runtime_for(RUNTIME_PYTHON);
	struct frame *pair;
	__u64 at, anchor;

	if (!runtime)
		return false;
	at = runtime->found.count - 2ULL;
	opaque(at);
	if (at >= MAX_INTERPRETED_FRAMES - 1 || runtime->found.stop == STOP_DEPTH)
		return false;
	pair = runtime->found.frames + at;
	if (pair[0].file != FILE_ANCHOR) {
		runtime->found.count--;
		return false;
	}
	anchor = pair[0].offset;
	pair[0] = pair[1];
	pair[1] = (struct frame){ FILE_ANCHOR, anchor };
	return true;
}

GLOBAL python_walk_frame(void)
{
	struct runtime_scratch *runtime = get_runtime_for(RUNTIME_PYTHON);
	const struct python_layout *layout;
	struct python_walk *walk;
	const __u64 *frame_words;
	__u64 code, previous;

	if (!runtime)
		return STEP_COLLECT;
	layout = python_layout_of(runtime);
	walk = python_walk_of(runtime);
	frame_words = python_frame(layout, walk);
	if (!frame_words)
		return python_fail(runtime);
	previous = python_word(frame_words, layout->frame_previous);
	if (layout->minor >= 12 &&
	    (__u8)python_part(frame_words, layout->frame_entry) >= PYTHON_ENTRY_OWNER) {
		/* From 3.15 the last is part of the thread's state, and no call of the loop. */
		if (!previous && walk->frame - walk->state < PAGE_BYTES) {
			walk->frame = 0;
			return python_after_frame(runtime);
		}
		add_interpreted(runtime, FILE_ANCHOR, walk->frame);
		walk->unanchored = false;
	} else {
		code = python_word(frame_words, layout->frame_code) & ~PYTHON_TAG_BITS;
		if (!code || (code != walk->last_code && !python_identify(runtime, code)))
			return python_fail(runtime);
		add_interpreted(runtime, walk->last_id, python_instruction(runtime, frame_words));
		if (layout->minor < 12 && python_begins_run(layout, walk, frame_words)) {
			add_interpreted(runtime, FILE_ANCHOR, walk->cframe);
			walk->cframe = python_follow(walk, walk->cframe + layout->cframe_previous);
			walk->unanchored = false;
		} else if (!walk->unanchored && previous &&
			   python_is_only_linked(layout, walk, frame_words)) {
			python_join_inner_run();
		} else {
			walk->unanchored = true;
		}
	}
	/* In 3.9 a generator that throw() passes is not executing, and has lost its caller. */
	if (layout->minor == 9 && !previous && !(__u8)python_part(frame_words, layout->frame_entry))
		runtime->found.stop = STOP_INTERPRETER;
	walk->frame = previous;
	return walk->unsent ? PYTHON_SEND_FUNCTION : python_after_frame(runtime);
}

INLINE int python_step(__u32 number)
{
	switch (RUNTIME_STEP(RUNTIME_PYTHON, number)) {
	case PYTHON_FRAME:
		return python_walk_frame();
	case RUNTIME_STEP(RUNTIME_PYTHON, RUNTIME_FRAME):
		return python_step_generated();
	case PYTHON_SEARCH:
		return python_search();
	case PYTHON_SEND_FUNCTION:
		return python_send_function();
	default:
		return python_find_thread(number == RUNTIME_COLLECT);
	}
}
