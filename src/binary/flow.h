/* Follows the machine code of functions, to find the places where probes may go. */
#pragma once

#include "binary/architecture.h"
#include "binary/image.h"

struct flow {
	struct image *image;
	const struct architecture *architecture;
	struct unwind_builder functions; /* their bounds, and the rules of those that have CFI */
	struct section plt;
	bool go, has_landing_pads;
};

/* The instruction at @code's position, which moves past it. */
struct instruction_shape flow_next(const struct flow *flow, struct section *code);
/* The code of the function that @address is in, or none. */
struct section flow_function(const struct flow *flow, uint64_t address);

/*
 * Appends the return instructions of the function at @entry, and of those that it jumps to. There
 * are none if data could be taken for one. @all says that it has no other way to return.
 */
must_check bool flow_returns(const struct flow *flow, uint64_t entry, u64_vec *returns, bool *all);
/* Of the function at @entry. There is none if a jump may lead into it. */
struct lead flow_lead(const struct flow *flow, uint64_t entry);
/* Appends the functions that the resolver of an IFUNC chooses from, or none if that is not sure. */
must_check bool flow_choices(const struct flow *flow, uint64_t resolver, u64_vec *choices);
/* Where a Go function goes on once it has enough stack. @growers are what it calls for more. */
uint64_t flow_past_stack_check(const struct flow *flow, uint64_t entry, const u64_vec *growers);
