/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* HotSpot's registers on x86-64, and what its machine code says of a frame. */
#pragma once

#include "runtime/hotspot/state.h"

#define REG_BYTECODE 13

/* Instructions, or their first bytes, as little-endian numbers. */
#define X86_ADD_SP_8 0xc48348 /* by the size of the operand */
#define X86_ADD_SP_32 0xc48148
#define X86_SUB_SP_8 0xec8348
#define X86_SUB_SP_32 0xec8148
#define X86_EITHER_SIZE 0xfffdff /* masks */
#define X86_ADD_OR_SUB 0xd7fdff
#define X86_ALL_THREE 0xffffff
#define X86_STACK_BANG 0x248489
#define X86_SP_TO_R13 0xec8b4c
#define X86_LEA_TO_R13 0x6c8d4c
#define X86_R13_TO_SP 0xe58b49
#define X86_JUMP_CX 0xe1ff
#define X86_SAVE_FP_8 0x246c8948
#define X86_SAVE_FP_32 0x24ac8948
#define X86_COMPARE_STRINGS 0x613a0f /* pcmpestri */
#define X86_COMPARE_STRINGS_AVX 0x6179e3
#define X86_LOAD_R10 0xba49
#define X86_CALL_R10 0xd2ff41
#define X86_WIDE 0x48
#define X86_PUSH_FP 0x55
#define X86_POP_FP 0x5d
#define X86_POP_MEMORY 0x8f
#define X86_RETURN 0xc3
#define X86_CALL 0xe8
#define X86_JUMP 0xe9

#define MAX_POLL_STEPS 4
#define MAX_PUSH_STEPS 5
#define MAX_HIDDEN 64
#define MAX_SMALL_STUB 8192

/* In words below an interpreted frame's pointer. */
STEP __u32 bytecode_slot(struct jvm jvm)
{
	return jvm.layout->major > 8 ? 8 : 7;
}

STEP __u32 first_three(__u64 bytes)
{
	return bytes & 0xffffff;
}

STEP __u64 code_at(struct jvm jvm, __u64 offset)
{
	typedef __u64 unaligned __attribute__((aligned(1), may_alias));

	opaque(offset);
	return *(const unaligned *)(jvm.state->code + offset % CODE_WINDOW);
}

/* The first offset from @from on whose three bytes, under @mask, are @wanted; or CODE_WINDOW. */
STEP __u32 seek_in_window(struct jvm jvm, __u64 from, __u32 wanted, __u32 mask)
{
	const __u64 ones = 0x0101010101010101ULL;

	for (__u64 at = 0; at < CODE_WINDOW - 16; at += 8) {
		__u64 differ = 0, zeroes;

		for (int i = 0; i < 3; i++)
			differ |= (code_at(jvm, from + at + i) ^ ones * (__u8)(wanted >> 8 * i)) &
				  ones * (__u8)(mask >> 8 * i);
		zeroes = (differ - ones) & ~differ & ones << 7;
		if (zeroes)
			return from + at + ((((zeroes & -zeroes) - 1) & ones) * ones >> 56) - 1;
	}
	return CODE_WINDOW;
}

/* The same. In the BPF program it is a call, so that the verifier sees its loop only once. */
#ifdef __bpf__
int java_seek(__u64 from, __u32 wanted, __u32 mask);
#define seek(jvm, ...) ((void)(jvm), (__u32)java_seek(__VA_ARGS__))
#else
#define seek seek_in_window
#endif

/* Where the call before @address goes, or 0 if there is none. */
STEP __u64 call_target(struct jvm jvm, __u64 address)
{
	__u64 last = walk_memory_word(jvm.walk, address - 8);

	if (last >> 40 == X86_CALL_R10 &&
	    (__u16)walk_memory_word(jvm.walk, address - 13) == X86_LOAD_R10)
		return walk_memory_word(jvm.walk, address - 11);
	if ((__u8)(last >> 24) == X86_CALL)
		return address + (__s32)(last >> 32);
	/* ff /2: of a register, or of memory with a displacement of none, one or four bytes. */
	return (last >> 48 & 0x38ff) == 0x10ff || (last >> 40 & 0xf8ff) == 0x50ff ||
			       (last >> 16 & 0x38ff) == 0x10ff ?
		       ANY_TARGET :
		       0;
}

/* What the @done bytes in the window, which begin a method, have built. */
STEP void follow_prologue(struct jvm jvm, __u64 done)
{
	/* Checks of several kinds may come first, so this seeks and does not decode. */
	__u32 sub = seek(jvm, 0, X86_SUB_SP_32, X86_EITHER_SIZE), next = code_at(jvm, done);
	__u32 bang = seek(jvm, 0, X86_STACK_BANG, X86_ALL_THREE);
	struct partial_frame *frame = &jvm.state->frame;
	/* The frame pointer may be set between the push and the subtraction. */
	__u32 push = sub - 1 -
		     3 * (sub >= 4 && (__u8)code_at(jvm, sub - 4) == X86_PUSH_FP &&
			  (__u8)code_at(jvm, sub - 3) == X86_WIDE);

	/* The smallest frames need no subtraction. */
	if (jvm.state->blob.frame_bytes == 16 && bang < sub)
		push = bang + 7;
	if (sub < done)
		*frame = (struct partial_frame){ jvm.state->blob.frame_bytes, true,
						 8 * (next != X86_SAVE_FP_8 &&
						      next != X86_SAVE_FP_32) };
	else if (push < done && (__u8)code_at(jvm, push) == X86_PUSH_FP)
		*frame = (struct partial_frame){ 16, true, 8 };
	else
		*frame = (struct partial_frame){ 8, true, 0 };
}

/* The length of an instruction that polls for a safepoint or an exception before a return, or 0. */
STEP __u32 poll_length(__u64 bytes)
{
	switch ((__u16)bytes) {
	case 0x3b49: /* cmp disp(%r15), %rsp */
	case 0x8b4d: /* mov disp(%r15), %r10 */
		return bytes >> 22 & 2 ? 7 : 4;
	case 0x8541: /* test %eax, (%r10) */
		return 3;
	case 0x8349: /* cmpq $0, 8(%r15) */
		return 5;
	case 0x8149:
		return 8;
	case X86_LOAD_R10:
		return 10;
	case 0x0585: /* test %eax, disp(%rip) */
	case 0x870f: /* ja */
	case 0x850f: /* jne */
		return 6;
	default:
		return 0;
	}
}

/* Whether the window begins in an epilogue, after the frame has begun to go. */
STEP bool follow_epilogue(struct jvm jvm)
{
	volatile __u32 *at = &jvm.state->decoded;
	__u64 bytes = code_at(jvm, 0);
	bool has_fp = (__u8)bytes == X86_POP_FP;

	jvm.state->frame = (struct partial_frame){ has_fp ? 16 : 8, true, 8 * has_fp };
	if (has_fp)
		return true;
	if ((__u8)bytes == X86_JUMP) {
		/* To the handler of an exception, after add and pop. */
		bytes = walk_memory_word(jvm.walk, jvm.walk->regs.pc - 8);
		return bytes >> 56 == X86_POP_FP && (first_three(bytes >> 24) == X86_ADD_SP_8 ||
						     first_three(bytes) == X86_ADD_SP_32);
	}
	*at = 0;
	for (int i = 0; i < MAX_POLL_STEPS && (__u8)bytes != X86_RETURN; i++) {
		*at += poll_length(bytes);
		bytes = code_at(jvm, *at);
	}
	return (__u8)bytes == X86_RETURN;
}

/* Whether the window begins after a call that had to align the stack. */
STEP bool was_aligned(struct jvm jvm)
{
	/* add $8, %rsp and a jump, short or near */
	return (code_at(jvm, 0) & 0xfdffffffffULL) == (0xe908000000ULL | X86_ADD_SP_8);
}

/* C1 passes arguments to some stubs by push and pop, and both compilers copy words that way. */
STEP __s32 popped_bytes(struct jvm jvm)
{
	volatile __u32 *sum = &jvm.state->frame.bytes, *at = &jvm.state->decoded;

	*sum = *at = 0;
	for (int i = 0; i < MAX_PUSH_STEPS; i++) {
		__u64 bytes = code_at(jvm, *at), prefix = (__u8)bytes == 0x41;
		__u8 first = bytes >> 8 * prefix;

		if (first == X86_POP_MEMORY && !i)
			return 8;
		if (first != X86_CALL && (first >> 4 != 5 || (__u8)bytes == X86_POP_FP))
			break;
		*sum += first == X86_CALL ? 0 : 2 * (first & 8) - 8;
		*at += first == X86_CALL ? 5 : 1 + prefix;
	}
	return (__s32)*sum;
}

/*
 * The slow paths of a collector's barriers save registers below the frame. This gives how many
 * bytes the code in the window goes on to take off the stack again.
 */
STEP __u32 pushed_bytes(struct jvm jvm)
{
	__u32 aligned = was_aligned(jvm) ? 8 : 0;
	__s32 popped = popped_bytes(jvm);
	__u64 bytes;

	if (popped > 0)
		return popped;
	bytes = seek(jvm, aligned, X86_ADD_SP_32, X86_ADD_OR_SUB);
	bytes = bytes < CODE_WINDOW ? code_at(jvm, bytes) : 0;
	if (first_three(bytes) == X86_ADD_SP_8 && (__u8)(bytes >> 32) != X86_POP_FP)
		return aligned + (__u8)(bytes >> 24);
	if (first_three(bytes) == X86_ADD_SP_32 && bytes >> 56 != X86_POP_FP)
		return aligned + (__u32)(bytes >> 24);
	return aligned;
}

/* String.indexOf() pushes the old stack pointer, with up to two short strings and three words. */
STEP __u32 hidden_bytes(struct jvm jvm)
{
	__u64 sp = jvm.walk->regs.at[REG_SP], bytes = 0;

	for (__u64 slot = 8; slot <= 32 && !bytes; slot += 8) {
		bytes = stack_word(jvm, sp + slot - 8) - sp;
		bytes = bytes >= slot && bytes <= MAX_HIDDEN && (sp + bytes) % 16 == 0 ? bytes : 0;
	}
	if (!bytes || sp % 16)
		return bytes;
	/* That word may be an old one. */
	read_code(jvm, jvm.walk->regs.pc - CODE_WINDOW / 4);
	return seek(jvm, 0, X86_COMPARE_STRINGS, X86_ALL_THREE) < CODE_WINDOW ||
			       seek(jvm, 0, X86_COMPARE_STRINGS_AVX, X86_ALL_THREE) < CODE_WINDOW ?
		       bytes :
		       0;
}

/* What the adapter in the window does next with r13, in which it keeps the stack pointer; or 0. */
STEP __u32 next_use_of_r13(struct jvm jvm)
{
	__u32 end = seek(jvm, 0, X86_JUMP_CX, 0xffff);
	__u32 set = seek(jvm, 0, X86_SP_TO_R13, X86_ALL_THREE);
	__u32 loaded = seek(jvm, 0, X86_LEA_TO_R13, X86_ALL_THREE);
	__u32 taken = seek(jvm, 0, X86_R13_TO_SP, X86_ALL_THREE);

	if (taken < set && taken < end)
		return X86_R13_TO_SP;
	return set < end || loaded < end ? X86_SP_TO_R13 : 0;
}

/* In the interpreter's entries and exits, and in the adapters, which have no frame. */
STEP __u64 loose_return(struct jvm jvm, __u64 *sender_sp)
{
	__u64 sp = jvm.walk->regs.at[REG_SP], top = stack_word(jvm, sp);
	__u64 entering = reg_value(jvm, REG_BYTECODE), leaving = reg_value(jvm, REG_BX);
	bool interpreter = in_interpreter(jvm, jvm.walk->regs.pc);
	__u32 use = 0;

	if (interpreter && entering - sp >= MAX_JAVA_FRAME) {
		*sender_sp = leaving - sp < MAX_JAVA_FRAME ? leaving : 0;
		return in_code_cache(jvm, entering) ? entering : top;
	}
	if (!interpreter) {
		read_code(jvm, jvm.walk->regs.pc);
		use = next_use_of_r13(jvm);
	}
	if (use == X86_R13_TO_SP) {
		*sender_sp = entering + 8;
		return stack_word(jvm, entering);
	}
	if (use)
		entering = sp + 8ULL * in_code_cache(jvm, top);
	*sender_sp = entering;
	return in_code_cache(jvm, top) ? top : reg_value(jvm, REG_AX);
}

/*
 * Takes the word at @slot for the stub's return address, if its call is of this very blob, or is
 * Java's of a native function, which may have jumped here.
 */
STEP bool returns_by(struct jvm jvm, __u64 slot, __u8 fp_saved)
{
	__u64 word = stack_word(jvm, slot), target = call_target(jvm, word);

	jvm.state->frame =
		(struct partial_frame){ slot + 8 - jvm.walk->regs.at[REG_SP], true, fp_saved };
	return in_blob(jvm, target) ||
	       (in_code_cache(jvm, word) && target > ANY_TARGET && !in_code_cache(jvm, target));
}

/* Finds the frame of a stub that has none of a fixed size, or may not have built that yet. */
STEP bool find_stub_frame(struct jvm jvm)
{
	__u64 sp = jvm.walk->regs.at[REG_SP], fp = reg_value(jvm, REG_FP), top;
	struct java_walk *state = jvm.state;

	/* An nmethod's entry barrier pushes a word before it sets the frame pointer. */
	if (fp - sp < MAX_STUB_FRAME &&
	    (returns_by(jvm, fp + 8, 8) || returns_by(jvm, fp + 16, 16)))
		return true;
	if (!jvm.walk->interrupted) {
		/* One that unwinds for an exception has no frame, and was not called. */
		read_code(jvm, jvm.walk->regs.pc);
		state->frame = (struct partial_frame){ was_aligned(jvm) ? 16 : 8, true, 0 };
		return in_code_cache(jvm, stack_word(jvm, sp + state->frame.bytes - 8));
	}
	top = (__u8)walk_memory_word(jvm.walk, jvm.walk->regs.pc);
	if ((top == X86_PUSH_FP || top == X86_RETURN) && returns_by(jvm, sp, 0))
		return true;
	/* The small ones are also called through a register, and from native code. */
	top = stack_word(jvm, sp);
	state->frame = (struct partial_frame){ 8, true, 0 };
	return !state->blob.frame_bytes && call_target(jvm, top) == ANY_TARGET &&
	       (in_interpreter(jvm, top) || state->blob.end - state->blob.start < MAX_SMALL_STUB);
}
