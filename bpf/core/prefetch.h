/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * At 99 Hz most of what a sample reads has left the CPU's caches since the last, and a helper's
 * call ends only once its load has. Loads that stand together overlap, so these come before all
 * others.
 */
#pragma once

#include "core/cache.h"

INLINE void prefetch_task(void)
{
	struct task_struct *task, *leader;
	__u64 changes = 0;

	if (!task_is_typed())
		return;
	task = bpf_get_current_task_btf();
	leader = task->group_leader;
	prefetch(task->cgroups->dfl_cgrp->kn->id);
	prefetch(task->mm->start_stack);
	prefetch(task->comm[0]);
	prefetch(task->self_exec_id);
	prefetch(leader->comm[0]);
	prefetch(leader->start_boottime);
	if (bpf_core_field_exists(task->utask))
		prefetch(task->utask);
	if (bpf_core_field_exists(task->sched_info.run_delay))
		prefetch(task->sched_info.run_delay);
	count_changes(task->mm, &changes);
	opaque(changes);
}

/* One line of each page that every walk touches. */
INLINE void prefetch_scratch(struct scratch *scratch)
{
	prefetch(scratch->key.stack);
	prefetch(scratch->space);
	prefetch(scratch->found.mm);
	prefetch(scratch->walk.known);
	prefetch(scratch->walk.stack.depth);
	prefetch(scratch->walk.frame_sp[0]);
}
