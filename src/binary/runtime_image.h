/* Shows an ELF file to the runtimes, so that one of them may know it for its own. */
#pragma once

#include "abi/abi.h"
#include "binary/symbols.h"

/* A runtime may add to @builder and @symbols. @info must be zeroed, and stays so for most files. */
void runtime_of_image(struct image *image, struct unwind_builder *builder, struct symbols *symbols,
		      struct runtime_info *info);
