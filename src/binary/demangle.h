#pragma once

#include "base/buffer.h"

/* Appends the C++, Rust or D name that @symbol stands for, without parameters; else @symbol itself.
 */
void demangle(struct buffer *out, const char *symbol);
