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
