/* Which JIT runtime a process is, and what it was not started with. */
#pragma once

#include "base/util.h"

enum jit_lack {
	LACKS_JVM_FRAME_POINTER,
	LACKS_JVM_MAP,
	LACKS_NODE_MAP,
	LACKS_NODE_FRAMES,
	LACK_COUNT,
};

/* Flags. They pass through a parser, and not every byte that it may send is a bool. */
struct jit_traits {
	uint8_t jvm, node;
	uint8_t refuses_attach;
	uint8_t lacks[LACK_COUNT];
	uint8_t inspected;
};

/* Each goes after "PID N": what the lack costs and, after a semicolon, the flag that mends it. */
extern const char *const jit_lack_texts[LACK_COUNT];

/*
 * It reads the process's memory through /proc, which can take as long as the process likes. @node
 * says that its program is Node's, whatever the file is called.
 */
struct jit_traits jit_inspect(uint32_t pid, bool node);
