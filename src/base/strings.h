/* A string_vec that owns its strings. */
#pragma once

#include "base/vec.h"

/* Appends a copy of at most @len bytes of @text. */
must_check bool strings_add(string_vec *strings, const char *text, size_t len);
/* Also frees the repeats. */
void strings_sort(string_vec *strings);
bool strings_have(const string_vec *sorted, const char *text);
void strings_free(string_vec *strings);
