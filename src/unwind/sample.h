/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What samples are counted by. */
#pragma once

#include "unwind/walk.h"

#define NAME_SIZE 16

/* PIDs are as the profiler's own namespace numbers them. */
struct task_key {
	__u64 cgroup;
	__u32 pid, tid;
	char process[NAME_SIZE], thread[NAME_SIZE];
};

/* A key's @jit is a process above a slot of time, which is 2^28 ns of the monotonic clock. */
#define JIT_SLOT_SHIFT 28
#define JIT_SLOT_BITS 24
#define JIT_SLOT_MASK ((1ULL << JIT_SLOT_BITS) - 1)

struct sample_key {
	__u64 stack; /* struct stack's id, or 0 if there is at most a leaf */
	struct frame leaf;
	struct task_key task;
	__u64 jit; /* 0 unless the stack has generated code in it */
	__u32 stop;
	__u32 waiting; /* a flag: the thread is off the CPU */
};

_Static_assert(sizeof(struct sample_key) == 88, "padding would be hashed");
