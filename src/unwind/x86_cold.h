/* Finds the part of a function that the compiler has moved away as cold, without symbols. */
#pragma once

#include "unwind/builder.h"

/* The one of @builder's functions that @hot jumps into most, if that is often; else NULL. */
const struct unwind_function *x86_cold_part(const struct unwind_builder *builder,
					    struct section hot);
