/* What a runtime's step() works on: a copy of the stack, and the live process. */
#pragma once

#include "runtime/memory.h"
#include "runtime/runtime.h"
#include "unwind/generated.h"
#include "unwind/replay.h"

struct stepper {
	struct walk walk;
	struct stack_copy copy;
	int memory;
};

STEP bool walk_read(struct walk *walk, __u64 address, __u64 *value)
{
	return address % 8 == 0 && stack_copy_read(&((struct stepper *)walk)->copy, address, value);
}

STEP __u64 walk_address_mask(void)
{
	return host_address_mask();
}

STEP bool walk_read_memory(struct walk *walk, void *to, __u64 size, __u64 address)
{
	return memory_read(((struct stepper *)walk)->memory, to, size, address);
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
