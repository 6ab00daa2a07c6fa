/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The program's settings, maps and scratch space. */
#pragma once

#include "kernel.h"
#ifdef __TARGET_ARCH_arm64
#include "arm64.h"
#else
#include "x86_64.h"
#endif

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "abi/abi.h"
#include "unwind/step.h"

#define INLINE static __always_inline
/*
 * The verifier checks such a function once, however often it is called. It takes only scalars.
 * On Linux 5.10 a program has 8 call frames, with 512 bytes of stack between them.
 */
#define GLOBAL __noinline int

const volatile struct bpf_settings settings = { 0 };
struct controls controls = { 0 };

/* Written by tally_set_up(). */
struct pid_namespace *own_namespace = NULL;
__u32 own_level = 0;
__u32 user_regs_offset = 0;
bool types_fit = false;

#define WINDOW_SIZE 1024
#define CACHED_MAPPINGS 8
#define CACHED_SPACES 16
#define CACHED_RULES 896 /* with the spaces they fill what the kernel allows a per-CPU value */
#define RECENT_RULES 32
#define SKIPPED_RANGES 16
#define MAX_INTERPRETERS 4 /* in one stack */
#define MAX_NEW_FILES 64   /* in one sample; a later sample finds any others */

/* What the loop in stack.h does next. Each step gives the one that is to follow it. */
enum step {
	STEP_DONE,
	STEP_NATIVE,
	STEP_BEGIN,
	STEP_BEGIN_COPY,
	STEP_COPY,
	STEP_ANNOUNCE,
	STEP_PROCESS,
	STEP_COLLECT, /* the next interpreter's frames; each one's walker ends with this */
	STEP_PLACE,
};

/* Where a runtime's walker is entered. It numbers its other steps from RUNTIME_OWN. */
enum {
	RUNTIME_FRAME,	 /* inside the walk, to step one generated frame */
	RUNTIME_COLLECT, /* after it, to read the interpreter's frames */
	RUNTIME_OWN,
};

#define RUNTIME_STEP_BITS 8
#define RUNTIME_STEP(kind, number) ((kind) << RUNTIME_STEP_BITS | (number))

struct range {
	__u64 start, end;
};

/* If it has an end, this part of a file's code was asked for, and lies in other memory. */
struct moved_code {
	__u64 start, end;
	/* The rest is find_original()'s, which has no stack to spare. */
	struct file *file, *file_below;
	__u64 bias_below;
	int kind;
};

/* The result of vma_find() and identify_code(). */
struct found_vma {
	struct mm_struct *mm; /* the input */
	struct vm_area_struct *vma;
	struct file *file;
	struct mapping mapping;
	struct moved_code moved;
	struct inode *inode;
	__u64 changed;
	bool runtime, settled; /* of code; @settled unless userspace has yet to hear or to answer */
	__u64 node[32];
};

struct cached_mapping {
	struct mapping mapping;
	struct inode *inode; /* or NULL; a write to it changes nothing of the address space */
	__u64 changed;
	bool runtime; /* its file is in the map of runtimes */
};

/* The code that walks have passed in one address space, for as long as @key holds. */
struct cached_space {
	__u64 key, count;
	__u16 recent[RECENT_RULES]; /* the slots of the rules that its walks have last taken */
	struct cached_mapping mappings[CACHED_MAPPINGS];
};

struct cached_rule {
	__u64 mark; /* a hash of its place */
	union pool_cell cell;
};

/* What a CPU remembers between samples, each in the slot of its hash. */
struct cpu_cache {
	struct cached_space spaces[CACHED_SPACES];
	struct cached_rule rules[CACHED_RULES];
};

/* One that userspace is to hear of once the walk is over. */
struct new_file {
	__u64 id, start, end;
	struct file *file;
};

/* The first mapping of an interpreter's binary that a walk has passed. */
struct interpreter {
	__u64 file, offset, bias;
};

/* What a probe's entry program tells the one that walks. */
struct hit {
	__u64 function; /* the start of one that is at its end by now, or 0 */
	__u64 block;
	__u64 return_slot, return_address; /* what the stack had, until the function returned */
	__u32 site;
	bool returned, stack_gone, maps;
};

/* Which thread has each of a CPU's scratch spaces. */
struct slots {
	__u64 owners[SCRATCH_SLOTS];
	__u32 claims[SCRATCH_SLOTS];
};

struct scratch {
	struct sample_key key;
	__u64 weight, events;
	struct hit hit;
	struct wait_cause cause;
	struct task_struct *task, *leader;
	struct pt_regs regs;
	__u64 window_address; /* the stack is read an aligned window at a time */
	__u64 salt;	      /* of what is kept, which so ends with the files' version */
	__u64 code_salt;      /* of the generated frames that are kept */
	__u64 cgroup_mark;    /* of the cgroup that was last sent */
	__u64 launch_mark;
	__u32 space, kernel_depth;
	__u32 epoch; /* as it was when the sample began */
	__u32 stop, steps_left;
	__u32 new_file_count, announced;
	bool kernel_whole, may_defer, copied;
	__u64 trampoline; /* of uretprobes, or 0 */
	struct return_instance *hijacked;
	__u32 generated_step; /* 0 until the walk has come to generated code */
	struct {
		bool generated;
		__u8 count, collected;
		struct interpreter interpreters[MAX_INTERPRETERS];
	} met;
	struct count one; /* what this sample adds */
	struct found_vma found;
	__u64 window[WINDOW_SIZE / 8];
	__u64 kernel[MAX_KERNEL_FRAMES];
	struct walk walk;

	struct {
		__u64 next, stack_end;
		__u32 skipped_count;
		struct range skipped[SKIPPED_RANGES];
	} copying;
	struct new_file new_files[MAX_NEW_FILES];
};

/* Where the large records that few samples send are put together, one at a time. */
struct outgoing {
	struct {
		struct dentry *dentry, *root_dentry;
		struct vfsmount *mount, *root_mount;
		__u32 len;
	} path;
	struct {
		__u64 at, environment, end;
		__u32 len;   /* of the arguments so far */
		__s32 value; /* the size of the service's name, or 0 */
		bool within; /* a long string */
	} reading;
	union {
		struct launch_record launch;
		struct notice notice;
		struct function_record function;
	};
};

#define ARRAY_MAP(name, kind, value_type, count)                                      \
	struct {                                                                      \
		__uint(type, kind);                                                   \
		__uint(max_entries, count);                                           \
		__uint(map_flags, (kind) == BPF_MAP_TYPE_ARRAY ? BPF_F_MMAPABLE : 0); \
		__uint(key_size, sizeof(__u32));                                      \
		__uint(value_size, sizeof(value_type));                               \
	} name SEC(".maps")

#define HASH_MAP(name, key_type, value_type, count)     \
	struct {                                        \
		__uint(type, BPF_MAP_TYPE_HASH);        \
		__uint(max_entries, count);             \
		__uint(key_size, sizeof(key_type));     \
		__uint(value_size, sizeof(value_type)); \
	} name SEC(".maps")

/* Userspace sets the sizes that are 1 here, where it needs more. */
ARRAY_MAP(scratches, BPF_MAP_TYPE_PERCPU_ARRAY, struct scratch, 1);
ARRAY_MAP(cpu_caches, BPF_MAP_TYPE_PERCPU_ARRAY, struct cpu_cache, 1);
ARRAY_MAP(outgoings, BPF_MAP_TYPE_PERCPU_ARRAY, struct outgoing, 1);
ARRAY_MAP(copies, BPF_MAP_TYPE_PERCPU_ARRAY, struct deferred_record, 1);
ARRAY_MAP(counters, BPF_MAP_TYPE_PERCPU_ARRAY, struct counters, 1);
ARRAY_MAP(scratch_slots, BPF_MAP_TYPE_PERCPU_ARRAY, struct slots, 1);
ARRAY_MAP(target_pids, BPF_MAP_TYPE_ARRAY, __u64, 1);
ARRAY_MAP(target_cgroups, BPF_MAP_TYPE_CGROUP_ARRAY, __u32, MAX_TARGET_CGROUPS);
/* Ids already sent, each in the slot of its low bits. A collision only causes a repeat. */
ARRAY_MAP(seen, BPF_MAP_TYPE_ARRAY, __u64, 1);
HASH_MAP(files, __u64, struct known_file, MAX_FILES);
HASH_MAP(counts_even, struct sample_key, struct count, 1);
HASH_MAP(counts_odd, struct sample_key, struct count, 1);

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, POOL_CHUNKS);
	__uint(key_size, sizeof(__u32));
	__array(
		values, struct {
			__uint(type, BPF_MAP_TYPE_ARRAY);
			__uint(max_entries, POOL_CHUNK_CELLS);
			__uint(map_flags, BPF_F_MMAPABLE);
			__uint(key_size, sizeof(__u32));
			__uint(value_size, sizeof(union pool_cell));
		});
} pool SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
} ring SEC(".maps");

INLINE void *array_at(void *map, __u32 index)
{
	return bpf_map_lookup_elem(map, &index);
}

/*
 * A probe's walk can be preempted, and another begin on its CPU, so each has a slot in the per-CPU
 * maps. For the other sources src/program/link.c puts 0 in place of this call.
 */
GLOBAL held_slot(void)
{
	struct slots *slots = *(volatile __u32 *)&controls.slots_beyond_first ?
				      array_at(&scratch_slots, 0) :
				      NULL;
	__u64 owner = slots ? bpf_get_current_pid_tgid() : 0;

	for (int slot = 1; owner && slot < SCRATCH_SLOTS; slot++)
		if (slots->owners[slot] == owner)
			return slot;
	return 0;
}

INLINE void *own_entry(void *per_cpu_map)
{
	return array_at(per_cpu_map, held_slot());
}

/* Numbers the sender of a record that comes in parts. */
INLINE __u32 own_number(void)
{
	return bpf_get_smp_processor_id() * SCRATCH_SLOTS + held_slot();
}

INLINE struct scratch *get_scratch(void)
{
	return own_entry(&scratches);
}

INLINE struct outgoing *get_outgoing(void)
{
	return own_entry(&outgoings);
}

/* Most samples have nothing left to do once their native frames are there. */
INLINE int after_native_frames(const struct scratch *scratch)
{
	if (scratch->announced < scratch->new_file_count)
		return STEP_ANNOUNCE;
	return scratch->met.count || scratch->copied ? STEP_COLLECT : STEP_DONE;
}

INLINE struct task_struct *current_task(void)
{
	return (struct task_struct *)bpf_get_current_task();
}

/* From Linux 5.11 the current task's fields can be read by plain loads, and without a helper. */
INLINE bool task_is_typed(void)
{
	return bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_get_current_task_btf) &&
	       !settings.sleepers;
}

/* The one whose stack is taken. It, and what it leads to, may be read by TASK_FIELD(). */
INLINE struct task_struct *walked_task(const struct scratch *scratch)
{
	if (task_is_typed())
		return bpf_get_current_task_btf();
	return settings.sleepers ? scratch->task : current_task();
}

#define TASK_FIELD(pointer, field) \
	(task_is_typed() ? (pointer)->field : BPF_CORE_READ(pointer, field))

STEP __u64 walk_address_mask(void)
{
	return settings.address_mask;
}

INLINE __u64 *seen_slot(__u64 id)
{
	return array_at(&seen, id & settings.seen_mask);
}

/* What the slot of @id holds once it has been sent in this interval. */
INLINE __u64 interval_mark(__u64 id, __u32 sample_epoch)
{
	return id + sample_epoch / EPOCH_INTERVAL;
}

INLINE __u64 ring_used(void)
{
	return bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA);
}

/* Userspace looks at the ring a few times a second, and is woken only when that will not do. */
INLINE __u64 wake_flag(bool urgent)
{
	return urgent || ring_used() > settings.ring_size / 8 ? BPF_RB_FORCE_WAKEUP :
								BPF_RB_NO_WAKEUP;
}

/* Reads @value anew, so that the verifier does not fork on what it had learnt of it. */
#define afresh(value) (*(volatile __typeof__(value) *)&(value))

#define prefetch(value) ((void)afresh(value))

/* tests/bench/parts.h defines it anew, and the parts with it, to time them. */
#define begin_part(part) ((void)0)

#define container_at(pointer, type, member) \
	((type *)((char *)(pointer)-bpf_core_field_offset(((type *)0)->member)))
