/* Byte strings that are kept once each, and freed by mark and sweep. All zeroes is an empty set. */
#pragma once

#include "base/dict.h"

struct blobs {
	struct dict by_hash;
	uint64_t bytes;
	bool failed; /* memory ran out */
};

/* A copy with a NUL after it, aligned to 8 bytes. "" if @len is 0, and when memory runs out. */
const char *blobs_keep(struct blobs *blobs, const void *bytes, size_t len);
/* Saves what blobs_keep() gave for @len bytes from the next sweep. */
void blobs_mark(const void *kept, size_t len);
void blobs_sweep(struct blobs *blobs);
void blobs_free(struct blobs *blobs);
