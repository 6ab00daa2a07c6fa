/* What a runtime's replay_frame() works on: the copy of the stack, and nothing of the process. */
#pragma once

#include "unwind/generated.h"
#include "unwind/replay.h"

STEP bool walk_read(struct walk *walk, __u64 address, __u64 *value)
{
	struct replay *replay = (struct replay *)walk;

	return address % 8 == 0 && replay->read(replay, address, value);
}

STEP __u64 walk_address_mask(void)
{
	return host_address_mask();
}

STEP bool walk_read_memory(struct walk *walk, void *to, __u64 size, __u64 address)
{
	(void)walk, (void)to, (void)size, (void)address;
	return false;
}

STEP bool walk_recall(struct walk *walk, __u64 key, __u16 *size)
{
	(void)walk, (void)key;
	*size = 0;
	return false;
}

STEP void walk_remember(struct walk *walk, __u64 key, struct frame frame, __u16 size)
{
	(void)walk, (void)key, (void)frame, (void)size;
}

STEP void walk_push_generated(struct walk *walk, struct frame frame)
{
	push_frame(&walk->stack, frame.file, frame.offset);
}
