/* How the binaries of an architecture are read. Every build reads those of all. */
#pragma once

#include <capstone/capstone.h>

#include "binary/job.h"
#include "unwind/builder.h"

/* From FLOW_JUMP on, control does not reach the next instruction. */
enum instruction_flow {
	FLOW_ON,
	FLOW_PADDING,
	FLOW_BRANCH,
	FLOW_CALL,
	FLOW_CALL_THROUGH,
	FLOW_JUMP,
	FLOW_JUMP_THROUGH,
	FLOW_RETURN,
	FLOW_TRAP,
	FLOW_INVALID,
};

/* What an instruction does, as far as listings and probes need it. */
struct instruction_shape {
	size_t size;	 /* at least 1 */
	uint64_t target; /* of a direct call or jump, or 0 */
	bool plain;	 /* it only computes */
	enum instruction_flow flow;
};

struct plt_stub {
	uint64_t slot; /* in the GOT, or 0 if this is no stub */
	uint64_t start, size;
};

struct architecture {
	uint16_t machine; /* as ELF numbers it */
	uint32_t irelative, jump_slot, glob_dat;
	cs_arch arch;
	cs_mode mode;
	cs_opt_value syntax;
	/* Knows the size of what capstone does not know, so that the listing keeps in step. */
	struct instruction_shape (*shape)(struct section code);
	/* The stub that loads its slot with the instruction at @plt's position. */
	struct plt_stub (*stub)(struct section plt);
	/* Whether an indirect @jump goes to a sum, as a switch with a table of distances does. */
	bool (*is_switch)(struct cursor previous, struct cursor jump);
	/* Appends the addresses that @code computes from its own. False if memory runs out. */
	bool (*addresses_taken)(struct section code, u64_vec *addresses);
	/* Of the function at @code's position, whatever jumps there are. NULL if none has one. */
	struct lead (*lead)(struct cursor code);
};

struct lead lead_x86_64(struct cursor code);

extern const struct architecture architecture_x86_64, architecture_arm64;

/* NULL for any other. */
static inline const struct architecture *architecture_of(uint16_t machine)
{
	return machine == architecture_x86_64.machine ? &architecture_x86_64 :
	       machine == architecture_arm64.machine  ? &architecture_arm64 :
							NULL;
}
