/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the BPF program and userspace exchange. No struct here has implicit padding. */
#pragma once

#include "runtime/layout.h"
#include "unwind/sample.h"

#define MAX_FILES 16384
#define MAX_RUNTIMES 512
#define MAX_TARGET_CGROUPS 32
#define PAGE_COPIES 256	  /* of one sleeping thread's memory */
#define WALKS_PER_CPU 256 /* of waits, in each of the kernel side's windows, at the full rate */

/* The table pool grows by chunks of 4 MiB. */
#define POOL_CHUNK_CELLS (1U << 18)
#define POOL_CHUNKS 128

/* Two bits for each possible PID, in words of 64 bits. */
#define PID_LIMIT (1U << 22)
#define PIDS_PER_WORD 32
#define TARGET_PROCESS 1
#define TARGET_THREAD 2

#define CGROUP_V1 (1ULL << 63)

/*
 * The epoch's lowest bit chooses the counts map. The others number the interval: each interval's
 * stacks and cgroups are sent anew, so that userspace can forget those of the last.
 */
#define EPOCH_MAP 1U
#define EPOCH_INTERVAL 2U

/* What the kernel side knows of a file. */
struct known_file {
	struct unwind_table table;
	__u32 wanted;  /* a flag: userspace has let go of the file, and wants to hear of it again */
	__u32 runtime; /* a flag: it is in the map of runtimes */
};

/* Each CPU has its own. ticks = idle + foreign + samples + those of other processes. */
struct counters {
	__u64 ticks;
	__u64 idle;
	__u64 foreign; /* outside our PID namespace */
	__u64 samples;
	__u64 lost_ring;
	__u64 keys;	     /* put into the counts maps */
	__u64 nanoseconds;   /* spent on samples, if they are timed */
	__u64 waits, walked; /* a wait that must be walked again does not count as walked */
	__u64 waited;	     /* the microseconds of the waits whose end was sent */
	__u64 untracked;     /* waits of threads that the map had no room for */
	__u64 lost_ends,
		lost_waiting; /* waits whose end found the ring full, and their microseconds */
};

/* What each record in the ring starts with. */
enum record_type {
	RECORD_STACK, /* struct stack, cut to its depth */
	RECORD_SAMPLE,
	RECORD_FILE,
	RECORD_CGROUP,
	RECORD_DEFERRED,
	RECORD_INTERPRETED, /* struct interpreted, cut to its count, for the CPU's deferred walk */
	RECORD_FUNCTION,
	RECORD_JIT,
	RECORD_WAIT_BEGUN,
	RECORD_WAIT_ENDED,
};

/* A process is running generated code. */
struct jit_record {
	__u32 type, tid;
	__u64 id;
	__u64 started;	    /* on the boot clock */
	__u32 pid, own_pid; /* in our PID namespace, and in its own */
	__u32 user, group;
};

enum wait_state {
	WAIT_UNWALKED,
	WAIT_PROVISIONAL, /* userspace has a stack, and a later walk may give a better one */
	WAIT_WALKED,
};

/* A thread's present wait. */
struct waiter {
	__u64 since;  /* 0 while the thread runs */
	__u32 weight; /* how many waits it stands for; 0 if it was not chosen */
	__u32 limit;  /* the nanoseconds for which that holds */
	__u32 ran;    /* the thread's CPU time at @since; see time_run() */
	__u16 state, tries;
};

/*
 * Past its limit every wait stands for itself, chosen or not. So a long sleep after a burst of
 * short ones is neither missed nor multiplied.
 */
static inline __u64 wait_value(const struct waiter *waiter, __u64 until)
{
	__u64 length = until > waiter->since ? until - waiter->since : 0;
	__u64 weighted = length < waiter->limit ? length : waiter->limit;

	return weighted * waiter->weight + length - weighted;
}

/* A second beginning of one wait replaces its stack. An end has only the labels. */
struct wait_record {
	__u32 type, unused;
	__u64 task;
	__u64 now; /* of an end */
	struct waiter waiter;
	struct sample_key key;
};

/* A sample that found the counts map full. */
struct sample_record {
	__u32 type, unused;
	struct sample_key key;
};

#define PATH_BYTES 4096
#define PATH_PART 256

/* The first sight of a file or a cgroup. It is cut to the length of @names. */
struct notice {
	__u32 type;
	__u32 in_root; /* how many bytes of @names lie below the process's root */
	__u64 id;
	__u64 start, end;		    /* the file's mapping */
	__u32 tid, parent, init, unused;    /* @init is that of the thread's PID namespace */
	char names[PATH_BYTES + PATH_PART]; /* the path's parts, last first, each with a NUL */
};

#define MAX_COPY_BYTES (8 << (64 - COPY_VALUE_BITS))
#define MAX_COPY_WORDS 3712 /* what the kernel allows a per-CPU value */
#define MAX_COPY_MAPPINGS 32
#define MAX_COPY_PARTS 8
#define COPY_VALUE_BITS ADDRESS_BITS

/*
 * A walk that met a file with no table, cut to @word_count. A long one comes in several parts
 * from one CPU, and only the last part's other members count.
 */
struct deferred_record {
	__u32 type, cpu;
	__u32 word_count;
	__u8 part;
	__u8 interpreted; /* a RECORD_INTERPRETED goes with it */
	__u8 last;
	__u8 partial;	       /* some words could not be looked up */
	__u64 start, end;      /* the part of the stack that was scanned */
	struct sample_key key; /* without frames; that of a wait has a deferred id for its stack */
	struct walk_regs regs;
	__u32 kernel_depth, mapping_count;
	__u64 kernel[MAX_KERNEL_FRAMES];
	struct mapping mappings[MAX_COPY_MAPPINGS];
	__u64 words[MAX_COPY_WORDS]; /* ascending: a word's number from @start, above its value */
};
