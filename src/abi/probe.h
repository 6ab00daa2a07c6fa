/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the BPF program and userspace exchange about probes, beside abi.h. */
#pragma once

#include "abi/abi.h"

enum probe_source {
	PROBE_NONE,
	PROBE_TRACEPOINT,
	PROBE_SYSCALL,
	PROBE_KPROBE,
	PROBE_UPROBE,
	PROBE_USDT,
};

enum probe_weight {
	WEIGH_HITS,
	WEIGH_VALUE, /* an argument or a field */
	WEIGH_TIME,
	WEIGH_ALLOCATED,
	WEIGH_HELD,
};

/* Hits of one CPU that are all walked: so many at once, and then so many each second. */
#define HITS_AT_ONCE 200000
#define ALLOCATIONS_AT_ONCE 20000
#define HITS_PER_SECOND 10000

/*
 * A site is numbered by its system call, or by its attachment's cookie. A kernel frame with an
 * address below this is the name of that site.
 */
#define MAX_PROBE_SITES 1024
#define COOKIE_LEAD_SHIFT 32 /* above the site is the distance from the function's entry */

enum value_place {
	VALUE_CONSTANT,
	VALUE_IN_CONTEXT, /* among the registers, or in a tracepoint's record */
	VALUE_IN_MEMORY,  /* at that register's value plus @constant */
};

struct probe_site {
	__s64 constant;
	__u16 offset;
	__u8 place, size, is_signed;
	__u8 wanted;	/* a flag, for a system call */
	__u8 goroutine; /* a flag: the function's stack may move, and change threads */
	__u8 unused;
};

#define TRAILS_BYTES 32768 /* the most that a per-CPU value may have */
#define MAX_OPEN_CALLS 32768
#define MAX_BLOCKS 65536

struct block_key {
	__u64 address, process;
	/* When a mapping was made, or 0. Those that are gone stay until userspace removes them. */
	__u64 mapped;
};

/* One that was sampled and has not been freed, or a part of one that munmap() has left. */
struct block {
	struct sample_key key;
	__u64 size, events, since;
};

/* A target has started a process, has called execve(), or has unmapped or replaced some addresses.
 */
struct process_change {
	__u32 type; /* RECORD_CHANGE */
	__u32 pid;
	__u64 start, end, time; /* the addresses that have gone: none, all, or some */
};

#define ATTACH_MANY_UPROBES 48 /* BPF_TRACE_UPROBE_MULTI */

/*
 * Those that are attached: X(NAME, the program's name). In this order nothing is seen to begin
 * whose end would be missed, and at one instruction the later runs first. From REALLOC on they
 * allocate.
 */
#define PROBE_ENTRIES(X)                        \
	X(TRACEPOINT, tally_tracepoint)         \
	X(SYS_EXIT, tally_sys_exit)             \
	X(SYS_ENTER, tally_sys_enter)           \
	X(FORK, tally_fork)                     \
	X(EXEC, tally_execed)                   \
	X(FREE, tally_free)                     \
	X(MUNMAP, tally_munmap)                 \
	X(RETURNING, tally_returning)           \
	X(RETURNED, tally_returned)             \
	X(HIT, tally_hit)                       \
	X(CALL, tally_call)                     \
	X(REALLOC, tally_realloc)               \
	X(MREMAP, tally_mremap)                 \
	X(MALLOC, tally_malloc)                 \
	X(CALLOC, tally_calloc)                 \
	X(MEMALIGN, tally_memalign)             \
	X(POSIX_MEMALIGN, tally_posix_memalign) \
	X(NEW, tally_new)                       \
	X(MMAP, tally_mmap)

#define PROBE_ENTRY(NAME, name) ENTRY_##NAME,

enum probe_entry {
	PROBE_ENTRIES(PROBE_ENTRY) ENTRY_COUNT,
};
