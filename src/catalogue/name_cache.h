/* What the parser has said of frames in earlier intervals, so that it need not be asked again. */
#pragma once

#include "abi/abi.h"
#include "base/buffer.h"
#include "base/dict.h"

/* All zeroes keeps nothing. */
struct name_cache {
	size_t max_bytes;
	uint64_t since;	    /* no answer is older */
	struct dict places; /* a struct frame to where its answer is in @answers */
	struct buffer answers;
};

/*
 * Empties the cache first if it is full, or if it holds another answer for @frame, as after a debug
 * file has been installed. Lack of memory only empties it too.
 */
void name_cache_put(struct name_cache *cache, const struct frame *frame, struct cursor answer);
/* Empty if there is none. Borrowed until the next change. */
struct cursor name_cache_get(const struct name_cache *cache, const struct frame *frame);
/* Empties it every ten minutes, as a debug file may have been installed. */
void name_cache_expire(struct name_cache *cache, uint64_t now);
void name_cache_clear(struct name_cache *cache);
