/* Which function of WebAssembly an address is in. */
#pragma once

#include "runtime/v8/heap.h"

/* Writes its code_frame. Without an @instance it is sought in the modules that were met before. */
bool v8_write_wasm(const struct heap *heap, uint64_t instance, uint64_t address,
		   struct buffer *frames);
