/* The names that V8 gives its code. */
#pragma once

#include "base/buffer.h"

/*
 * Takes "JS:*parse /app/a.js:7:12" apart, so that all tiers of a function are one. False, with
 * nothing changed, for any other name.
 */
bool v8_split_name(const char *full, struct buffer *name, struct buffer *file, uint32_t *line);
/* Appends what stands for the name of a function that has none. */
void v8_name_anonymous(struct buffer *name, const char *file, uint32_t line);
