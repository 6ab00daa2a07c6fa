/* The methods, files and lines of a JVM's frames. */
#pragma once

#include "runtime/hotspot/layout.h"
#include "runtime/runtime.h"

/* What naming needs beside the walk's layout. Offsets are named for their type and member. */
struct naming_layout {
	/* Each part of the debug information lies at an offset from the nmethod, or from a base. */
	struct nmethod_part {
		uint16_t base, offset; /* where those two are; a base of 0 is the nmethod */
		uint16_t bytes;	       /* of the offset, which with 8 is an address */
		uint16_t base_is_offset;
	} scopes, pcs, pcs_end, metadata;
	uint16_t const_flags, const_total_size;
	uint16_t source_name;	 /* of its index, in the pool or else in the class */
	uint16_t source_in_pool; /* a flag */
	uint16_t symbol_length, symbol_body;
	/* Where the JVM counts unloaded classes, or 0; and the count that no deferred walk is older
	 * than. */
	uint64_t unloaded, unloaded_before;
} __attribute__((may_alias));

_Static_assert(sizeof(struct naming_layout) <= sizeof(((struct process_state *)0)->kept),
	       "it must fit");

/* As struct runtime's. */
void hotspot_name_code(const struct process_state *state, struct memory_cache *cache,
		       struct frame frame, struct buffer *frames);
