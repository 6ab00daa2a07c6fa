/* Profiles that are written to memory, and read from it. */
#pragma once

#include "format/format.h"

typedef struct error *stream_fn(FILE *out, const void *what);

/* Sets @bytes, which is empty, to what @write writes. Free it in any case. */
struct error *write_to_memory(stream_fn *write, const void *what, struct buffer *bytes);
struct error *pprof_to_memory(const struct profile *profile, struct buffer *bytes);
/* Adds to a profile that has just been initialised. @name is for messages. */
struct error *pprof_from_memory(struct cursor bytes, const char *name, struct profile *profile);
