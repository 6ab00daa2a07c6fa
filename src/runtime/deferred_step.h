/* What stepper.h and replayer.h share of unwind/generated.h. A deferred walk keeps no frames. */
#pragma once

#include "unwind/generated.h"
#include "unwind/replay.h"

STEP __u64 walk_address_mask(void)
{
	return host_address_mask();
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
