/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Generated code of which nothing is known, in the hope that it keeps a frame pointer. */
#pragma once

#include "core/process.h"

GLOBAL jit_frame(void)
{
	struct scratch *scratch = get_scratch();

	if (!scratch)
		return STEP_DONE;
	if (!scratch->key.slot)
		scratch->key.slot = bpf_ktime_get_ns() >> SLOT_SHIFT;
	return after_frame(scratch, step_by_frame_pointer(&scratch->walk));
}

INLINE int jit_step(__u32 number)
{
	return number == RUNTIME_FRAME ? jit_frame() : STEP_COLLECT;
}
