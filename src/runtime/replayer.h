/* What a runtime's replay_frame() works on: the copy of the stack, and nothing of the process. */
#pragma once

#include "runtime/deferred_step.h"

STEP bool walk_read(struct walk *walk, __u64 address, __u64 *value)
{
	struct replay *replay = (struct replay *)walk;

	return address % 8 == 0 && replay->read(replay, address, value);
}

STEP bool walk_read_memory(struct walk *walk, void *to, __u64 size, __u64 address)
{
	(void)walk, (void)to, (void)size, (void)address;
	return false;
}
