/* Which JIT runtime a process is, and what it was not started with. */
#pragma once

#include "runtime/runtime.h"

/* Flags. They pass through the sandbox, and not every byte that it may send is a bool. */
struct jit_traits {
	uint8_t jvm, node;
	uint8_t refuses_attach;
	uint8_t lacks[LACK_COUNT];
};

/* @node says that it has such a binary. Reading /proc can take as long as the process likes. */
struct jit_traits jit_inspect(uint32_t pid, bool node);
