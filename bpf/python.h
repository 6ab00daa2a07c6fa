/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * CPython's frames. The thread's state is found in the interpreter's own list, by its pthread id,
 * which needs no knowledge of TLS or of the C library and works without the GIL and after a fork.
 * Names are copied here, since the process may be gone when userspace looks.
 */
#pragma once

#include "interpreter.h"
#include "regs.h"

#define PYTHON_LOOP 32
#define PYTHON_THREAD_LOOPS 128 /* of PYTHON_LOOP thread states each */
#define PYTHON_ENTRY_OWNER 3	/* and above: a frame on the C stack that only ends a run */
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

INLINE bool python_read(__u64 *words, __u64 size, __u64 address)
{
	opaque(size);
	return size <= PYTHON_STRUCT_BYTES && read_user(words, size, address);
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
	struct runtime_scratch *runtime = get_runtime();
	struct scratch *scratch = get_scratch();
	const struct python_layout *layout;
	struct python_walk *walk;

	if (!runtime || !scratch)
		return false;
	layout = &runtime->info.python;
	walk = &runtime->python;
	if (!is_pthread_of(scratch->task, python_follow(walk, state + layout->thread_id)))
		return false;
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

GLOBAL python_search_step(void)
{
	struct runtime_scratch *runtime = get_runtime();
	const struct python_layout *layout;
	struct python_walk *walk;
	__u64 next;

	if (!runtime)
		return PYTHON_FAILED;
	layout = &runtime->info.python;
	walk = &runtime->python;
	if (walk->thread) {
		python_pass_thread(layout, walk);
		return python_try_thread(walk->previous) ? PYTHON_DONE : PYTHON_MORE;
	}
	next = python_follow(walk, walk->interpreter + layout->interpreter_next);
	if (!next)
		return walk->torn_link ? PYTHON_FAILED : PYTHON_ABSENT;
	python_enter(layout, walk, next);
	return PYTHON_MORE;
}

GLOBAL python_search_steps(void)
{
	int result = PYTHON_MORE;

	for (int i = 0; i < PYTHON_LOOP && !result; i++)
		result = python_search_step();
	return result;
}

/*
 * A thread that is starting or ending, or that runs only native code, would be sought in the whole
 * list each time. Its native stack gives it away: under one that was absent several times in a row,
 * only the newest states are tried. A few searches are still made in full.
 */
INLINE int python_search(const struct runtime_scratch *runtime)
{
	int result = python_search_steps();
	__u64 *bare = array_at(&bare_stacks, runtime->native % BARE_STACKS), misses;

	if (!bare || result == PYTHON_FAILED || result == PYTHON_ABSENT)
		return result;
	misses = *bare - runtime->native;
	misses = runtime->native && misses <= PYTHON_TRUSTED_MISSES ? misses : 0;
	if (!result && misses == PYTHON_TRUSTED_MISSES && bpf_get_prandom_u32() % PYTHON_RECHECK)
		return PYTHON_ABSENT;
	for (int i = 1; i < PYTHON_THREAD_LOOPS && !result; i++)
		result = python_search_steps();
	if (result == PYTHON_ABSENT && runtime->native)
		*bare = runtime->native + misses + (misses < PYTHON_TRUSTED_MISSES);
	if (result == PYTHON_DONE && misses)
		*bare = 0;
	return result;
}

/*
 * The newest interpreter comes first, so a thread inside a subinterpreter shows that one's code.
 * PYTHON_MORE means that the list is longer than a search.
 */
GLOBAL python_find_thread(__u64 tid)
{
	struct runtime_scratch *runtime = get_runtime();
	struct known_thread *known = array_at(&known_threads, tid % KNOWN_THREADS);
	struct python_walk *walk;
	__u64 newest, key;
	int result;

	if (!runtime || !known)
		return PYTHON_FAILED;
	walk = &runtime->python;
	walk->torn_link = 0;
	newest = python_follow(walk, runtime->base + runtime->info.python.interpreters);
	if (!newest)
		return walk->torn_link ? PYTHON_FAILED : PYTHON_ABSENT;
	key = hash_mix(runtime->seed + newest, tid);
	if (known->key == key && python_try_thread(known->state))
		return PYTHON_DONE;
	walk->torn_link = 0;
	python_enter(&runtime->info.python, walk, newest);
	result = python_search(runtime);
	if (result == PYTHON_DONE) {
		known->key = walk->interpreter == newest ? key : 0;
		known->state = walk->previous;
	}
	return result;
}

/* Finds a string's characters, and hashes them, or the last of them. False if it is no string. */
GLOBAL python_read_text(__u64 address)
{
	struct runtime_scratch *runtime = get_runtime();
	__u64 got = PYTHON_TEXT_BYTES, state, length, start, end, hash;
	const struct python_layout *layout;
	struct python_walk *walk;

	if (!runtime)
		return false;
	layout = &runtime->info.python;
	walk = &runtime->python;
	/* One read serves most names, unless the page after a short one is not mapped. */
	if (!read_user(walk->text_words, PYTHON_TEXT_BYTES, address)) {
		got = layout->text_ascii;
		if (!python_read(walk->text_words, got, address))
			return false;
	}
	/* Three bits for the width of a character, one for "compact" and one for ASCII. */
	state = python_part(walk->text_words, layout->text_state) >> layout->text_kind_bit;
	length = python_word(walk->text_words, layout->object_size);
	if (!(state & 8) || length > MAX_PYTHON_TEXT)
		return false;
	start = state & 16 ? layout->text_ascii : layout->text_wide;
	walk->text_width = state & 7;
	walk->text_size = hash = length * (state & 7);
	walk->text_address = address + start;
	end = start + hash;
	if (end > got) {
		__u64 tail = hash < PYTHON_TEXT_TAIL ? hash : PYTHON_TEXT_TAIL;

		if (!python_read(walk->text_words, tail, address + end - tail))
			return false;
		start = 0;
		end = tail;
	}
	for (__u64 i = 0; i < PYTHON_TEXT_BYTES / 8 && start < end; i++, start += 8) {
		__u64 word = python_word(walk->text_words, start);

		hash = (hash >> 29 ^ hash ^
			(end - start < 8 ? word << (64 - (end - start) * 8) : word)) *
		       0x9e3779b97f4a7c15ULL;
	}
	walk->text_hash = hash;
	return true;
}

/* Copies the name or, with @second, the file. Of a long one the end says most. */
INLINE bool python_copy_text(struct runtime_scratch *runtime, bool second, __u64 offset)
{
	struct function_record *record = &runtime->function;
	struct python_walk *walk = &runtime->python;
	__u64 at = second ? record->sizes[0] : 0, size;

	if (!python_read_text(python_word(walk->code_words, offset)))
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
	struct runtime_scratch *runtime = get_runtime();
	struct function_record *record;
	__u64 at;

	if (!runtime)
		return false;
	record = &runtime->function;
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

enum python_sent {
	PYTHON_SENT_NOTHING,
	PYTHON_SENT_NAMES,
	PYTHON_SENT_ALL,
};

/* The names do not wait for lines that are out of reach, as in a page that is swapped out. */
GLOBAL python_send_function(__u64 id, __u64 names_sent)
{
	struct runtime_scratch *runtime = get_runtime();
	const struct python_layout *layout;
	struct python_walk *walk;
	__u64 lines;
	bool whole;

	if (!runtime)
		return PYTHON_SENT_NOTHING;
	layout = &runtime->info.python;
	walk = &runtime->python;
	if (!python_copy_text(runtime, false, layout->code_name) ||
	    !python_copy_text(runtime, true, layout->code_file))
		return PYTHON_SENT_NOTHING;
	runtime->function.first_line = python_part(walk->code_words, layout->code_first_line);
	runtime->function.sizes[2] = 0;
	lines = python_word(walk->code_words, layout->code_lines);
	whole = read_user(&walk->word, sizeof(walk->word), lines + layout->object_size);
	lines += layout->bytes_data;
	whole = whole && python_copy_lines(lines, walk->word) &&
		(walk->word <= PAGE_BYTES ||
		 python_copy_lines(lines + PAGE_BYTES, walk->word - PAGE_BYTES));
	runtime->function.format = whole ? layout->minor : FORMAT_UNREAD;
	if (pages.wanted || (names_sent && !whole) || !send_function(runtime, id))
		return PYTHON_SENT_NOTHING;
	return whole ? PYTHON_SENT_ALL : PYTHON_SENT_NAMES;
}

/*
 * Sets @last_id for the code object at @code. Freed code is soon followed by other code at the
 * same address, with its strings at the same addresses too, so the id hashes their characters.
 */
INLINE bool python_identify(struct runtime_scratch *runtime, __u64 code)
{
	const struct python_layout *layout = &runtime->info.python;
	struct python_walk *walk = &runtime->python;
	__u64 file, id, slot, *known, *sent, mark;
	int result;

	if (!python_read(walk->code_words, layout->code_size, code) ||
	    python_word(walk->code_words, layout->object_type) != runtime->base + layout->code_type)
		return false;
	file = python_word(walk->code_words, layout->code_file);
	if (file != walk->last_file) {
		if (!python_read_text(file))
			return false;
		walk->last_file = file;
		walk->file_hash = hash_mix(runtime->seed, walk->text_hash);
	}
	if (!python_read_text(python_word(walk->code_words, layout->code_name)))
		return false;
	id = hash_mix(walk->file_hash + walk->text_hash,
		      code ^ python_part(walk->code_words, layout->code_first_line) << 44);
	id = function_id(hash_mix(id, python_word(walk->code_words, layout->code_lines)));
	walk->last_code = code;
	walk->last_id = id;
	mark = interval_mark(id, runtime->epoch);
	slot = id;
	opaque(slot);
	known = &runtime->sent[slot % KNOWN_FUNCTIONS];
	sent = *known == mark ? NULL : seen_slot(id);
	if (!sent)
		return true;
	result = *sent == mark ? PYTHON_SENT_ALL : python_send_function(id, *sent == ~mark);
	if (result == PYTHON_SENT_ALL)
		*known = *sent = mark;
	if (result == PYTHON_SENT_NAMES)
		*sent = ~mark;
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
INLINE __u64 python_instruction(const struct python_layout *layout, struct python_walk *walk,
				const __u64 *frame_words)
{
	__u64 offset = python_part(frame_words, layout->frame_instruction);
	__u64 start = walk->last_code + layout->code_instructions;
	__u32 copy = layout->frame_copy ? python_part(frame_words, layout->frame_copy) : 0;

	if (copy)
		start = read_user_word(python_word(walk->code_words, layout->code_copies) + 8 +
				       8ULL * copy);
	offset = layout->code_instructions ? offset - start :
					     (__u64)(__u32)offset << (layout->minor >= 10);
	return offset < MAX_PYTHON_CODE ? offset : 0; /* it is -1 before the first */
}

GLOBAL python_step(void)
{
	struct runtime_scratch *runtime = get_runtime();
	const struct python_layout *layout;
	struct python_walk *walk;
	const __u64 *frame_words;
	__u64 code;
	__u8 entry;

	if (!runtime)
		return PYTHON_FAILED;
	layout = &runtime->info.python;
	walk = &runtime->python;
	frame_words = python_frame(layout, walk);
	if (!frame_words)
		return PYTHON_FAILED;
	entry = layout->frame_entry ? python_part(frame_words, layout->frame_entry) : 1;
	if (layout->minor >= 12 && entry >= PYTHON_ENTRY_OWNER) {
		add_interpreted(runtime, FILE_RUN_END, walk->frame);
	} else {
		code = python_word(frame_words, layout->frame_code) & ~PYTHON_TAG_BITS;
		if (!code || (code != walk->last_code && !python_identify(runtime, code)))
			return PYTHON_FAILED;
		add_interpreted(runtime, walk->last_id,
				python_instruction(layout, walk, frame_words));
	}
	if (layout->minor < 12 && entry && walk->cframe) {
		add_interpreted(runtime, FILE_RUN_END, walk->cframe);
		walk->cframe = read_user_word(walk->cframe + layout->cframe_previous);
	}
	walk->frame = python_word(frame_words, layout->frame_previous);
	return walk->frame ? PYTHON_MORE : PYTHON_DONE;
}

GLOBAL python_steps(void)
{
	int result = PYTHON_MORE;

	for (int i = 0; i < PYTHON_LOOP && !result; i++)
		result = python_step();
	return result;
}

/* A search that has lost a race is made again. A sleeper's must not go by the same copies. */
INLINE int python_find_thread_again(const struct python_walk *walk, __u32 tid)
{
	if (!settings.sleepers)
		return python_find_thread(tid);
	if (!pages.wanted) {
		copy_page_again(walk->torn_state);
		copy_page_again(walk->torn_link);
	}
	return PYTHON_FAILED;
}

INLINE void python_collect(struct runtime_scratch *runtime, __u32 tid)
{
	int result = python_find_thread(tid);

	if (result == PYTHON_FAILED)
		result = python_find_thread_again(&runtime->python, tid);
	if (result != PYTHON_DONE) {
		runtime->found.stop = result == PYTHON_ABSENT ? STOP_COMPLETE : STOP_INTERPRETER;
		return;
	}
	result = PYTHON_MORE;
	runtime->python.last_code = runtime->python.last_file = runtime->python.window_end = 0;
	for (int i = 0; i < MAX_INTERPRETED_FRAMES / PYTHON_LOOP && !result; i++)
		result = python_steps();
	if (result == PYTHON_MORE)
		runtime->found.stop = STOP_DEPTH;
	if (result == PYTHON_FAILED) {
		struct known_thread *known = array_at(&known_threads, tid % KNOWN_THREADS);

		runtime->found.stop = STOP_INTERPRETER;
		if (known)
			known->key = 0;
	}
}
