/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Java's frames. The steps themselves are shared with the deferred walks. */
#pragma once

#include "core/process.h"
#include "runtime/hotspot/step.h"

_Static_assert(sizeof(struct java_walk) <= WALKER_BYTES, "it must fit");
_Static_assert((int)JAVA_BEGIN == RUNTIME_FRAME && (int)JAVA_FRAME == RUNTIME_OWN, "their numbers");

#if !HAS_LINK_REGISTER
GLOBAL java_seek(__u64 from, __u32 wanted, __u32 mask)
{
	struct runtime_scratch *runtime = get_runtime_for(RUNTIME_HOTSPOT);

	return runtime ? (int)seek_in_window((struct jvm){ .state = (void *)runtime->walker }, from,
					     wanted, mask) :
			 CODE_WINDOW;
}
#endif

INLINE int after_java_step(struct scratch *scratch, struct java_walk *state, enum java_step next)
{
	if (next == JAVA_END && state->stop == WALK_GENERATED)
		return RUNTIME_STEP(RUNTIME_JIT, RUNTIME_FRAME);
	/* What could not be read may only be paged out, and the sandbox's read brings it back. */
	if (next == JAVA_END && state->stop == STOP_INTERPRETER && scratch->may_defer)
		return after_frame(scratch, STOP_NO_TABLE);
	if (next == JAVA_END)
		return after_frame(scratch, state->stop);
	if (next == JAVA_FRAME && !--scratch->steps_left)
		return after_frame(scratch, STOP_DEPTH);
	return RUNTIME_STEP(RUNTIME_HOTSPOT, next);
}

#define JAVA_STEP_FUNCTION(NUMBER, function)                                            \
	GLOBAL hotspot_##function(void)                                                 \
	{                                                                               \
		struct runtime_scratch *runtime = get_runtime_for(RUNTIME_HOTSPOT);     \
		struct scratch *scratch = get_scratch();                                \
		struct jvm jvm;                                                         \
                                                                                        \
		if (!runtime || !scratch)                                               \
			return STEP_DONE;                                               \
		jvm = (struct jvm){ &scratch->walk, (const void *)runtime->info.layout, \
				    (void *)runtime->walker };                          \
		return after_java_step(scratch, jvm.state, function(jvm));              \
	}

JAVA_STEP_FUNCTION(JAVA_BEGIN, java_begin)
JAVA_STEPS(JAVA_STEP_FUNCTION)

#define JAVA_STEP_CASE(NUMBER, function) \
	case NUMBER:                     \
		return hotspot_##function();

INLINE int hotspot_step(__u32 number)
{
	switch (number) {
		JAVA_STEP_CASE(JAVA_BEGIN, java_begin)
		JAVA_STEPS(JAVA_STEP_CASE)
	default:
		return STEP_COLLECT;
	}
}
