/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The entry programs of tracepoints, system calls and functions. */
#pragma once

#include "sources/allocations.h"

/* @values is what the site's offset counts from. */
INLINE void count_site(void *context, __u32 number, const void *values)
{
	const struct probe_site *site = array_at(&probe_sites, number);

	if (site)
		walk_hit(context,
			 begin_hit(settings.weight == WEIGH_VALUE ? read_value(site, values) : 1,
				   number));
}

SEC("tracepoint")
int tally_tracepoint(void *context)
{
	if (is_probed())
		count_site(context, site_number(context), context);
	return 1; /* see tally_walk_tracepoint() */
}

/* A 32-bit program numbers its calls otherwise. */
INLINE bool is_wanted_call(__u32 number, const struct pt_regs *saved)
{
	const struct probe_site *site = array_at(&probe_sites, number);

	return site && site->wanted && is_probed() && !saved_regs_are_32_bit(saved);
}

INLINE __u64 saved_pc(const struct pt_regs *saved)
{
	__u64 pc = 0;

	bpf_probe_read_kernel(&pc, sizeof(pc), &saved->ip);
	return pc;
}

SEC("raw_tp/sys_enter")
int tally_sys_enter(struct bpf_raw_tracepoint_args *context)
{
	const struct pt_regs *saved = (void *)context->args[0];
	__u32 number = context->args[1];
	struct call_key key;
	struct call *call;

	if (!is_wanted_call(number, saved))
		return 0;
	if (settings.weight != WEIGH_TIME) {
		count_site(context, number, saved);
		return 0;
	}
	key = thread_key();
	call = add_call(&key);
	if (call)
		*call = (struct call){ saved_pc(saved), bpf_ktime_get_ns(), .amount = number };
	return 0;
}

SEC("raw_tp/sys_exit")
int tally_sys_exit(struct bpf_raw_tracepoint_args *context)
{
	const struct pt_regs *saved = (void *)context->args[0];
	struct call_key key = thread_key();
	__u64 pc, time;
	struct call *call;
	struct hit *hit;
	__u32 number;

	if (settings.weight != WEIGH_TIME) {
		number = saved_call_number(saved);
		if (is_wanted_call(number, saved))
			count_site(context, number, saved);
		return 0;
	}
	call = close_call(&key, &pc, &time);
	/* A new thread returns from clone(), and may have the id of one that has called exit(). */
	if (!call || call->amount != saved_call_number(saved) || !afresh(controls.probing))
		return 0;
	hit = begin_hit(time, call->amount);
	if (hit)
		hit->stack_gone = pc != saved_pc(saved); /* with an execve */
	walk_hit(context, hit);
	return 0;
}

/* A uprobe that is for one process does not reach its children. */
SEC("raw_tp/task_newtask")
int tally_fork(struct bpf_raw_tracepoint_args *context)
{
	struct task_struct *task = (void *)context->args[0];

	if (BPF_CORE_READ(task, pid) == BPF_CORE_READ(task, tgid) &&
	    is_target(bpf_get_current_pid_tgid()))
		tell_change(task, 0, 0);
	return 0;
}

/* The new program may have other libraries, and its process may just have joined a cgroup. */
SEC("raw_tp/sched_process_exec")
int tally_execed(void *context)
{
	(void)context;
	if (is_target(bpf_get_current_pid_tgid()))
		tell_change(current_task(), 0, ~0ULL);
	return 0;
}

SEC("kprobe")
int tally_hit(struct pt_regs *context)
{
	if (is_probed())
		count_site(context, site_number(context), context);
	return 0;
}

SEC("kprobe")
int tally_call(struct pt_regs *context)
{
	if (!is_probed())
		return 0;
	if (settings.source == PROBE_KPROBE)
		enter_kernel_function(context);
	else
		enter_function(context);
	return 0;
}

INLINE void leave(struct pt_regs *context, bool returned)
{
	if (settings.source == PROBE_KPROBE)
		leave_kernel_function(context);
	else if (settings.weight == WEIGH_TIME)
		leave_function(context, returned);
	else
		leave_allocator(context, returned);
}

/* On a return instruction. */
SEC("kprobe")
int tally_returning(struct pt_regs *context)
{
	leave(context, false);
	return 0;
}

/* As a return probe. */
SEC("kprobe")
int tally_returned(struct pt_regs *context)
{
	leave(context, true);
	return 0;
}
