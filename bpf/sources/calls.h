/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Calls that have begun and not returned. Their stacks are taken at the return, so that a long
 * call is never thinned away and no stack has to outlast its interval.
 */
#pragma once

#include "sources/hits.h"

#define GO_STACK_TOP 8 /* in a goroutine's struct g */

struct call_key {
	__u64 owner; /* a thread, or a goroutine */
	__u32 process;
	__u32 depth; /* 0 for the owner's own entry */
};

struct call {
	__u64 function; /* 0 once it has returned */
	__u64 since;
	__u64 sp;
	__u64 amount; /* bytes asked for, a system call's number, or the owner's time so far */
	__u64 result; /* where an allocator puts the block's address, or 0 */
	__u64 flags;
};

/* An exception or an exit leaves its calls behind, so the oldest must give way. */
#define LRU_MAP(name, value_type)                          \
	struct {                                           \
		__uint(type, BPF_MAP_TYPE_LRU_HASH);       \
		__uint(max_entries, 1);                    \
		__uint(key_size, sizeof(struct call_key)); \
		__uint(value_size, sizeof(value_type));    \
	} name SEC(".maps")

LRU_MAP(calls, struct call);
LRU_MAP(entry_stacks, __u64[MAX_KERNEL_FRAMES]);

INLINE struct call_key thread_key(void)
{
	__u64 pid_tgid = bpf_get_current_pid_tgid();

	/* All idle threads have one id. */
	return (struct call_key){ pid_tgid ? pid_tgid : bpf_get_current_task(), 0, 0 };
}

INLINE struct call *find_call(const struct call_key *key)
{
	return bpf_map_lookup_elem(&calls, key);
}

INLINE struct call *add_call(const struct call_key *key)
{
	struct call *call = find_call(key);

	if (call)
		return call;
	bpf_map_update_elem(&calls, key, &(struct call){ 0 }, BPF_NOEXIST);
	call = find_call(key);
	if (!call)
		count_skipped();
	return call;
}

/* A call is known by its stack pointer. Its owner's key is the same without the depth. */
INLINE struct call_key function_key(struct pt_regs *context, __u64 sp)
{
	const struct probe_site *site = array_at(&probe_sites, site_number(context));
	struct call_key key = thread_key();
	__u64 top = 0;

	if (site && site->goroutine) {
		key.process = key.owner >> 32;
		key.owner = goroutine_of(context);
		bpf_probe_read_user(&top, sizeof(top), (void *)key.owner + GO_STACK_TOP);
	}
	key.depth = (top - sp) | 1;
	return key;
}

INLINE void enter_function(struct pt_regs *context)
{
	struct call_key key = function_key(context, context->sp);
	struct call *call = add_call(&key), *owner;

	key.depth = 0;
	owner = add_call(&key);
	/* An exception or a jump has ended the last call from here unseen. */
	if (call && call->function)
		count_skipped();
	if (call && owner)
		*call = (struct call){ function_entry(context), bpf_ktime_get_ns(),
				       .amount = owner->amount };
}

/* Time in a probed call within this one has been counted there, so that all adds up. */
INLINE void leave_function(struct pt_regs *context, bool returned)
{
	struct call_key key = function_key(context, context->sp - (returned ? CALL_PUSHES : 0));
	struct call *found = find_call(&key), *owner, call;
	__u64 time, inner;
	struct hit *hit;

	if (!found)
		return;
	call = *found;
	time = bpf_ktime_get_ns() - call.since;
	bpf_map_delete_elem(&calls, &key);
	key.depth = 0;
	owner = find_call(&key);
	if (owner) {
		inner = owner->amount - call.amount;
		time -= inner <= time ? inner : 0;
		owner->amount += time;
	}
	hit = is_probed() ? begin_hit(time, 0) : NULL;
	if (hit)
		*hit = (struct hit){ .function = call.function, .returned = returned };
	walk_hit(context, hit);
}

/* Old kernels cannot be unwound from a return probe. No kprobe runs within another. */
INLINE void enter_kernel_function(struct pt_regs *context)
{
	struct scratch *scratch = array_at(&scratches, 0);
	struct call_key key = thread_key();
	struct call *call = add_call(&key);

	if (!scratch || !call)
		return;
	/* The kernel follows only so many calls at a time to their return. */
	if (call->function)
		count_skipped();
	take_entry_stack(scratch, context);
	bpf_map_update_elem(&entry_stacks, &key, scratch->kernel, BPF_ANY);
	*call = (struct call){ context->ip, bpf_ktime_get_ns(), .amount = scratch->kernel_depth,
			       .flags = scratch->kernel_whole };
}

/* The time of the thread's one open call, which is then closed. NULL if there is none. */
INLINE struct call *close_call(const struct call_key *key, __u64 *function, __u64 *time)
{
	struct call *call = find_call(key);

	if (!call || !call->function)
		return NULL;
	*function = call->function;
	*time = bpf_ktime_get_ns() - call->since;
	call->function = 0;
	return call;
}

INLINE void leave_kernel_function(struct pt_regs *context)
{
	struct scratch *scratch = array_at(&scratches, 0);
	struct call_key key = thread_key();
	__u64 function, time, *frames;
	struct call *call = close_call(&key, &function, &time);

	if (!scratch || !call || !is_probed())
		return;
	frames = bpf_map_lookup_elem(&entry_stacks, &key);
	if (frames)
		bpf_probe_read_kernel(scratch->kernel, sizeof(scratch->kernel), frames);
	scratch->kernel_depth = frames ? call->amount : 0;
	scratch->kernel_whole = frames && call->flags;
	walk_hit(context, begin_hit(time, 0));
}
