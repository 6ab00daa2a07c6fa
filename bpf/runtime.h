/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Where runtimes join the walk. identify_code() notes that a stack has generated code or a
 * runtime's binary in it; other samples never come here. A runtime's walker is a file of its own
 * and a case in collect_interpreted(). src/runtime/runtime.h is the other half.
 */
#pragma once

#include "jit.h"
#include "python.h"
#include "unwind/interpreted.h"

#define PLACES_PER_LOOP 64
#define PLACES_PER_CALL 8

/* Fills the runtime's scratch space with the thread's interpreted frames. */
GLOBAL collect_interpreted(int whole)
{
	struct runtime_scratch *runtime = get_runtime();
	struct scratch *scratch = get_scratch();
	const struct runtime_info *info;
	struct task_struct *task;
	struct mm_struct *mm;

	if (!scratch || !runtime)
		return false;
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
	task = scratch->task;
	mm = scratch->found.mm;
	runtime->seed = settings.seed ^ BPF_CORE_READ(mm, start_stack);
	runtime->native = whole ? hash_mix(runtime->seed + scratch->walk.stack.id,
					   scratch->walk.stack.frames[0].offset) :
				  0;
	runtime->epoch = scratch->epoch;
	runtime->found.file = scratch->met.file;
	runtime->found.count = 0;
	runtime->found.stop = STOP_COMPLETE;
	switch (info->kind) {
	case RUNTIME_PYTHON:
		python_collect(runtime, BPF_CORE_READ(task, pid));
		break;
	default:
		return false;
	}
	return true;
}

/* A call costs more than a step. */
GLOBAL place_few(void)
{
	struct runtime_scratch *runtime = get_runtime();
	struct scratch *scratch = get_scratch();

	if (!scratch || !runtime)
		return false;
	for (int i = 0; i < PLACES_PER_CALL; i++)
		if (!place_step(&scratch->walk, &runtime->placing, &runtime->found))
			return false;
	return true;
}

GLOBAL place_some(void)
{
	for (int i = 0; i < PLACES_PER_LOOP / PLACES_PER_CALL; i++)
		if (!place_few())
			return false;
	return true;
}

/* Adds what was collected to a walk that ended with @stop, and says how the whole has ended. */
GLOBAL place_interpreted(int stop)
{
	struct runtime_scratch *runtime = get_runtime();
	struct scratch *scratch = get_scratch();

	if (!scratch || !runtime)
		return stop;
	stop = place_start(&scratch->walk, &runtime->placing, &runtime->found, stop);
	for (int i = 0;
	     i <= (MAX_FRAMES + MAX_INTERPRETED_FRAMES) / PLACES_PER_LOOP && place_some(); i++)
		continue;
	return stop;
}

/* For a walk that userspace will finish: a copy of the stack holds nothing of the heap. */
GLOBAL send_interpreted(void)
{
	struct runtime_scratch *runtime = get_runtime();
	__u64 size;

	if (!runtime)
		return false;
	runtime->found.record_type = RECORD_INTERPRETED;
	runtime->found.cpu = bpf_get_smp_processor_id();
	size = offsetof(struct interpreted, frames) + runtime->found.count * sizeof(struct frame);
	opaque(size);
	return size <= sizeof(runtime->found) &&
	       !bpf_ringbuf_output(&ring, &runtime->found, size, wake_flag(false));
}

/* After the native walk or the scan of the stack. True if there are interpreted frames to add. */
INLINE bool consult_runtimes(struct scratch *scratch, enum stop stop)
{
	if (scratch->met.jit)
		label_jit();
	return scratch->met.file && collect_interpreted(stop == STOP_COMPLETE);
}
