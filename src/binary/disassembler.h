/* Machine code as text. Each architecture's part is in a file of its own. */
#pragma once

#include <capstone/capstone.h>

#include "unwind/builder.h"

/* What an instruction does, as far as a listing shows it. */
struct instruction_shape {
	size_t size;	 /* at least 1 */
	uint64_t target; /* of a direct call or jump, or 0 */
};

struct architecture {
	uint16_t machine; /* as ELF numbers it */
	cs_arch arch;
	cs_mode mode;
	cs_opt_value syntax;
	/* Knows the size of what capstone does not know, so that the listing keeps in step. */
	struct instruction_shape (*shape)(struct section code);
};

extern const struct architecture architecture_x86_64;
