/* The user's regular expressions. */
#pragma once

#include <regex.h>

#include "base/error.h"
#include "base/vec.h"

typedef VEC(regex_t) pattern_vec;

/* Compiles @text, as grep -E would, unless it is past the limits that keep that quick. */
struct error *patterns_add(pattern_vec *patterns, const char *text);
bool patterns_match(const pattern_vec *patterns, const char *name);
void patterns_free(pattern_vec *patterns);
