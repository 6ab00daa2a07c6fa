/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Finds the execution context of the sampled thread or its fiber. Ruby keeps it in a thread-local
 * variable that newer versions do not export. So the thread's TLS blocks are searched once for a
 * context whose machine stack is the sampled one, and the place then serves all threads and forks.
 */
#pragma once

#include "core/regs.h"
#include "runtimes/ruby_state.h"

#define RUBY_MODULES 128 /* words of the vector; glibc takes two for each block and musl one */
#define RUBY_BLOCK_WORDS 32
#define RUBY_POINTER_GUARD 48 /* in glibc's thread control block on x86-64 */
#define RUBY_PLACE_BITS 12
#define RUBY_NEAR_FRAMES 128
#define RUBY_MAX_VM_WORDS (1ULL << 32)

enum ruby_verdict {
	RUBY_NO_CONTEXT,
	RUBY_IDLE,	  /* it has no frames yet, or any more */
	RUBY_OTHER_STACK, /* as in the midst of a switch between fibers */
	RUBY_RUNNING,
};

/* The C library's dtv. Sets @pointer_guard too. On arm64 musl has it just before the thread
 * pointer. */
INLINE __u64 ruby_find_modules(struct ruby_walk *walk, struct task_struct *task)
{
#ifdef __TARGET_ARCH_arm64
	__u64 thread = BPF_CORE_READ((struct task_struct___arm64 *)task, thread.uw.tp_value);

	return ruby_follow(walk, thread) ?: ruby_follow(walk, thread - 8);
#else
	if (!ruby_read(walk, RUBY_POINTER_GUARD + 8,
		       BPF_CORE_READ((struct task_struct___x86 *)task, thread.fsbase)))
		return 0;
	walk->pointer_guard = ruby_word(walk, RUBY_POINTER_GUARD);
	return walk->words[1];
#endif
}

/*
 * On arm64 a new fiber's entry is returned to, so it has its own address for a return address. The
 * native walk has then recorded what lies before that function, at the very end of the stack.
 */
INLINE void ruby_end_at_fiber_entry(struct scratch *scratch, __u64 stack_start)
{
	if (HAS_LINK_REGISTER && scratch->stop == STOP_NO_RULE && !scratch->copied &&
	    stack_start - scratch->walk.regs.at[REG_SP] < 16 && scratch->walk.stack.depth > 2) {
		scratch->walk.stack.depth--;
		scratch->stop = STOP_COMPLETE;
	}
}

/* Gives an enum ruby_verdict, and sets @context. */
GLOBAL ruby_try_context(__u64 address)
{
	struct runtime_scratch *runtime = get_runtime_for(RUNTIME_RUBY);
	struct scratch *scratch = get_scratch();
	const struct ruby_layout *layout;
	struct ruby_context *context;
	struct ruby_walk *walk;

	if (!runtime || !scratch)
		return RUBY_NO_CONTEXT;
	layout = ruby_layout_of(runtime);
	walk = ruby_walk_of(runtime);
	context = &walk->context;
	if (!ruby_is_pointer(address) || !ruby_read(walk, layout->context_stack + 24, address))
		return RUBY_NO_CONTEXT;
	__builtin_memcpy(context, walk->words, sizeof(*context));
	if (!context->frame)
		return RUBY_IDLE;
	/* The outermost frame is a dummy. */
	walk->frames_end = context->stack + 8 * context->stack_words - layout->frame_size;
	if (context->stack_words > RUBY_MAX_VM_WORDS || context->frame < context->stack ||
	    context->frame > walk->frames_end ||
	    (walk->frames_end - context->frame) % layout->frame_size)
		return RUBY_NO_CONTEXT;
	if (context->frame == walk->frames_end)
		return RUBY_IDLE;
	if (ruby_word(walk, layout->context_stack) - scratch->regs.sp >
	    ruby_word(walk, layout->context_stack + 16))
		return RUBY_OTHER_STACK;
	ruby_end_at_fiber_entry(scratch, ruby_word(walk, layout->context_stack));
	return RUBY_RUNNING;
}

INLINE int ruby_begin_frames(struct runtime_scratch *runtime)
{
	struct ruby_walk *walk = ruby_walk_of(runtime);

	runtime->found.count = walk->first;
	walk->frame = walk->context.frame;
	walk->tag = walk->context.tag;
	walk->frames_left = MAX_INTERPRETED_FRAMES;
	walk->window_end = walk->last_key = walk->method = walk->outer_tag = 0;
	walk->values_end = 0;
	walk->unanchored = walk->ending = false;
	return RUBY_FRAME;
}

GLOBAL ruby_find_context(void)
{
	struct runtime_scratch *runtime = get_runtime_for(RUNTIME_RUBY);
	struct scratch *scratch = get_scratch();
	struct ruby_walk *walk;
	__u64 *known, place;
	int verdict;

	if (!runtime || !scratch)
		return STEP_COLLECT;
	walk = ruby_walk_of(runtime);
	walk->first = runtime->found.count;
	walk->spare_tags = 0;
	walk->repeated = walk->unread = false;
	walk->salt = hash_mix(process_id(scratch), runtime->epoch / EPOCH_INTERVAL);
	walk->modules = ruby_find_modules(walk, scratch->task);
	walk->module = 1;
	walk->place_key = hash_mix(runtime->seed, runtime->base) << RUBY_PLACE_BITS;
	known = seen_slot(walk->place_key >> 32);
	place = known ? *known ^ walk->place_key : ~0ULL;
	if (!walk->modules)
		return RUBY_GIVE_UP;
	if (place >> RUBY_PLACE_BITS)
		return RUBY_SEARCH;
	/* A thread that has not used a library's TLS may have no block for it. */
	if (!ruby_is_pointer(ruby_follow(walk, walk->modules + place / RUBY_BLOCK_WORDS * 8)) ||
	    !ruby_follow(walk, walk->word + place % RUBY_BLOCK_WORDS * 8))
		verdict = walk->unread ? RUBY_NO_CONTEXT : RUBY_IDLE;
	else
		verdict = ruby_try_context(walk->word);
	if (verdict == RUBY_RUNNING)
		return ruby_begin_frames(runtime);
	if (verdict != RUBY_IDLE)
		runtime->found.stop = STOP_INTERPRETER;
	return STEP_COLLECT;
}

/* Tries one block. */
GLOBAL ruby_search(void)
{
	struct runtime_scratch *runtime = get_runtime_for(RUNTIME_RUBY);
	struct ruby_walk *walk;
	__u64 *known;

	if (!runtime)
		return STEP_COLLECT;
	walk = ruby_walk_of(runtime);
	if (ruby_is_pointer(ruby_follow(walk, walk->modules + 8 * walk->module)) &&
	    read_user(walk->window, 8ULL * RUBY_BLOCK_WORDS, walk->word)) {
		for (__u64 i = 0; i < RUBY_BLOCK_WORDS; i++) {
			if (ruby_try_context(walk->window[i]) != RUBY_RUNNING)
				continue;
			known = seen_slot(walk->place_key >> 32);
			if (known)
				*known = walk->place_key | (walk->module * RUBY_BLOCK_WORDS + i);
			return ruby_begin_frames(runtime);
		}
	}
	return ++walk->module < RUBY_MODULES ? RUBY_SEARCH : RUBY_GIVE_UP;
}

/* A thread without a context may well run no Ruby code. If it does, its stack lacks that. */
GLOBAL ruby_give_up(void)
{
	struct runtime_scratch *runtime = get_runtime_for(RUNTIME_RUBY);
	struct scratch *scratch = get_scratch();
	const struct file_range *exec;
	__u64 marker;

	if (!runtime || !scratch)
		return STEP_COLLECT;
	exec = &ruby_layout_of(runtime)->exec_offsets;
	marker = runtime->found.count - 1ULL;
	opaque(marker);
	for (__u32 i = 0; i < RUBY_NEAR_FRAMES && i < afresh(scratch->walk.stack.depth); i++) {
		const struct frame *frame = &scratch->walk.stack.frames[i];

		if (frame->offset - exec->start < exec->end - exec->start &&
		    frame->file == runtime->found.frames[marker % MAX_INTERPRETED_FRAMES].offset) {
			runtime->found.stop = STOP_INTERPRETER;
			break;
		}
	}
	return STEP_COLLECT;
}
