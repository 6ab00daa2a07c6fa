/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The steps that follow the native frames. Only a stack with an interpreter's binary in it, or one
 * that was copied, comes here. src/runtime/runtime.h is the other half.
 */
#pragma once

#include "core/process.h"
#include "core/stack_copy.h"
#include "unwind/interpreted.h"

#define PLACES_PER_STEP 8 /* a call costs more than a frame */

/* Makes the runtime's scratch space ready for its walker. False if that is switched off. */
INLINE bool prepare_walker(struct scratch *scratch, struct runtime_scratch *runtime,
			   const struct interpreter *met)
{
	const struct runtime_info *info = &runtime->info;
	struct task_struct *task = walked_task(scratch);
	struct mm_struct *mm = TASK_FIELD(task, mm);

	if (runtime->info_of != met->file + scratch->salt &&
	    !take_info(runtime, bpf_map_lookup_elem(&runtimes, &met->file),
		       met->file + scratch->salt))
		return false;
	runtime->base = met->bias - code_shift(info, met->offset);
	runtime->seed = settings.seed ^ TASK_FIELD(mm, start_stack);
	runtime->native = scratch->stop == STOP_COMPLETE ?
				  hash_mix(runtime->seed + scratch->walk.stack.id + met->file,
					   scratch->walk.stack.frames[0].offset) :
				  0;
	runtime->epoch = scratch->epoch;
	forget_objects(runtime);
	add_interpreted(runtime, FILE_RUNTIME, met->file);
	return settings.runtimes >> info->kind & 1;
}

/* For a walk that userspace will finish: a copy of the stack holds nothing of the heap. */
INLINE bool send_interpreted(struct runtime_scratch *runtime)
{
	__u64 size;

	runtime->found.record_type = RECORD_INTERPRETED;
	runtime->found.cpu = own_number();
	size = offsetof(struct interpreted, frames) + runtime->found.count * sizeof(struct frame);
	opaque(size);
	return size <= sizeof(runtime->found) &&
	       !bpf_ringbuf_output(&ring, &runtime->found, size, wake_flag(false));
}

/* Enters the walker of each interpreter whose binary the stack has passed. */
GLOBAL step_collect(void)
{
	struct runtime_scratch *runtime = get_runtime();
	struct scratch *scratch = get_scratch();
	__u64 next;

	if (!scratch || !runtime)
		return STEP_DONE;
	next = scratch->met.collected++;
	opaque(next);
	if (!next) {
		runtime->found.count = 0;
		runtime->found.stop = STOP_COMPLETE;
		/* A copy may lead through generated code that the walk has not come to. */
		if (scratch->met.generated && scratch->copied)
			label_process();
	}
	if (next < MAX_INTERPRETERS && next < scratch->met.count)
		return prepare_walker(scratch, runtime, &scratch->met.interpreters[next]) ?
			       (int)RUNTIME_STEP(runtime->info.kind, RUNTIME_COLLECT) :
			       STEP_COLLECT;
	if (scratch->copied && (!runtime->found.count || send_interpreted(runtime)) &&
	    send_copy(scratch, runtime->found.count)) {
		scratch->stop = WALK_ON;
		return STEP_DONE;
	}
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
		if (!place_step(&scratch->walk, &runtime->placing, &runtime->found)) {
			scratch->stop = runtime->placing.stop;
			return STEP_DONE;
		}
	return STEP_PLACE;
}
