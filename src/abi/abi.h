/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * All that the BPF program and userspace exchange: stacks, the keys and values of maps, the ring's
 * records, and queries. rule.h has the unwind tables. No key or record has implicit padding.
 */
#pragma once

#include "abi/names.h"
#include "abi/rule.h"
#include "abi/runtimes.h"

/* Stacks */

#define MAX_USER_FRAMES 1024
#define MAX_KERNEL_FRAMES 127
#define MAX_FRAMES (MAX_USER_FRAMES + MAX_KERNEL_FRAMES)
#define MAX_INTERPRETED_FRAMES 1024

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
	WALK_GENERATED, /* it goes on, in code that is a runtime's to step */
};

/* File ids that are not files. Real ones have the top bit set. */
enum {
	FILE_NONE, /* the leaf of a stack with no frames */
	FILE_UNKNOWN,
	FILE_KERNEL, /* the offset is an address */
	FILE_JIT,    /* so is this one */
	FILE_VDSO,
	FILE_VDSO_32,
	FILE_RUNTIME, /* begins one interpreter's frames; the offset is the id of its binary */
	FILE_ANCHOR,  /* ends a run of them as a walker finds it; the offset is on the stack */
	FILE_RUN_END, /* ends one in a struct stack; the offset numbers the anchor's frame */
};

#define FILE_REAL (1ULL << 63)
/* Without FILE_REAL: the id is an interpreted function's, and the offset is in its bytecode. */
#define FILE_INTERPRETED (1ULL << 62)
/* Without those two: see generated_frame(). */
#define FILE_GENERATED (1ULL << 61)
/* The only bits of an id that depend on the file's ctime, which unlinking changes. */
#define FILE_CHANGE_BITS 0xffffffULL

/*
 * The offset of an interpreted frame that stands for a native function has one of these, and where
 * that begins: its ELF address in the interpreter's binary, or its place in a page of another.
 */
#define OFFSET_OWN_FUNCTION (1ULL << 63)
#define OFFSET_FOREIGN_FUNCTION (1ULL << 62)
#define FOREIGN_FUNCTION_BITS 0xfffULL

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

/* Interpreters' frames, each one's leaf first, before they are added to a stack. */
struct interpreted {
	__u32 record_type, cpu;
	__u32 count, stop;
	struct frame frames[MAX_INTERPRETED_FRAMES];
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

static inline bool file_is_interpreted(__u64 file)
{
	return (file & (FILE_REAL | FILE_INTERPRETED)) == FILE_INTERPRETED;
}

static inline bool file_is_generated(__u64 file)
{
	return file / FILE_GENERATED == 1;
}

/*
 * A frame that the runtime of its process names. @code says where to read, in 61 bits. @check is
 * something that was read there, and changes when that memory is reused.
 */
static inline struct frame generated_frame(__u64 code, __u32 check, __u32 offset)
{
	return (struct frame){ code % FILE_GENERATED | FILE_GENERATED,
			       (__u64)check << 32 | offset };
}

static inline bool file_is_marker(__u64 file)
{
	return file >= FILE_RUNTIME && file <= FILE_RUN_END;
}

/* Both may be counters: small changes to the two do not cancel. */
static inline __attribute__((always_inline)) __u64 hash_mix(__u64 hash, __u64 value)
{
	hash = (hash * 0xd6e8feb86659fd93ULL + value) * 0x9e3779b97f4a7c15ULL;
	hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93ULL;
	return hash ^ hash >> 29;
}

/* Counts */

#define NAME_SIZE 16

/* PIDs are as the profiler's own namespace numbers them. */
struct task_key {
	__u64 cgroup;
	__u32 pid, tid;
	__u32 launch;	/* changes with an execve, and when the PID is reused */
	__u32 on_trial; /* a flag: it is a target only if userspace wants its cgroup */
	char process[NAME_SIZE], thread[NAME_SIZE];
};

#define SLOT_SHIFT 28 /* from the monotonic clock to a slot of time, which is 0.27 s */
#define SLICE_BITS 21

struct sample_key {
	__u64 stack; /* the id under which its frames are sent, or 0 if there is at most a leaf */
	struct frame leaf;
	struct task_key task;
	__u64 process; /* in which its generated frames have their names; 0 without any */
	__u32 slot;    /* of time, in which those of FILE_JIT have theirs; 0 without any */
	__u8 stop;
	__u32 waiting : 1;	  /* the thread is off the CPU */
	__u32 deferred : 1;	  /* @leaf and @stop are not known yet, and come with the frames */
	__u32 of_retry : 1;	  /* for userspace: this waker has ended a later try of the wait */
	__u32 slice : SLICE_BITS; /* of --slice, from the run's start; it wraps */
};

_Static_assert(sizeof(struct sample_key) == 96, "padding would be hashed");

/* What a key has come to. A source weighs each sample; a timer's weighs one period. */
struct count {
	__u64 samples, weight;
	__u64 events;	  /* the hits of a probe that they stand for */
	__u64 squares[2]; /* the sum of the weights' squares: of the small, and of the large once
			     shifted */
};

#define LARGE_WEIGHT_SHIFT 16

static inline __attribute__((always_inline)) struct count count_of_one(__u64 weight, __u64 events)
{
	__u64 small = weight >> 20 ? 0 : weight, large = (weight - small) >> LARGE_WEIGHT_SHIFT;

	return (struct count){ 1, weight, events, { small * small, large * large } };
}

/* Runtimes */

#define RUNTIME_KIND(NAME, name) RUNTIME_##NAME,

enum runtime_kind {
	RUNTIME_NONE,
	RUNTIMES(RUNTIME_KIND) RUNTIME_KINDS,
};

#define RUNTIME_LAYOUT_BYTES 208
#define RUNTIME_SEGMENTS 4

struct file_range {
	__u64 start, end;
};

/* The map of runtimes has these by the id of an interpreter's binary, or of an attached process. */
struct runtime_info {
	__u32 kind;
	__u16 walkable;	  /* a flag: the version is one whose layout is known */
	__u16 names_code; /* a flag: its walker records generated_frame()s */
	/* Up to the file offset @end, code lies at its offset plus @shift. */
	struct {
		__u64 end, shift;
	} segments[RUNTIME_SEGMENTS];
	/* Where frames have no anchors: the code that has one native frame for each of them. */
	struct file_range loop[2];
	char version[16];
	__u8 layout[RUNTIME_LAYOUT_BYTES]; /* a struct of the runtime's own */
};

static inline __attribute__((always_inline)) __u64 code_shift(const struct runtime_info *info,
							      __u64 offset)
{
	__u64 shift = 0;

	for (int i = RUNTIME_SEGMENTS; i--;)
		if (offset < info->segments[i].end)
			shift = info->segments[i].shift;
	return shift;
}

/* Other maps and variables */

#define MAX_FILES 16384
#define MAX_RUNTIMES 512
#define MAX_TARGET_CGROUPS 32
#define SCRATCH_SLOTS 4	     /* for each CPU, where a walk can be preempted */
#define CPU_LEFT_OUT (~0ULL) /* as its budget of probes' walks */
#define FETCHED_PAGES 256    /* of one sleeping thread's memory */
#define WALKS_PER_CPU 256    /* of waits, in each of the kernel side's windows, at the full rate */

/*
 * A timer fires so often in the time of one tick less, and one tick at random is left out. So its
 * rate is as asked, but its phase moves through any work that repeats at that rate.
 */
#define DETUNED_TICKS 61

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

/* Set before loading, so that the verifier drops the paths that are off. */
struct bpf_settings {
	__u64 seed;
	__u64 address_mask;
	__u64 least_weight; /* below which a probe's hits are always thinned */
	__u64 slice_ns;	    /* or 0 */
	__u32 page_shift;
	__u32 ring_size;
	__u32 seen_mask;
	__u32 cgroup_targets;
	__u32 user_targets, name_matchers; /* how much of struct target_rules is in use */
	__u32 runtimes;			   /* a bit for each kind that is walked */
	__u8 source, weight;		   /* as in probe.h */
	__u8 slots;			   /* how many of SCRATCH_SLOTS there are */
	bool cookies;			   /* the kernel has them */
	bool judged_cgroups;		   /* see enum cgroup_verdict */
	bool reads_launches;
	bool pid_targets, user_frames, kernel_frames, idle, cgroup_v1, timed;
	bool adaptive; /* the kernel varies the event's period, which is then each sample's weight
			*/
	bool detuned;  /* the timer runs fast; see DETUNED_TICKS */
	bool foreign_types; /* they are from a file */
	bool wall;	    /* a thread that waits for a CPU is waiting too */
	bool wakers;	    /* who ends a wait is walked too */
	bool sleepers;	    /* this copy of the object walks other tasks than the current one */
};

/* Written by userspace during the run. The copy that walks sleepers has its own. */
struct controls {
	__u32 epoch;
	__u32 command_pid;	  /* becomes a target when it calls execve */
	__u32 files_version;	  /* changes after the map of files has */
	__u32 walks_per_cpu;	  /* of waits, in a window; at 0 no more begin */
	__u32 probing;		  /* a flag */
	__u32 slots_beyond_first; /* that are held now, on all CPUs */
	__u32 live_blocks, unused;
	__s64 copy_budget; /* bytes of stack that may still be copied for userspace */
	__u64 min_block;
	__u64 first_slice_start;
	__u64 asleep_since; /* the run's start during the first scan of sleepers, and then 0 */
	__u64 target_cgroup_ids[MAX_TARGET_CGROUPS];
	struct target_rules rules;
};

/* What the kernel side knows of a file. */
struct known_file {
	struct unwind_table table;
	__u32 wanted;  /* a flag: userspace has let go of the file, and wants to hear of it again */
	__u32 runtime; /* a flag: it is in the map of runtimes */
};

/* Each CPU has its own, and all are summed. ticks = idle + foreign + samples + those of other
 * processes. */
struct counters {
	__u64 fired; /* with the ticks that a detuned timer leaves out */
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
		lost_waiting;	 /* waits whose end found the ring full, and their microseconds */
	__u64 queued, throttled; /* the nanoseconds by which the timer's targets were held back */
	__u64 hits, skipped;	 /* of probes: all, and those that found no room */
};

/* The ring's records */

/* What each record in the ring starts with. */
enum record_type {
	RECORD_STACK, /* struct stack, cut to its depth */
	RECORD_SAMPLE,
	RECORD_FILE,
	RECORD_CGROUP,
	RECORD_DEFERRED,
	RECORD_INTERPRETED, /* struct interpreted, cut to its count, for the CPU's deferred walk */
	RECORD_FUNCTION,
	RECORD_PROCESS,
	RECORD_CODE,
	RECORD_WAIT_BEGUN,
	RECORD_WAIT_ENDED,
	RECORD_CHANGE,
	RECORD_WAKER,
	RECORD_LAUNCH,
};

#define FUNCTION_TEXT_BYTES 1024
#define FUNCTION_LINES_BYTES 8192
#define FORMAT_UNREAD 0 /* the lines could not be read, and a later record may bring them */

/* The first sight of an interpreted function in an interval. It is cut to the end of @lines. */
struct function_record {
	__u32 type, kind;
	__u64 id;
	__u32 format; /* of @lines; the runtime's own number */
	__u32 first_line;
	__u16 sizes[3]; /* in bytes: the name, the file and the lines, which follow each other */
	__u8 widths[2]; /* of a character of the name and of the file, or 0 for UTF-8 */
	__u8 data[2 * FUNCTION_TEXT_BYTES + FUNCTION_LINES_BYTES];
};

/* A process is running generated code. It has another id after an execve. */
struct process_record {
	__u32 type, tid;
	__u64 id;
	__u64 started;	    /* on the boot clock */
	__u32 pid, own_pid; /* in our PID namespace, and in its own */
	__u32 user, group;
};

/* The first sight of a generated_frame(), which is to be named while the process lives. */
struct code_record {
	__u32 type, unused;
	__u64 process;
	struct frame frame;
};

enum wait_state {
	WAIT_UNWALKED,
	WAIT_PROVISIONAL, /* userspace has a stack, and a later walk may give a better one */
	WAIT_WALKED,
};

/* From nanoseconds to a coarse time, roughly in microseconds, that wraps after 73 minutes. */
#define COARSE_SHIFT 10

/* A thread's present wait. */
struct waiter {
	__u64 since;	 /* 0 while the thread runs */
	__u64 woken;	 /* when it could have run again; 0 until then */
	__u64 queue;	 /* the address of the scheduler's queue that it joined then */
	__u32 throttled; /* that queue's coarse clock then; in an end, how far it has advanced */
	__u32 typical;	 /* the nanoseconds of the thread's recent waits, as a moving mean */
	__u32 weight;	 /* how many waits it stands for; 0 if it was not chosen */
	__u32 limit;	 /* the nanoseconds for which that holds */
	__u32 ran;	 /* the thread's coarse CPU time at @since */
	__u32 retry_site, retry_ran; /* of a wait on a futex that has just timed out; else 0 */
	__u32 retry_futex, unused;   /* the low half of its address */
	__u8 state, tries;
	__u8 stopped;	/* a flag: by a signal or a debugger */
	__u8 held_back; /* a flag: the queue was throttled at @woken */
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

#define NO_CALL (-1)

/* The flags of a waker's record. */
#define WAKER_TIMED_OUT 1   /* the wait was on a futex, and no call of futex(2) has ended it */
#define WAKER_RETRIED 2	    /* it follows such a wait at once, in the same place */
#define WAKER_HANDED_OVER 4 /* alone: it stands for the timer that has ended the last try */

/* What a thread is blocked in. */
struct wait_cause {
	__u32 arguments[2];
	__s32 call;
	__u16 file_mode; /* of the file that the first argument would be the descriptor of, or 0 */
	__u8 for_io, frozen; /* flags */
};

/*
 * A second beginning of one wait replaces its stack. An end has only the labels. A waker has its
 * own key, and of @waiter only the start.
 */
struct wait_record {
	__u32 type, flags;
	__u64 waiter_key; /* the address of its task_struct */
	__u64 now;	  /* of an end or a waker */
	struct waiter waiter;
	struct wait_cause cause;
	struct sample_key key;
};

/* A sample that found the counts map full. */
struct sample_record {
	__u32 type, unused;
	struct sample_key key;
	__u64 weight, events;
};

#define PATH_BYTES 4096
#define PATH_PART 256

/* The first sight of a file or a cgroup. It is cut to the length of @names. */
struct notice {
	__u32 type;
	__u32 in_root;			 /* how many bytes of @names lie below the process's root */
	__u64 file, cgroup;		 /* the id of the one that @type says */
	__u64 start, end;		 /* the file's mapping */
	__u32 tid, parent, init, unused; /* @init is that of the thread's PID namespace */
	char names[PATH_BYTES + PATH_PART]; /* the path's parts, last first, each with a NUL */
};

#define MAX_COPY_BYTES (8 << (64 - COPY_VALUE_BITS))
#define MAX_COPY_WORDS 3712 /* what the kernel allows a per-CPU value */
#define MAX_COPY_MAPPINGS 32
#define MAX_COPY_PARTS 8
#define COPY_VALUE_BITS ADDRESS_BITS

/*
 * A walk that met a file with no table, cut to @word_count. A long one comes in several parts
 * from one slot of one CPU, which @cpu numbers, and only the last part's other members count.
 */
struct deferred_record {
	__u32 type, cpu;
	__u32 word_count;
	__u8 part;
	__u8 interpreted; /* a RECORD_INTERPRETED goes with it */
	__u8 last;
	__u8 partial;	       /* some words could not be looked up */
	__u64 start, end;      /* the part of the stack that was copied */
	struct sample_key key; /* without frames, though a deferred one has an id for them */
	__u64 weight, events;
	struct walk_regs regs;
	__u32 kernel_depth, mapping_count;
	__u64 kernel[MAX_KERNEL_FRAMES];
	struct mapping mappings[MAX_COPY_MAPPINGS];
	__u64 words[MAX_COPY_WORDS]; /* ascending: a word's number from @start, above its value */
};

/* What userspace may ask of the query program, which runs in the caller's context. */
enum query {
	QUERY_FILE_ID_LOW,  /* of the caller's mapping at an address */
	QUERY_FILE_ID_HIGH, /* a program returns only 32 bits */
	QUERY_GLOBAL_PID,   /* of the /proc/PID folder that a descriptor names */
	QUERY_TEXT_RELOC,   /* the address of do_no_restart_syscall(), shifted by the argument */
	QUERY_DATA_RELOC,   /* and that of init_task */
};
