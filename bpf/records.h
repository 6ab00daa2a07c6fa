/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the BPF program and userspace exchange. No struct here has implicit padding. */
#pragma once

#include "unwind/sample.h"

#define SEEN_SLOTS (1U << 17)
#define MAX_FILES 16384
#define MAX_TARGET_CGROUPS 32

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
	__u64 wanted; /* a flag: userspace has let go of the file, and wants to hear of it again */
};

/* Each CPU has its own. ticks = idle + foreign + samples + those of other processes. */
struct counters {
	__u64 ticks;
	__u64 idle;
	__u64 foreign; /* outside our PID namespace */
	__u64 samples;
	__u64 lost_ring;
	__u64 keys;	   /* put into the counts maps */
	__u64 nanoseconds; /* spent on samples, if they are timed */
};

/* What each record in the ring starts with. */
enum record_type {
	RECORD_STACK, /* struct stack, cut to its depth */
	RECORD_SAMPLE,
	RECORD_FILE,
	RECORD_CGROUP,
	RECORD_DEFERRED,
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

#define MAX_COPY_BYTES (1 << 20)
#define MAX_COPY_WORDS 3712 /* what the kernel allows a per-CPU value */
#define MAX_COPY_MAPPINGS 32
#define MAX_COPY_PARTS 8
#define COPY_VALUE_BITS 47

/*
 * A walk that met a file with no table, cut to @word_count. A long one comes in several parts
 * from one CPU, and only the last part's other members count.
 */
struct deferred_record {
	__u32 type, cpu;
	__u32 word_count;
	__u16 part;
	__u8 last;
	__u8 partial;	  /* some words could not be looked up */
	__u64 start, end; /* the part of the stack that was scanned */
	struct task_key task;
	struct walk_regs regs;
	__u32 kernel_depth, mapping_count;
	__u64 kernel[MAX_KERNEL_FRAMES];
	struct mapping mappings[MAX_COPY_MAPPINGS];
	__u64 words[MAX_COPY_WORDS]; /* ascending: a word's number from @start, above its value */
};
