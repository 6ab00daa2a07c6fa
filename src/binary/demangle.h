#pragma once

#include "base/buffer.h"

/* Appends the C++, Rust or D name that @symbol stands for, without parameters; else @symbol itself.
 */
void demangle(struct buffer *out, const char *symbol);
/* Appends a C++ name with its parameters. False if @len bytes of @symbol are no such name. */
bool demangle_with_parameters(struct buffer *out, const char *symbol, size_t len);
