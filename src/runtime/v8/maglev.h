/*
 * Before V8 14, Maglev's code has no table of positions. But each call and each failed check has an
 * exit for deoptimization, and the relocations give each exit's position.
 */
#pragma once

#include "runtime/v8/positions.h"

/* Between two such places it is that of the innermost function that has both. */
struct position v8_maglev_position(const struct heap *heap, const struct code *code,
				   struct cursor calls);
