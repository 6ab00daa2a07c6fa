/* An assembly's PE file, as the process has it in its memory. */
#pragma once

#include "runtime/dotnet/metadata.h"

struct assembly_image {
	uint64_t base;
	uint32_t size, flags; /* as a PEImageLayout has them */
};

struct assembly {
	bool has_metadata, has_lines;
	struct metadata metadata;
	struct metadata pdb; /* the one that it embeds */
};

/* NULL if it makes no sense. Borrowed for this reading. */
const struct assembly *assembly_read(struct memory_cache *cache, struct assembly_image image);
