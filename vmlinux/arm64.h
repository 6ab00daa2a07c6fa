/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The registers as arm64 saves them. ptrace exposes this layout, so it needs no relocation. */
#pragma once

#include "uapi.h"

struct pt_regs {
	__u64 regs[31], sp, ip, pstate;
};

struct bpf_perf_event_data {
	struct pt_regs regs;
	__u64 sample_period;
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

/* The kernel keeps more after them. */
struct pt_regs___whole {
	__s32 syscallno;
};

struct thread_struct {
	struct {
		unsigned long tp_value;
	} uw;
};

struct task_struct___arm64 {
	struct thread_struct thread;
	int *clear_child_tid;
};

#pragma clang attribute pop

#define PSTATE_LEVEL 0xf
#define PSTATE_KERNEL 0x5
#define PSTATE_32_BIT 0x10
#define NR_BPF 280
#define NR_FUTEX 98
#define SYSCALL_LENGTH 4
#define CALL_PUSHES 0
#define UPROBE_SLOT_SIZE 4
