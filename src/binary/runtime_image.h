/* Shows an ELF file to the runtimes, so that one of them may know it for its own. */
#pragma once

#include "abi/abi.h"
#include "binary/image.h"

/* @builder has the file's functions. @info must be zeroed, and stays so for most files. */
void runtime_of_image(struct image *image, const struct unwind_builder *builder,
		      struct runtime_info *info);
