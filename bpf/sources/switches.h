/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* At a switch one thread's wait begins, and another's ends. */
#pragma once

#include "sources/waits.h"
#include "sources/wakeups.h"

SEC("tp_btf/sched_switch")
int tally_switch(__u64 *context)
{
	struct task_struct *leaving = (struct task_struct *)context[1];
	struct task_struct *coming = (struct task_struct *)context[2];
	bool preempted = (bool)context[0];
	struct wait_rates *rates = array_at(&wait_rates, 0);

	if (!rates)
		return 0;
	rates->now.time = rates->now.exact = 0;
	if (settings.wakers && !preempted)
		note_handover(leaving);
	begin_wait(context, rates, leaving, preempted);
	if (coming->pid)
		end_wait(rates, coming, find_waiter((__u64)coming));
	return 0;
}
