/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The registers as x86-64 saves them. ptrace exposes this layout, so it needs no relocation. */
#pragma once

#include "uapi.h"

struct pt_regs {
	__u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
	__u64 orig_ax, ip, cs, flags, sp, ss;
};

struct bpf_perf_event_data {
	struct pt_regs regs;
	__u64 sample_period;
};

struct thread_struct {
	unsigned long fsbase;
} __attribute__((preserve_access_index));

struct task_struct___x86 {
	struct thread_struct thread;
} __attribute__((preserve_access_index));

#define USER32_CS 0x23
#define NR_BPF 321
#define NR_FUTEX 202
#define SYSCALL_LENGTH 2
#define CALL_PUSHES 8
#define UPROBE_SLOT_SIZE 128
