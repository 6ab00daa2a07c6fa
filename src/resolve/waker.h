/* From the stack in which a thread was woken to the frames that say who did it. */
#pragma once

#include "abi/abi.h"
#include "profile/profile.h"

/*
 * Turns @stack, which is @task's with its leaf first, into the leaf end of the waiter's. It needs
 * room for two more frames, and becomes empty if the waker cannot be told. False unless the task
 * itself is the waker.
 */
bool waker_arrange(struct profile *profile, const struct task_key *task, bool hide_kernel,
		   uint32_t *stack, size_t *depth);
/*
 * Whether a thread with that @stack waits for Python's GIL or for a Java monitor. Those time out
 * only to try again, whereas any other wait that times out was for the timer.
 */
bool waker_is_awaited(const struct profile *profile, const uint32_t *stack, size_t depth);
/* Makes @stack the leaf end of a wait that a timer has ended, and gives its depth. */
size_t waker_timer(struct profile *profile, uint32_t *stack);
