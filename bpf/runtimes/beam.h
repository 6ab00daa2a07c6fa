/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Erlang's frames. The steps themselves are shared with the deferred walks, but for one. */
#pragma once

#include "core/process.h"
#include "runtime/beam/step.h"

#define BEAM_KNOWN_THREADS 4096

_Static_assert(sizeof(struct beam_walk) <= WALKER_BYTES, "it must fit");
_Static_assert((int)BEAM_BEGIN == RUNTIME_FRAME && (int)BEAM_END == RUNTIME_COLLECT, "the numbers");

/* The number of the scheduler that a thread was last found to be. It is checked before each use. */
ARRAY_MAP(beam_schedulers, BPF_MAP_TYPE_ARRAY, __u64, BEAM_KNOWN_THREADS);

/* Finds the thread's scheduler, by its registers, and so the process that it runs. */
INLINE enum beam_step beam_find_process(struct beam beam)
{
	__u64 *known = array_at(&beam_schedulers,
				scratch_of(beam.walk)->key.task.tid % BEAM_KNOWN_THREADS);
	const struct beam_layout *layout = beam.layout;
	struct beam_walk *state = beam.state;
	__u64 number, data;

	if (!known || state->scheduler > layout->scheduler_count)
		return beam_stop(beam, STOP_INTERPRETER);
	number = state->scheduler ? state->scheduler - 1 : *known;
	state->scheduler++;
	data = layout->schedulers + number * layout->scheduler_size;
	if (number >= layout->scheduler_count ||
	    beam_follow(beam, data) != state->registers - layout->x_registers)
		return BEAM_FIND_PROCESS;
	*known = number;
	data = beam_follow(beam, data + BEAM_CURRENT_PROCESS);
	if (data)
		return beam_enter_stack(beam, beam_follow(beam, data + state->stack_top));
	/* The process has just ended. */
	return state->in_stub ? beam_finish(beam) : beam_stop(beam, STOP_INTERPRETER);
}

INLINE int beam_after_step(struct scratch *scratch, const struct beam_walk *state,
			   enum beam_step next)
{
	if (next != BEAM_END)
		return RUNTIME_STEP(RUNTIME_BEAM, next);
	return state->stop == WALK_GENERATED ? RUNTIME_STEP(RUNTIME_JIT, RUNTIME_FRAME) :
					       after_frame(scratch, state->stop);
}

#define BEAM_STEP_FUNCTION(NUMBER, function)                                              \
	GLOBAL beam_step_##function(void)                                                 \
	{                                                                                 \
		struct runtime_scratch *runtime = get_runtime_for(RUNTIME_BEAM);          \
		struct scratch *scratch = get_scratch();                                  \
		struct beam beam;                                                         \
                                                                                          \
		if (!runtime || !scratch)                                                 \
			return STEP_DONE;                                                 \
		beam = (struct beam){ &scratch->walk, (const void *)runtime->info.layout, \
				      (void *)runtime->walker };                          \
		return beam_after_step(scratch, beam.state, beam_##function(beam));       \
	}

BEAM_STEPS(BEAM_STEP_FUNCTION)
BEAM_STEP_FUNCTION(BEAM_FIND_PROCESS, find_process)

#define BEAM_STEP_CASE(NUMBER, function) \
	case NUMBER:                     \
		return beam_step_##function();

INLINE int beam_step(__u32 number)
{
	switch (number) {
		BEAM_STEPS(BEAM_STEP_CASE)
		BEAM_STEP_CASE(BEAM_FIND_PROCESS, find_process)
	default:
		return STEP_COLLECT;
	}
}
