/* The names that any process may give its generated code, in a perf map or a jitdump. */
#pragma once

#include "runtime/runtime.h"

/* With privileges: sets the reading's file. */
void jit_open(struct reading *reading);
/* In the sandbox: adds code_map.h's entries from that @file. */
bool jit_read(struct reading *reading, int file, struct buffer *entries);
