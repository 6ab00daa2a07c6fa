/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The walk of an Erlang process's stack, compiled both for BPF and for deferred walks. The JIT's
 * code runs with rsp on that stack, and moves to the thread's own for each call of C. Frames have
 * no sizes or links, but every other word there is a tagged term, so the return addresses are
 * found as the collector finds them. The thread's own frames beneath are not walked: the JIT's loop
 * never returns, and keeps nothing of its caller.
 */
#pragma once

#include "runtime/beam/layout.h"
#include "unwind/generated.h"

#define BEAM_PAGE 4096
#define BEAM_CODE_BYTES 256	   /* that are searched for an instruction */
#define BEAM_STUBS_REACH (1 << 18) /* on each side of the known address among them */
#define BEAM_RUNTIME_STACK 256	   /* the thread's own stack goes on within so much below rbx */
#define BEAM_BYTES_PER_STEP 16
#define BEAM_WORDS_PER_STEP 16
#define BEAM_MAX_STACK (1 << 18)
#define BEAM_MAX_FRAME 8448 /* 1,024 slots, and what a stub pushes */
#define BEAM_EPILOGUE_BYTES 32
#define BEAM_SEARCH_STEPS 22 /* for BEAM_MAX_MODULES */
#define BEAM_HINTS 512
#define BEAM_HINT_BYTES 16384
#define BEAM_TAG_MASK 3

/* The first three bytes of instructions, as a little-endian number. */
enum {
	BEAM_RSP_FROM_RBP = 0xec8948,
	BEAM_RSP_FROM_PROCESS = 0x658b49, /* r13, with a displacement of a byte */
	BEAM_SUB_RSP = 0xec8348,
	BEAM_SUB_RSP_WIDE = 0xec8148,
	BEAM_ADD_RSP = 0xc48348,
	BEAM_ADD_RSP_WIDE = 0xc48148,
	BEAM_LEAVE = 0xc9, /* it has only one, and frees a frame that has a frame pointer */
};

enum beam_step {
	BEAM_BEGIN,
	BEAM_END,
	BEAM_LOOK_UP,
	BEAM_FIND_STACK,
	BEAM_FIND_PROCESS, /* only the kernel's walker can take it */
	BEAM_SKIP_NEW_SLOTS,
	BEAM_FIND_ALLOCATION,
	BEAM_SKIP_FRAME,
	BEAM_SCAN,
};

struct beam_walk {
	struct beam_ranges ranges;
	struct beam_range module, tried; /* the last that was found, and the search's */
	__u64 address;			 /* in code: it is looked up, or was found last */
	__u64 previous;			 /* the last return address */
	__u64 registers, word;
	__u64 at, limit;	 /* on the process's stack; @at is 0 until that is found */
	__u32 low, middle, high; /* the search's */
	__u32 check, stop;
	__u32 stack_top; /* its offset in the process */
	__u32 scheduler;
	__u64 code_end; /* the address after what @code holds, when that is searched backwards */
	__u32 code_size, back, frame_size;
	bool in_stub;		 /* the innermost function is yet to be found */
	__u16 hints[BEAM_HINTS]; /* numbers of modules; they may be any other walk's */
	__u8 code[BEAM_CODE_BYTES + 8];
};

struct beam {
	struct walk *walk;
	const struct beam_layout *layout;
	struct beam_walk *state;
};

STEP enum beam_step beam_stop(struct beam beam, enum stop stop)
{
	beam.state->stop = stop;
	return BEAM_END;
}

STEP enum beam_step beam_finish(struct beam beam)
{
	walk_push_generated(beam.walk, generated_frame(beam.layout->loop.start, 0, 0));
	return beam_stop(beam, STOP_COMPLETE);
}

/* 0 if it cannot be read. */
STEP __u64 beam_follow(struct beam beam, __u64 address)
{
	return walk_read_memory(beam.walk, &beam.state->word, 8, address) ? beam.state->word : 0;
}

STEP bool beam_is_stub(struct beam beam, __u64 address)
{
	return address - beam.layout->stubs + BEAM_STUBS_REACH < 2 * BEAM_STUBS_REACH;
}

STEP enum beam_step beam_enter_stack(struct beam beam, __u64 top)
{
	beam.state->at = top;
	beam.state->limit = top + BEAM_MAX_STACK;
	if (!top)
		return beam_stop(beam, STOP_INTERPRETER);
	return beam.state->in_stub ? BEAM_SCAN : BEAM_SKIP_NEW_SLOTS;
}

STEP enum beam_step beam_begin(struct beam beam)
{
	const struct beam_layout *layout = beam.layout;
	struct beam_walk *state = beam.state;
	__u32 index;

	state->address = walk_address(beam.walk);
	if (state->address >= layout->loop.start && state->address < layout->loop.end)
		return beam_finish(beam);
	index = beam_follow(beam, layout->code_index);
	if (index >= BEAM_CODE_INDEXES ||
	    !walk_read_memory(beam.walk, &state->ranges, sizeof(state->ranges),
			      layout->ranges + index * sizeof(state->ranges)) ||
	    state->ranges.count > BEAM_MAX_MODULES)
		return beam_stop(beam, STOP_INTERPRETER);
	state->module.start = state->module.end = state->at = state->previous = 0;
	state->in_stub = true;
	return BEAM_LOOK_UP;
}

STEP __u16 *beam_hint(struct beam_walk *state)
{
	__u64 slot = state->address / BEAM_HINT_BYTES;

	opaque(slot);
	return &state->hints[slot % BEAM_HINTS];
}

/* The search begins where it last ended for an address nearby. */
STEP bool beam_find_module(struct beam beam)
{
	struct beam_walk *state = beam.state;
	__u16 hint = *beam_hint(state);

	state->low = 0;
	state->high = state->ranges.count;
	state->middle = hint < state->high ? hint : state->high / 2;
	for (int i = 0; i < BEAM_SEARCH_STEPS && state->low < state->high; i++) {
		if (!walk_read_memory(beam.walk, &state->tried, sizeof(state->tried),
				      state->ranges.modules + state->middle * sizeof(state->tried)))
			return false;
		if (state->address < state->tried.start)
			state->high = state->middle;
		else if (state->address >= state->tried.end)
			state->low = state->middle + 1;
		else
			return true;
		state->middle = (state->low + state->high) / 2;
	}
	return false;
}

STEP bool beam_stays_in_module(const struct beam_walk *state)
{
	return state->address - state->module.start < state->module.end - state->module.start;
}

/* Of the last module. False if the stack is too deep. */
STEP bool beam_record(struct beam beam)
{
	struct beam_walk *state = beam.state;

	walk_push_generated(beam.walk, generated_frame(state->address, state->check, 0));
	state->previous = state->at ? state->address + 1 : 0;
	return beam.walk->stack.depth < MAX_USER_FRAMES;
}

/*
 * Records @address if it is in a module. Frames are not kept between samples: nothing in the VM
 * tells that one module has taken another's place.
 */
STEP enum beam_step beam_look_up(struct beam beam)
{
	struct beam_walk *state = beam.state;

	if (!beam_stays_in_module(state)) {
		__u64 digest;

		if (!beam_find_module(beam)) {
			if (state->at)
				return BEAM_SCAN;
			return beam_is_stub(beam, state->address) ? BEAM_FIND_STACK :
								    beam_stop(beam, WALK_GENERATED);
		}
		state->module = state->tried;
		*beam_hint(state) = state->middle;
		digest = beam_follow(beam, state->module.start + beam.layout->functions -
						   BEAM_DIGEST_BEFORE);
		state->check = beam_check(state->module, beam_follow(beam, digest));
	}
	if (!beam_record(beam))
		return beam_stop(beam, STOP_DEPTH);
	if (!state->in_stub)
		return BEAM_SCAN;
	state->in_stub = false;
	return state->at ? BEAM_SKIP_NEW_SLOTS : BEAM_FIND_STACK;
}

/* The page beside the one that runs may never have been touched. */
STEP __u64 beam_read_code(struct beam beam, __u64 address, bool before)
{
	__u64 size = before ? (address - 1) % BEAM_PAGE + 1 : BEAM_PAGE - address % BEAM_PAGE;

	if (walk_read_memory(beam.walk, beam.state->code, BEAM_CODE_BYTES,
			     address - (before ? BEAM_CODE_BYTES : 0)))
		return BEAM_CODE_BYTES;
	opaque(size);
	return size < BEAM_CODE_BYTES && walk_read_memory(beam.walk, beam.state->code, size,
							  address - (before ? size : 0)) ?
		       size :
		       0;
}

STEP __u32 beam_opcode(const __u8 *code)
{
	return code[0] | code[1] << 8 | code[2] << 16;
}

/*
 * While C runs, the process's stack pointer is in rbp or in the process, and the other is stale.
 * The instruction that will fetch it back says which.
 */
STEP enum beam_step beam_find_stack(struct beam beam)
{
	struct beam_walk *state = beam.state;
	__u64 sp = beam.walk->regs.at[REG_SP], size;

	if (get_reg(beam.walk, REG_THIRD, &state->registers))
		return beam_stop(beam, STOP_UNSUPPORTED);
	if (state->registers - sp > BEAM_RUNTIME_STACK)
		return beam_enter_stack(beam, beam.walk->interrupted ? sp : 0);
	size = beam_read_code(beam, beam.walk->regs.pc, false);
	for (__u32 i = 0; i < BEAM_CODE_BYTES && i + 4 <= size; i++) {
		__u32 opcode = beam_opcode(state->code + i);

		if (opcode == BEAM_RSP_FROM_RBP)
			return beam_enter_stack(
				beam, get_reg(beam.walk, REG_FP, &state->word) ? 0 : state->word);
		if (opcode == BEAM_RSP_FROM_PROCESS) {
			state->stack_top = state->code[i + 3];
			state->scheduler = 0;
			return BEAM_FIND_PROCESS;
		}
	}
	return beam_stop(beam, STOP_NO_RULE);
}

STEP bool beam_is_frame_end(struct beam beam, __u64 address)
{
	__u64 *word = &beam.state->word;

	if (beam.layout->frame_pointers)
		return !get_reg(beam.walk, REG_FP, word) && *word == address;
	return walk_read(beam.walk, address, word) && !(*word & BEAM_TAG_MASK);
}

/*
 * Until the innermost function has filled its new frame, that has the return addresses of earlier
 * calls. The instruction that allocates a frame is aligned, and is followed by one that frees it,
 * so the last of the two before @address gives the size. Before a function lies its arity, whose
 * seven zeroes end the search.
 */
STEP enum beam_step beam_skip_new_slots(struct beam beam)
{
	struct beam_walk *state = beam.state;

	state->code_end = state->address + (state->previous || !beam.walk->interrupted);
	state->code_size = beam_read_code(beam, state->code_end, true);
	state->back = 0;
	return BEAM_FIND_ALLOCATION;
}

STEP enum beam_step beam_find_allocation(struct beam beam)
{
	struct beam_walk *state = beam.state;

	for (int i = 0; i < BEAM_BYTES_PER_STEP; i++) {
		__u64 back = ++state->back, at = state->code_size - back;
		const __u8 *code;
		__u32 opcode;

		opaque(at);
		if (at >= BEAM_CODE_BYTES)
			return BEAM_SCAN;
		code = state->code + at;
		opcode = beam_opcode(code);
		if (*code == BEAM_LEAVE && back <= BEAM_EPILOGUE_BYTES &&
		    beam.layout->frame_pointers)
			return BEAM_SCAN;
		if (back < 4)
			continue;
		if (opcode == BEAM_ADD_RSP || opcode == BEAM_ADD_RSP_WIDE ||
		    (back >= 8 && !(opcode | beam_opcode(code + 3) | code[6])))
			return BEAM_SCAN;
		if (opcode == BEAM_SUB_RSP || opcode == BEAM_SUB_RSP_WIDE) {
			state->frame_size =
				opcode == BEAM_SUB_RSP ? code[3] : code[3] | code[4] << 8;
			return BEAM_SKIP_FRAME;
		}
	}
	return BEAM_FIND_ALLOCATION;
}

/* Unless the bytes only looked like an allocation, or it was that of another branch. */
STEP enum beam_step beam_skip_frame(struct beam beam)
{
	struct beam_walk *state = beam.state;

	if ((state->code_end - state->back) % 4 == 0 &&
	    beam_is_frame_end(beam, state->at + state->frame_size))
		state->at += state->frame_size;
	return BEAM_SCAN;
}

/* A call of a stub need not be aligned. Recursion is one frame, as in Erlang's own backtraces. */
STEP enum beam_step beam_scan(struct beam beam)
{
	struct beam_walk *state = beam.state;

	if (state->at >= state->limit)
		return beam_stop(beam, STOP_DEPTH);
	for (int i = 0; i < BEAM_WORDS_PER_STEP; i++) {
		if (!walk_read(beam.walk, state->at, &state->word))
			return beam_stop(beam, STOP_UNREADABLE);
		state->at += 8;
		if (state->word == beam.layout->normal_exit)
			return beam_finish(beam);
		if ((state->word & BEAM_TAG_MASK && !state->in_stub) ||
		    state->word == state->previous || state->word < BEAM_PAGE)
			continue;
		if (beam.layout->frame_pointers && state->word - state->at < BEAM_MAX_FRAME)
			continue;
		state->address = state->word - 1;
		if (state->in_stub || !beam_stays_in_module(state))
			return BEAM_LOOK_UP;
		if (!beam_record(beam))
			return beam_stop(beam, STOP_DEPTH);
	}
	return BEAM_SCAN;
}

#define BEAM_STEPS(ROW)                            \
	ROW(BEAM_BEGIN, begin)                     \
	ROW(BEAM_LOOK_UP, look_up)                 \
	ROW(BEAM_FIND_STACK, find_stack)           \
	ROW(BEAM_SKIP_NEW_SLOTS, skip_new_slots)   \
	ROW(BEAM_FIND_ALLOCATION, find_allocation) \
	ROW(BEAM_SKIP_FRAME, skip_frame)           \
	ROW(BEAM_SCAN, scan)
