/* The names and lines of Erlang's functions, from the tables that the loader makes. */
#pragma once

#include "runtime/beam/layout.h"
#include "runtime/memory.h"
#include "runtime/runtime.h"

#define BEAM_ATOM_BYTES 1024 /* 255 characters of UTF-8, and a NUL */

static inline bool beam_is_atom(uint64_t term)
{
	return (term & 0x3f) == 0xb;
}

must_check bool beam_atom_name(const struct beam_layout *layout, struct memory_cache *cache,
			       uint64_t number, char name[BEAM_ATOM_BYTES]);
/* The table of the active code index. False if it makes no sense. */
must_check bool beam_active_ranges(const struct beam_layout *layout, int memory,
				   struct beam_ranges *ranges);
void beam_name_code(const struct process_state *state, struct memory_cache *cache,
		    struct frame frame, struct buffer *frames);
