/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* .NET's frames. The steps themselves are shared with the deferred walks. */
#pragma once

#include "core/process.h"
#include "runtime/dotnet/step.h"

_Static_assert(sizeof(struct dotnet_walk) <= WALKER_BYTES, "it must fit");
_Static_assert((int)DOTNET_BEGIN == RUNTIME_FRAME && (int)DOTNET_SECTION == RUNTIME_OWN,
	       "their numbers");

INLINE int dotnet_after(struct scratch *scratch, const struct dotnet_walk *state,
			enum dotnet_step next)
{
	if (next == DOTNET_END && state->stop == WALK_GENERATED)
		return RUNTIME_STEP(RUNTIME_JIT, RUNTIME_FRAME);
	/* A process seldom reads the tables of its images. The sandbox's read maps their pages. */
	if (next == DOTNET_END && state->stop == STOP_INTERPRETER && scratch->may_defer)
		return after_frame(scratch, STOP_NO_TABLE);
	if (next == DOTNET_END)
		return state->stop ? after_frame(scratch, state->stop) : STEP_NATIVE;
	if (next == DOTNET_CALLER && state->chained && !--scratch->steps_left)
		return after_frame(scratch, STOP_DEPTH);
	return RUNTIME_STEP(RUNTIME_DOTNET, next);
}

#define DOTNET_STEP_FUNCTION(NUMBER, function)                                             \
	GLOBAL function##_step(void)                                                       \
	{                                                                                  \
		struct runtime_scratch *runtime = get_runtime_for(RUNTIME_DOTNET);         \
		struct scratch *scratch = get_scratch();                                   \
		struct dotnet clr;                                                         \
                                                                                           \
		if (!runtime || !scratch)                                                  \
			return STEP_DONE;                                                  \
		clr = (struct dotnet){ &scratch->walk, (const void *)runtime->info.layout, \
				       (void *)runtime->walker };                          \
		return dotnet_after(scratch, dotnet_state(clr), function(clr));            \
	}

DOTNET_STEP_FUNCTION(DOTNET_BEGIN, dotnet_begin)
DOTNET_STEPS(DOTNET_STEP_FUNCTION)

#define DOTNET_STEP_CASE(NUMBER, function) \
	case NUMBER:                       \
		return function##_step();

INLINE int dotnet_step(__u32 number)
{
	switch (number) {
		DOTNET_STEP_CASE(DOTNET_BEGIN, dotnet_begin)
		DOTNET_STEPS(DOTNET_STEP_CASE)
	default:
		return STEP_COLLECT;
	}
}
