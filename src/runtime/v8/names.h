/* Names the frames that V8's steps have recorded. */
#pragma once

#include "runtime/runtime.h"

void v8_name_code(const struct process_state *state, struct memory_cache *cache, struct frame frame,
		  struct buffer *frames);
