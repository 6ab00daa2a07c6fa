/* How the binaries of an architecture are read. Every build reads those of all. */
#pragma once

#include <capstone/capstone.h>

#include "unwind/builder.h"

/* What an instruction does, as far as a listing shows it. */
struct instruction_shape {
	size_t size;	 /* at least 1 */
	uint64_t target; /* of a direct call or jump, or 0 */
	bool plain;	 /* it only computes */
	bool jumps;	 /* to @target, always, and not to come back */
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
};

extern const struct architecture architecture_x86_64, architecture_arm64;

/* NULL for any other. */
static inline const struct architecture *architecture_of(uint16_t machine)
{
	return machine == architecture_x86_64.machine ? &architecture_x86_64 :
	       machine == architecture_arm64.machine  ? &architecture_arm64 :
							NULL;
}
