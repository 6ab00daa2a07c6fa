/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * An allocator's functions. They call each other, so only a thread's outermost call counts. A
 * block is counted when that call returns it, and let go of as soon as it is handed back.
 */
#pragma once

#include "sources/calls.h"

#define MAX_ALLOCATOR_STACK 65536
#define PROT_WRITE 2
#define MAP_FIXED 0x10
#define MAP_ANONYMOUS 0x20
#define MAP_NORESERVE 0x4000

enum {
	MAY_THROW = 1, /* so its return may never be seen, and any call within takes its place */
	MAPS = 2,
};

INLINE bool keeps_blocks(void)
{
	return settings.weight == WEIGH_HELD && afresh(controls.probing);
}

INLINE __u64 page_end(__u64 address)
{
	return (address + (1ULL << settings.page_shift) - 1) >> settings.page_shift
									<< settings.page_shift;
}

/* Only userspace can find the mappings that a range overlaps. */
INLINE void release_range(__u64 address, __u64 length)
{
	if (keeps_blocks() && address && page_end(address) == address)
		tell_change(current_task(), address, page_end(address + length));
}

INLINE void enter_allocator(struct pt_regs *context, __u64 size, __u64 result, __u64 flags)
{
	struct call_key key = thread_key();
	struct call *call = is_probed() ? add_call(&key) : NULL;
	__u64 sp = context->sp;

	/* With the same stack pointer it is a tail call, which stands for its caller. */
	if (!call || (call->function && call->sp - sp - 1 < MAX_ALLOCATOR_STACK &&
		      (!(call->flags & MAY_THROW) || (flags & MAPS))))
		return;
	*call = (struct call){ function_entry(context), 0, sp, size, result, flags };
}

INLINE void leave_allocator(struct pt_regs *context, bool returned)
{
	__u64 function, address = result_of(context);
	struct call_key key = thread_key();
	struct call *call = find_call(&key);
	struct hit *hit;

	if (!call || !call->function || call->sp != context->sp - (returned ? CALL_PUSHES : 0))
		return;
	function = call->function;
	call->function = 0;
	if (call->result &&
	    ((int)address || bpf_probe_read_user(&address, sizeof(address), (void *)call->result)))
		return;
	/* It has failed with NULL or with MAP_FAILED. */
	if (address + 1 <= 1 || !call->amount || !afresh(controls.probing))
		return;
	/* What was there has gone, be it unseen. */
	if (call->flags & MAPS)
		release_range(address, call->amount);
	hit = begin_hit(call->amount, 0);
	if (hit)
		*hit = (struct hit){ .function = function,
				     .block = address,
				     .returned = returned,
				     .maps = call->flags & MAPS };
	walk_hit(context, hit);
}

/* Of any thread, be it a target or not. Most blocks were not sampled, and a search takes no lock.
 */
INLINE void release_block(__u64 address)
{
	struct block_key key = { .address = address, .process = bpf_get_current_pid_tgid() >> 32 };

	if (keeps_blocks() && bpf_map_lookup_elem(&blocks, &key) &&
	    !bpf_map_delete_elem(&blocks, &key))
		add_to(controls.live_blocks, -1);
}

#define ALLOCATOR(name, ...)              \
	SEC("kprobe")                     \
	int name(struct pt_regs *context) \
	{                                 \
		__VA_ARGS__;              \
		return 0;                 \
	}
#define ARG(number) argument_of(context, number)

ALLOCATOR(tally_free, release_block(ARG(1)))
ALLOCATOR(tally_munmap, release_range(ARG(1), ARG(2)))
ALLOCATOR(tally_malloc, enter_allocator(context, ARG(1), 0, 0))
ALLOCATOR(tally_calloc, enter_allocator(context, ARG(1) * ARG(2), 0, 0))
ALLOCATOR(tally_realloc, release_block(ARG(1)), enter_allocator(context, ARG(2), 0, 0))
ALLOCATOR(tally_memalign, enter_allocator(context, ARG(2), 0, 0))
ALLOCATOR(tally_posix_memalign, enter_allocator(context, ARG(3), ARG(1), 0))
ALLOCATOR(tally_new, enter_allocator(context, ARG(1), 0, MAY_THROW))

/* A mapping of a file, or one that only reserves addresses, is no allocation. */
SEC("kprobe")
int tally_mmap(struct pt_regs *context)
{
	if (ARG(4) & MAP_FIXED)
		release_range(ARG(1), ARG(2));
	if ((ARG(3) & PROT_WRITE) && (ARG(4) & (MAP_ANONYMOUS | MAP_NORESERVE)) == MAP_ANONYMOUS)
		enter_allocator(context, ARG(2), 0, MAPS);
	return 0;
}

/* The call does not say whether the mapping is anonymous, but nearly all that grow are. */
ALLOCATOR(tally_mremap, release_range(ARG(1), ARG(2)), enter_allocator(context, ARG(3), 0, MAPS))
