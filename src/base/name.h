/* Long function names, shortened so that the method stays. src/page/names.js does the same. */
#pragma once

#include "base/buffer.h"

#define ELLIPSIS "\u2026"

/* Both set @out from the clean text @name, and give it. This one leaves out template arguments. */
const char *name_fold(struct buffer *out, const char *name);
/* At most @characters, which is 3 or more. Template arguments go first, then parameters, then
 * scopes. */
const char *name_fit(struct buffer *out, const char *name, size_t characters);
/* Whether @name has @text in it. An ellipsis in @text stands for whatever was left out. */
bool name_has(const char *name, const char *text);
