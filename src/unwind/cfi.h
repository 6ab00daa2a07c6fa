/* DWARF call frame information to unwind rules. */
#pragma once

#include "unwind/builder.h"

enum cfi_flavour {
	CFI_EH_FRAME,
	CFI_DEBUG_FRAME,
};

/* Adds every function of @section. Returns how many entries were too broken to use. */
size_t cfi_compile(struct unwind_builder *builder, struct section section,
		   enum cfi_flavour flavour);
/* The address of .eh_frame as .eh_frame_hdr gives it, or 0. */
uint64_t cfi_locate(struct section header);
