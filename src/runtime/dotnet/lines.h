/* From compiled code to IL by the JIT's record, and from IL to the source by a portable PDB. */
#pragma once

#include "runtime/dotnet/metadata.h"

#define DOTNET_NO_IL UINT32_MAX

struct dotnet_place {
	struct buffer file;
	uint32_t first_line, line;
};

/* The IL that lies @offset into the code whose header has @debug_info, or DOTNET_NO_IL. */
uint32_t dotnet_il_offset(struct memory_cache *cache, unsigned int major, uint64_t debug_info,
			  uint32_t offset);
/* Fills in as much of @place as the PDB says. */
void dotnet_find_place(const struct metadata *pdb, uint32_t method, uint32_t il,
		       struct dotnet_place *place);
