/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* JavaScript's frames. The steps themselves are shared with the deferred walks. */
#pragma once

#include "core/process.h"
#include "runtime/v8/step.h"

_Static_assert(sizeof(struct v8_walk) <= WALKER_BYTES, "it must fit");
_Static_assert((int)V8_BEGIN == RUNTIME_FRAME && (int)V8_EDGE == RUNTIME_OWN, "their numbers");

/* Whether the native step would only hand the caller's frame back. */
INLINE bool stays_in_v8(const struct walk *walk, const struct v8_walk *state)
{
	return walk->runtime_rule ? walk->regs.pc == state->pc :
				    walk->regs.pc - walk->mapping.start - 1 <
					    walk->mapping.end - walk->mapping.start;
}

INLINE int after_v8_step(struct scratch *scratch, struct v8 v8, enum v8_step last,
			 enum v8_step next)
{
	const struct v8_walk *state = v8.state;
	int step;

	if (next != V8_END)
		return RUNTIME_STEP(RUNTIME_V8, next);
	if (state->stop == WALK_GENERATED)
		return RUNTIME_STEP(RUNTIME_JIT, RUNTIME_FRAME);
	step = after_frame(scratch, state->stop);
	if (step != STEP_NATIVE || !stays_in_v8(&scratch->walk, state))
		return step;
	return RUNTIME_STEP(RUNTIME_V8, last == V8_FUNCTION ? begin_caller(v8) : V8_BEGIN);
}

#define V8_STEP_FUNCTION(NUMBER, function)                                            \
	GLOBAL v8_##function(void)                                                    \
	{                                                                             \
		struct runtime_scratch *runtime = get_runtime_for(RUNTIME_V8);        \
		struct scratch *scratch = get_scratch();                              \
		struct v8 v8;                                                         \
                                                                                      \
		if (!runtime || !scratch)                                             \
			return STEP_DONE;                                             \
		v8 = (struct v8){ &scratch->walk, (const void *)runtime->info.layout, \
				  (void *)runtime->walker, runtime->near };           \
		return after_v8_step(scratch, v8, NUMBER, function(v8));              \
	}

V8_STEP_FUNCTION(V8_BEGIN, js_begin)
V8_STEPS(V8_STEP_FUNCTION)

#define V8_STEP_CASE(NUMBER, function) \
	case NUMBER:                   \
		return v8_##function();

INLINE int v8_step(__u32 number)
{
	switch (number) {
		V8_STEP_CASE(V8_BEGIN, js_begin)
		V8_STEPS(V8_STEP_CASE)
	default:
		return STEP_COLLECT;
	}
}
