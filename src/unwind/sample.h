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

struct sample_key {
	__u64 stack; /* struct stack's id, or 0 if there is at most a leaf */
	struct frame leaf;
	struct task_key task;
	__u64 stop;
};

_Static_assert(sizeof(struct sample_key) == 80, "padding would be hashed");
