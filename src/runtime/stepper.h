/* What a runtime's step() works on: a copy of the stack, and the live process. */
#pragma once

#include "runtime/deferred_step.h"
#include "runtime/memory.h"
#include "runtime/runtime.h"

struct stepper {
	struct walk walk;
	struct stack_copy copy;
	int memory;
};

STEP bool walk_read(struct walk *walk, __u64 address, __u64 *value)
{
	return address % 8 == 0 && stack_copy_read(&((struct stepper *)walk)->copy, address, value);
}

STEP bool walk_read_memory(struct walk *walk, void *to, __u64 size, __u64 address)
{
	return memory_read(((struct stepper *)walk)->memory, to, size, address);
}
