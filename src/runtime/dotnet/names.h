#pragma once

#include "runtime/runtime.h"

/* The name_code() of struct runtime. */
void dotnet_name_code(const struct process_state *state, struct memory_cache *cache,
		      struct frame frame, struct buffer *frames);
