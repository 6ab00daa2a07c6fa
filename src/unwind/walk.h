/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The state of a stack walk, and its result. */
#pragma once

#include "unwind/rule.h"

#define MAX_USER_FRAMES 1024
#define MAX_KERNEL_FRAMES 127
#define MAX_FRAMES (MAX_USER_FRAMES + MAX_KERNEL_FRAMES)
#define MAX_INTERPRETED_FRAMES 1024
#define MAX_GUESSED_FRAME (1U << 20)
#define ALL_REGS (~0U >> (32 - REG_COUNT))
#define TRACKED_REGS (1U << REG_SP | 1U << REG_FP | 1U << REG_THIRD)

/* Why a walk ended. */
enum stop {
	WALK_ON,
	STOP_COMPLETE,
	STOP_DEPTH,
	STOP_NO_TABLE,
	STOP_NO_RULE,
	STOP_UNSUPPORTED,
	STOP_UNREADABLE,
	STOP_BAD_FRAME,
	STOP_MAPPING_RACE,
	STOP_32_BIT,
	STOP_KERNEL_STACK,
	STOP_INTERPRETER,
	STOP_NOT_WALKED,
	STOP_COUNT,
};

/* File ids that are not files. Real ones have the top bit set. */
enum {
	FILE_NONE, /* the leaf of a stack with no frames */
	FILE_UNKNOWN,
	FILE_KERNEL, /* the offset is an address */
	FILE_JIT,    /* so is this one */
	FILE_VDSO,
	FILE_VDSO_32,
	FILE_RUN_END, /* of interpreted frames; the offset is their anchor, or its frame's number */
};

#define FILE_REAL (1ULL << 63)
/* Without FILE_REAL: the id is an interpreted function's, and the offset is in its bytecode. */
#define FILE_INTERPRETED (1ULL << 62)
/* The only bits of an id that depend on the file's ctime, which unlinking changes. */
#define FILE_CHANGE_BITS 0xffffffULL

/* The offset of a caller lies within its call instruction. */
struct frame {
	__u64 file, offset;
};

/* Leaf first, and so the kernel's frames before the user's. Interpreted frames follow them all. */
struct stack {
	__u32 record_type; /* lets the ring take this as it stands */
	__u32 depth;
	__u64 id; /* a hash of all frames but the leaf */
	struct frame frames[MAX_FRAMES];
};

/* An interpreter's frames, leaf first, before they are added to a stack. */
struct interpreted {
	__u32 record_type, cpu;
	__u64 file; /* the interpreter's binary */
	__u32 count, stop;
	struct frame frames[MAX_INTERPRETED_FRAMES];
};

/* How far interpreted.h has come in doing that. */
struct placing {
	__u32 natives, bounded; /* the outermost frame has no caller to bound it */
	__u32 native, next;
};

struct mapping {
	__u64 start, end;
	__u64 bias; /* address minus file offset */
	__u64 file;
	struct unwind_table table;
};

struct walk_regs {
	__u64 at[REG_COUNT];
	__u64 pc;
};

struct walk {
	struct walk_regs regs;
	__u32 known;	 /* a bit for each register that has a value */
	__u32 in_memory; /* and for each whose value is still at the address in @regs */
	__u32 steps;
	bool interrupted; /* pc is where the thread was, not a return address */
	bool guessed;	  /* no declared rule led to pc */
	bool sp_too_low;  /* a frame pointer led to pc, and gave only a bound for the stack pointer
			   */
	struct mapping mapping;
	struct stack stack;
	__u32 frame_sp[MAX_FRAMES]; /* the low half of each user frame's stack pointer */
};

static inline bool file_is_interpreted(__u64 file)
{
	return (file & (FILE_REAL | FILE_INTERPRETED)) == FILE_INTERPRETED;
}

/* Both may be counters: small changes to the two do not cancel. */
static inline __attribute__((always_inline)) __u64 hash_mix(__u64 hash, __u64 value)
{
	hash = (hash * 0xd6e8feb86659fd93ULL + value) * 0x9e3779b97f4a7c15ULL;
	hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93ULL;
	return hash ^ hash >> 29;
}
