/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Undoes what a tracer's uprobes do to a thread: code run out of line, and hijacked returns. */
#pragma once

#include "core/state.h"

#define MAX_HIJACKED_RETURNS 64

/* Notes the thread's trampoline, and moves @regs out of that page, whose first slot it is. */
INLINE void find_uprobes(struct scratch *scratch, struct task_struct *task, struct pt_regs *regs)
{
	struct mm_struct *mm = scratch->found.mm;
	struct uprobe_task *probed;
	struct return_instance *hijacked;

	scratch->trampoline = 0;
	if (!bpf_core_field_exists(task->utask) || !TASK_FIELD(task, utask))
		return;
	task = scratch->task;
	probed = BPF_CORE_READ(task, utask);
	scratch->trampoline = BPF_CORE_READ(mm, uprobes_state.xol_area, vaddr);
	scratch->hijacked = hijacked = BPF_CORE_READ(probed, return_instances);
	if (!scratch->trampoline || regs->ip - scratch->trampoline >= 1ULL << settings.page_shift)
		return;
	if (regs->ip - scratch->trampoline < UPROBE_SLOT_SIZE && hijacked) {
		regs->ip = BPF_CORE_READ(hijacked, orig_ret_vaddr);
		regs->sp = BPF_CORE_READ(hijacked, stack) + CALL_PUSHES;
	} else if (BPF_CORE_READ(probed, active_uprobe)) {
		/* Within its slot the copy has either not run yet, or run whole. */
		regs->ip = BPF_CORE_READ(probed, vaddr) + regs->ip % UPROBE_SLOT_SIZE;
	}
}

/* The walk has come to the trampoline: puts back the return address that was in that place. */
GLOBAL restore_return(void)
{
	struct scratch *scratch = get_scratch();
	struct return_instance *hijacked;

	if (!scratch || !bpf_core_type_exists(struct return_instance))
		return 0;
	for (int i = 0; i < MAX_HIJACKED_RETURNS && (hijacked = afresh(scratch->hijacked)); i++) {
		scratch->hijacked = BPF_CORE_READ(hijacked, next);
		if (BPF_CORE_READ(hijacked, stack) + CALL_PUSHES == scratch->walk.regs.at[REG_SP]) {
			scratch->walk.regs.pc = BPF_CORE_READ(hijacked, orig_ret_vaddr);
			break;
		}
	}
	return 0;
}
