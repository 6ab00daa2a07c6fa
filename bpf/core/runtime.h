/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The steps that follow the native frames. identify_code() notes that a stack has generated code or
 * a runtime's binary in it, and other samples seldom come here. src/runtime/runtime.h is the other
 * half.
 */
#pragma once

#include "core/interpreter.h"
#include "core/stack_copy.h"
#include "runtimes/jit.h"
#include "unwind/interpreted.h"

#define PLACES_PER_STEP 8 /* a call costs more than a frame */

/* Makes the runtime's scratch space ready for its walker. False if that is switched off. */
INLINE bool prepare_walker(struct scratch *scratch, struct runtime_scratch *runtime)
{
	struct mm_struct *mm = scratch->found.mm;
	const struct runtime_info *info;

	if (runtime->info_of != scratch->met.file + scratch->salt) {
		info = bpf_map_lookup_elem(&runtimes, &scratch->met.file);
		if (!info || bpf_probe_read_kernel(&runtime->info, sizeof(*info), info))
			return false;
		runtime->info_of = scratch->met.file + scratch->salt;
	}
	info = &runtime->info;
	for (int i = RUNTIME_SEGMENTS; i--;)
		if (scratch->met.offset < info->segments[i].end)
			runtime->base = scratch->met.bias - info->segments[i].shift;
	runtime->seed = settings.seed ^ BPF_CORE_READ(mm, start_stack);
	runtime->native = scratch->stop == STOP_COMPLETE ?
				  hash_mix(runtime->seed + scratch->walk.stack.id,
					   scratch->walk.stack.frames[0].offset) :
				  0;
	runtime->epoch = scratch->epoch;
	runtime->found.file = scratch->met.file;
	runtime->found.count = 0;
	runtime->found.stop = STOP_COMPLETE;
	return settings.runtimes >> info->kind & 1;
}

/* Begins the walk of the first runtime whose binary the stack has passed. */
GLOBAL step_runtimes(void)
{
	struct runtime_scratch *runtime = get_runtime();
	struct scratch *scratch = get_scratch();

	if (!scratch)
		return STEP_DONE;
	if (scratch->met.jit)
		label_jit();
	if (scratch->met.file && runtime && prepare_walker(scratch, runtime))
		return RUNTIME_STEP(runtime->info.kind, 0);
	if (scratch->copied && send_copy(scratch, false))
		scratch->stop = WALK_ON;
	return STEP_DONE;
}

/* For a walk that userspace will finish: a copy of the stack holds nothing of the heap. */
INLINE bool send_interpreted(struct runtime_scratch *runtime)
{
	__u64 size;

	runtime->found.record_type = RECORD_INTERPRETED;
	runtime->found.cpu = bpf_get_smp_processor_id();
	size = offsetof(struct interpreted, frames) + runtime->found.count * sizeof(struct frame);
	opaque(size);
	return size <= sizeof(runtime->found) &&
	       !bpf_ringbuf_output(&ring, &runtime->found, size, wake_flag(false));
}

GLOBAL step_collected(void)
{
	struct runtime_scratch *runtime = get_runtime();
	struct scratch *scratch = get_scratch();

	if (!scratch || !runtime)
		return STEP_DONE;
	if (scratch->copied && send_interpreted(runtime) && send_copy(scratch, true)) {
		scratch->stop = WALK_ON;
		return STEP_DONE;
	}
	scratch->stop =
		place_start(&scratch->walk, &runtime->placing, &runtime->found, scratch->stop);
	return STEP_PLACE;
}

/* Adds some of the interpreted frames to the stack. */
GLOBAL step_place(void)
{
	struct runtime_scratch *runtime = get_runtime();
	struct scratch *scratch = get_scratch();

	if (!scratch || !runtime)
		return STEP_DONE;
	for (int i = 0; i < PLACES_PER_STEP; i++)
		if (!place_step(&scratch->walk, &runtime->placing, &runtime->found))
			return STEP_DONE;
	return STEP_PLACE;
}
