/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * PHP's frames, from executor_globals.current_execute_data outwards. They lie on the heap, so a run
 * has no anchor: it ends with the frame for which execute_ex() was called, and those calls are
 * counted. A built-in function joins the run of its caller.
 */
#pragma once

#include "runtimes/php_generated.h"

#define PHP_BUILT_IN 1 /* the types of function */
#define PHP_USER_FUNCTION 2
#define PHP_EVAL 4
#define PHP_CALL_TOP (1U << 17)
#define PHP_IMMUTABLE (1ULL << 39) /* in a function's first word: it is in opcache's memory */
#define PHP_STRING_TYPE 6
#define PHP_TYPE_BITS 15
#define PHP_CLASS_NAME 8
#define PHP_OP_BYTES 32
#define PHP_OP_LINE 24
#define PHP_COMMON_BYTES 24 /* what is needed of a built-in function */
#define PHP_TEXT_WORDS 16
#define PHP_SHORT_TEXT 40
#define PHP_MAX_TEXT (1 << 20)
#define PHP_DELEGATORS 128
#define PHP_WINDOW_BYTES 384
/* Where the interpreter keeps its frame and its instruction, if GCC has built it. */
#define PHP_REG_FRAME (HAS_LINK_REGISTER ? 27 : 14)
#define PHP_REG_OP (PHP_REG_FRAME + 1)

/* How a zend_execute_data and a zend_string begin in every version. */
struct php_frame {
	__u64 op, call, result, function, object;
	__u32 flags, arguments;
	__u64 previous;
};

struct php_text {
	__u32 references, type;
	__u64 hash, length;
	__u64 words[PHP_TEXT_WORDS];
};

/* The last string that was hashed, and where it or its class lies. */
struct php_hashed {
	__u64 address, hash;
};

struct php_walk {
	__u64 next; /* the address of a frame */
	__u64 word;
	__u64 last_function, id;
	__u64 salt, mark; /* of the kept frames, and of the present one among them */
	__u64 generator;  /* the next on the way from the one that was resumed to the one that runs
			   */
	__u64 after_delegators;
	__u64 window_start, window_end; /* what @window holds */
	struct php_hashed file, class;
	__u32 frames_left;
	__u32 delegator_count;
	bool run_ends;	 /* before the next frame that is no delegator's */
	bool in_resumer; /* of a fiber: its native frames are on another stack */
	bool delegating, nameless, unsent;
	struct php_frame frame;
	struct php_text text;
	__u64 window[(PHP_WINDOW_BYTES + sizeof(struct php_frame)) / 8];
	__u64 function[PHP_FUNCTION_BYTES / 8];
	__u64 delegators[PHP_DELEGATORS]; /* the frames of generators that wait in "yield from" */
};

_Static_assert(sizeof(struct php_walk) <= WALKER_BYTES, "it must fit the scratch space");

INLINE struct php_walk *php_walk_of(struct runtime_scratch *runtime)
{
	return (void *)runtime->walker;
}

/* 0 if it cannot be read. */
INLINE __u64 php_follow(struct php_walk *walk, __u64 address)
{
	return read_user(&walk->word, sizeof(walk->word), address) ? walk->word : 0;
}

/* Of the present function. A member of less than a word is in the low bits. */
INLINE __u64 php_member(const struct php_walk *walk, __u64 offset)
{
	__u64 index = offset / 8;

	opaque(index);
	return index < PHP_FUNCTION_BYTES / 8 ? walk->function[index] >> offset % 8 * 8 : 0;
}

INLINE bool php_is_built_in(const struct php_walk *walk)
{
	return (__u8)walk->function[0] == PHP_BUILT_IN;
}

INLINE __u64 php_name(const struct php_walk *walk)
{
	return walk->function[1];
}

INLINE __u64 php_class(const struct php_walk *walk)
{
	return walk->function[2];
}

INLINE int php_stop(struct runtime_scratch *runtime, enum stop stop)
{
	runtime->found.stop = stop;
	return STEP_COLLECT;
}

/* The native stack is then one fiber's, and the frames may be another's. */
INLINE bool php_is_switching(const struct php_layout *layout, __u64 pc)
{
	return (pc >= layout->fiber_switch[0].start && pc < layout->fiber_switch[0].end) ||
	       (pc >= layout->fiber_switch[1].start && pc < layout->fiber_switch[1].end);
}

GLOBAL php_begin(void)
{
	struct runtime_scratch *runtime = get_runtime_for(RUNTIME_PHP);
	struct scratch *scratch = get_scratch();
	const struct php_layout *layout;
	struct php_walk *walk;
	__u64 globals;

	if (!runtime || !scratch)
		return STEP_COLLECT;
	layout = php_layout_of(runtime);
	walk = php_walk_of(runtime);
	if (php_is_switching(layout, scratch->regs.ip - runtime->base))
		return php_stop(runtime, STOP_INTERPRETER);
	globals = layout->globals_slot ? php_follow(walk, runtime->base + layout->globals_slot) :
					 runtime->base + layout->globals;
	walk->next = php_follow(walk, globals + layout->at.current_frame);
	walk->window_end = walk->last_function = walk->file.address = walk->class.address = 0;
	walk->file.hash = walk->class.hash = 1;
	walk->salt = hash_mix(runtime->seed + (bpf_ktime_get_ns() >> SLOT_SHIFT),
			      runtime->epoch / EPOCH_INTERVAL);
	walk->frames_left = MAX_INTERPRETED_FRAMES;
	walk->delegator_count = 0;
	walk->delegating = walk->run_ends = walk->in_resumer = walk->unsent = false;
	return walk->next ? PHP_FRAME : STEP_COLLECT;
}

/* Sets @word to a hash of the string, or of the end of a long one. It is 0 if there is none. */
GLOBAL php_hash_text(__u64 address)
{
	struct runtime_scratch *runtime = get_runtime_for(RUNTIME_PHP);
	const __u64 head = offsetof(struct php_text, words);
	struct php_walk *walk;
	struct php_text *text;
	__u64 size, hash;
	bool whole;

	if (!runtime)
		return 0;
	walk = php_walk_of(runtime);
	text = &walk->text;
	walk->word = 0;
	/* One read serves most names, unless the page after a short one is not mapped. */
	whole = read_user(text, head + PHP_SHORT_TEXT, address);
	if ((!whole && !read_user(text, head, address)) ||
	    (text->type & PHP_TYPE_BITS) != PHP_STRING_TYPE || text->length > PHP_MAX_TEXT)
		return 0;
	size = text->length < sizeof(text->words) ? text->length : sizeof(text->words);
	opaque(size);
	if (size > sizeof(text->words) ||
	    ((!whole || size > PHP_SHORT_TEXT) &&
	     !read_user(text->words, size, address + head + text->length - size)))
		return 0;
	hash = text->length + (size < text->length ? text->hash : 0);
	size = afresh(text->length);
	for (__u64 i = 0; i < PHP_TEXT_WORDS && 8 * i < size; i++) {
		__u64 left = size - 8 * i;

		hash = (hash >> 29 ^ hash ^ text->words[i] << (left < 8 ? 64 - 8 * left : 0)) *
		       0x9e3779b97f4a7c15ULL;
	}
	walk->word = hash | 1;
	return 0;
}

/*
 * Sets @id for the present function. Each request reuses the addresses of the last, and each
 * closure has a copy of its function, so the id hashes only text.
 */
INLINE void php_identify(struct runtime_scratch *runtime)
{
	const struct php_layout *layout = php_layout_of(runtime);
	struct php_walk *walk = php_walk_of(runtime);
	__u64 id, slot, mark, *known, *sent;

	if (php_member(walk, layout->at.file) != walk->file.address) {
		walk->file.address = php_member(walk, layout->at.file);
		if (walk->file.address)
			php_hash_text(walk->file.address);
		walk->file.hash = walk->file.address ? walk->word : 1;
	}
	if (php_class(walk) != walk->class.address) {
		walk->class.address = php_class(walk);
		if (walk->class.address)
			php_hash_text(php_follow(walk, walk->class.address + PHP_CLASS_NAME));
		walk->class.hash = walk->class.address ? walk->word : 1;
	}
	walk->word = 1;
	if (php_name(walk))
		php_hash_text(php_name(walk));
	walk->nameless = !walk->word || !walk->class.hash;
	id = hash_mix(hash_mix(runtime->seed, walk->file.hash), walk->class.hash);
	id = hash_mix(id + (__u32)php_member(walk, layout->at.file + 8), walk->word);
	walk->id = slot = id = function_id(id);
	mark = interval_mark(id, runtime->epoch);
	opaque(slot);
	known = &runtime->sent[slot % KNOWN_FUNCTIONS];
	sent = *known == mark ? NULL : seen_slot(id);
	walk->unsent = sent && *sent != mark;
	if (!walk->unsent)
		*known = mark;
}

/* False if the frame's function is none. Of a built-in one only the common part is kept. */
GLOBAL php_read_function(void)
{
	struct runtime_scratch *runtime = get_runtime_for(RUNTIME_PHP);
	struct php_walk *walk;
	__u64 file;
	__u8 type;
	bool whole;

	if (!runtime)
		return false;
	walk = php_walk_of(runtime);
	file = php_layout_of(runtime)->at.file / 8;
	opaque(file);
	if (file >= PHP_FUNCTION_BYTES / 8 - 1)
		return false;
	walk->last_function = walk->frame.function;
	whole = read_user(walk->function, 8 * (file + 2), walk->last_function);
	if (!whole && !read_user(walk->function, PHP_COMMON_BYTES, walk->last_function))
		return false;
	type = walk->function[0];
	if (type == PHP_BUILT_IN)
		walk->function[file] = walk->function[file + 1] = 0;
	return type == PHP_BUILT_IN || (whole && (type == PHP_USER_FUNCTION || type == PHP_EVAL));
}

/* Appends the string at @address to the record, as its part @part. Of a long one the end says most.
 */
GLOBAL php_copy_text(__u64 address, __u64 part)
{
	struct runtime_scratch *runtime = get_runtime_for(RUNTIME_PHP);
	struct outgoing *out = get_outgoing();
	struct function_record *record;
	__u64 at, size, length;

	if (!runtime || !out)
		return false;
	record = &out->function;
	length = php_follow(php_walk_of(runtime), address + offsetof(struct php_text, length));
	size = length < FUNCTION_TEXT_BYTES ? length : FUNCTION_TEXT_BYTES;
	at = record->sizes[0] + record->sizes[1];
	opaque(at);
	opaque(size);
	if (!size || at > 2ULL * FUNCTION_TEXT_BYTES || size > FUNCTION_TEXT_BYTES ||
	    !read_user(record->data + at, size,
		       address + offsetof(struct php_text, words) + length - size))
		return false;
	opaque(part);
	if (part <= 2)
		record->sizes[part] = size;
	return true;
}

/* Chooses the next frame: a delegator's, the one that follows those, or the caller's. */
INLINE int php_after_frame(struct runtime_scratch *runtime)
{
	struct php_walk *walk = php_walk_of(runtime);

	if (walk->delegator_count) {
		__u64 index = --walk->delegator_count;

		opaque(index);
		walk->next = walk->delegators[index % PHP_DELEGATORS];
	} else {
		walk->next = walk->delegating ? walk->after_delegators : walk->frame.previous;
		walk->delegating = false;
	}
	if (walk->next && --walk->frames_left)
		return PHP_FRAME;
	if (walk->next)
		return php_stop(runtime, STOP_DEPTH);
	if (!walk->in_resumer)
		add_interpreted(runtime, FILE_RUN_END, 0);
	return STEP_COLLECT;
}

GLOBAL php_send_function(void)
{
	struct runtime_scratch *runtime = get_runtime_for(RUNTIME_PHP);
	struct outgoing *out = get_outgoing();
	struct function_record *record;
	struct php_walk *walk;
	__u64 *sent;

	if (!runtime || !out)
		return STEP_COLLECT;
	walk = php_walk_of(runtime);
	record = &out->function;
	walk->unsent = false;
	record->sizes[0] = record->sizes[1] = record->sizes[2] = 0;
	record->widths[0] = record->widths[1] = 1;
	record->format = walk->nameless ? PHP_NAMELESS : PHP_NAMED;
	record->first_line = php_member(walk, php_layout_of(runtime)->at.file + 8);
	if (php_name(walk) && !walk->nameless && !php_copy_text(php_name(walk), 0))
		return php_after_frame(runtime);
	if (walk->file.address && walk->file.hash && !php_copy_text(walk->file.address, 1))
		return php_after_frame(runtime);
	if (php_class(walk) && walk->class.hash &&
	    !php_copy_text(php_follow(walk, php_class(walk) + PHP_CLASS_NAME), 2))
		return php_after_frame(runtime);
	sent = seen_slot(walk->id);
	if (sent && !pages.wanted && send_function(runtime, record, walk->id))
		*sent = interval_mark(walk->id, runtime->epoch);
	return php_after_frame(runtime);
}

/*
 * A generator that runs on behalf of others has a placeholder for its caller. That lies in the
 * outermost of them, and each points to the next, so they are gathered before they are added.
 */
GLOBAL php_gather_delegator(void)
{
	struct runtime_scratch *runtime = get_runtime_for(RUNTIME_PHP);
	const struct php_layout *layout;
	struct php_walk *walk;
	__u64 count, delegate;

	if (!runtime)
		return STEP_COLLECT;
	layout = php_layout_of(runtime);
	walk = php_walk_of(runtime);
	delegate = php_follow(walk, walk->generator + layout->at.generator_delegate);
	if (!delegate)
		return php_after_frame(runtime);
	count = walk->delegator_count++;
	opaque(count);
	if (count >= PHP_DELEGATORS)
		return php_stop(runtime, STOP_DEPTH);
	walk->delegators[count] = php_follow(walk, walk->generator + layout->at.generator_frame);
	if (!walk->delegators[count])
		return php_stop(runtime, STOP_INTERPRETER);
	walk->generator = delegate;
	return PHP_DELEGATOR;
}

/*
 * The frame has the instruction of its last call, or what an earlier frame has left there. The
 * registers have the present one, unless native code is using them.
 */
INLINE __u32 php_line(const struct php_layout *layout, struct php_walk *walk,
		      const struct walk_regs *regs)
{
	__u64 ops = php_member(walk, layout->at.ops), op = regs->at[PHP_REG_OP];
	__u64 size = (__u64)(__u32)php_member(walk, layout->at.op_count) * PHP_OP_BYTES;

	if (regs->at[PHP_REG_FRAME] != walk->next || op - ops >= size)
		op = walk->frame.op;
	return op - ops < size && (op - ops) % PHP_OP_BYTES == 0 ?
		       php_follow(walk, op + PHP_OP_LINE) :
		       0;
}

/* A frame of the engine's own: under a fiber, for a missing constructor, or for an attribute. */
INLINE bool php_is_dummy(const struct php_layout *layout, const struct php_walk *walk)
{
	return php_is_built_in(walk) ? !php_name(walk) : !php_member(walk, layout->at.ops);
}

/*
 * Only a restart of opcache frees what it holds, and nothing tells of one. So a CPU keeps the
 * frames of such functions for a slot of time. The registers may know more of the innermost.
 */
INLINE struct kept_frame *php_kept_frame(struct php_walk *walk, const struct walk_regs *regs)
{
	struct kept_frames *kept = settings.sleepers ? NULL : own_entry(&kept_frames);
	__u64 slot = walk->mark;

	opaque(slot);
	return kept && regs->at[PHP_REG_FRAME] != walk->next ? &kept->at[slot % KEPT_FRAMES] : NULL;
}

INLINE void php_add_user_frame(struct runtime_scratch *runtime, struct frame frame)
{
	struct php_walk *walk = php_walk_of(runtime);

	add_interpreted(runtime, frame.file, frame.offset);
	walk->run_ends |= !!(walk->frame.flags & PHP_CALL_TOP);
}

/* Adds the frame that has been read, and is not among the kept ones. */
GLOBAL php_add_frame(void)
{
	struct runtime_scratch *runtime = get_runtime_for(RUNTIME_PHP);
	struct scratch *scratch = get_scratch();
	const struct php_layout *layout;
	struct kept_frame *kept;
	struct php_walk *walk;
	struct frame frame;
	bool repeats;

	if (!runtime || !scratch)
		return STEP_COLLECT;
	layout = php_layout_of(runtime);
	walk = php_walk_of(runtime);
	repeats = walk->frame.function == walk->last_function;
	if (!repeats && !php_read_function())
		return php_stop(runtime, STOP_INTERPRETER);
	if (php_is_dummy(layout, walk)) {
		walk->in_resumer |= php_is_built_in(walk) &&
				    walk->last_function != runtime->base + layout->pass_function;
		return php_after_frame(runtime);
	}
	if (!repeats)
		php_identify(runtime);
	if (php_is_built_in(walk)) {
		add_interpreted(runtime, walk->id, 0);
	} else {
		frame.offset = php_line(layout, walk, &scratch->walk.regs);
		frame.file = walk->id;
		php_add_user_frame(runtime, frame);
		kept = php_kept_frame(walk, &scratch->walk.regs);
		if (kept && (walk->function[0] & PHP_IMMUTABLE) && !walk->unsent &&
		    !walk->nameless && frame.offset)
			*kept = (struct kept_frame){ walk->mark, frame };
	}
	return walk->unsent ? PHP_SEND_FUNCTION : php_after_frame(runtime);
}

/* A frame mostly lies just above its caller's, so that one read serves several. */
INLINE bool php_fetch_frame(struct php_walk *walk)
{
	__u64 end = walk->next + sizeof(walk->frame), at;

	if (walk->next < walk->window_start || end > walk->window_end) {
		__u64 below = walk->next % PAGE_BYTES, size;

		below = below < PHP_WINDOW_BYTES ? below : PHP_WINDOW_BYTES;
		walk->window_start = walk->next - below;
		walk->window_end = end;
		size = below + sizeof(walk->frame);
		opaque(size);
		if (size > sizeof(walk->window) ||
		    !read_user(walk->window, size, walk->window_start))
			return false;
	}
	at = (walk->next - afresh(walk->window_start)) / 8;
	opaque(at);
	if (at > PHP_WINDOW_BYTES / 8)
		return false;
	walk->frame = *(struct php_frame *)(walk->window + at);
	return true;
}

GLOBAL php_read_frame(void)
{
	struct runtime_scratch *runtime = get_runtime_for(RUNTIME_PHP);
	struct scratch *scratch = get_scratch();
	const struct kept_frame *kept;
	struct php_walk *walk;

	if (!runtime || !scratch)
		return STEP_COLLECT;
	walk = php_walk_of(runtime);
	if (walk->next % 8 || !php_fetch_frame(walk))
		return php_stop(runtime, STOP_INTERPRETER);
	if (!walk->frame.function) {
		walk->generator = walk->next - php_layout_of(runtime)->at.generator_placeholder;
		if (walk->frame.object != walk->generator || walk->delegating)
			return php_after_frame(runtime);
		walk->after_delegators = walk->frame.previous;
		walk->delegating = true;
		return PHP_DELEGATOR;
	}
	if (walk->run_ends && !walk->delegating && !walk->in_resumer)
		add_interpreted(runtime, FILE_RUN_END, 0);
	walk->run_ends &= walk->delegating;
	walk->mark = hash_mix(walk->salt + walk->frame.function, walk->frame.op);
	kept = php_kept_frame(walk, &scratch->walk.regs);
	if (!kept || kept->mark != walk->mark)
		return PHP_ADD_FRAME;
	php_add_user_frame(runtime, kept->frame);
	return php_after_frame(runtime);
}

INLINE int php_step(__u32 number)
{
	switch (RUNTIME_STEP(RUNTIME_PHP, number)) {
	case PHP_FRAME:
		return php_read_frame();
	case PHP_ADD_FRAME:
		return php_add_frame();
	case PHP_SEND_FUNCTION:
		return php_send_function();
	case PHP_DELEGATOR:
		return php_gather_delegator();
	case RUNTIME_STEP(RUNTIME_PHP, RUNTIME_FRAME):
		return php_step_generated();
	case PHP_REGEX_CODE:
		return php_step_regex();
	case PHP_OPCACHE_CODE:
		return php_step_opcache();
	default:
		return php_begin();
	}
}
