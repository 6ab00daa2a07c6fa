/* What a runtime has said of the generated_frame()s of one process. */
#pragma once

#include "abi/abi.h"
#include "base/buffer.h"
#include "base/dict.h"

/* All zeroes is an empty one. */
struct code_names {
	struct dict frames;    /* a struct frame to a struct code_name */
	struct dict functions; /* each one's code_frame, without a line */
	struct dict chains;    /* of inlined calls: pairs of a function's number and a line */
	size_t pruned;	       /* its bytes after the last pruning */
};

/* True if @frame has no name, and the runtime has not been asked since @since. */
bool code_names_want(struct code_names *names, struct frame frame, uint64_t since, uint64_t now);
/* Adds frames, each with a block of code_frames. */
void code_names_add(struct code_names *names, struct cursor answers);
/* Identifies the code_frames of @frame until the next pruning. NULL if it has none. */
const void *code_names_find(struct code_names *names, struct frame frame, uint64_t now);
/* Writes those. */
void code_names_write(const struct code_names *names, struct frame frame, struct buffer *frames);
/* Drops what was last wanted or found before @time, if there may be much of it. */
void code_names_prune(struct code_names *names, uint64_t time);
bool code_names_failed(const struct code_names *names);
size_t code_names_bytes(const struct code_names *names);
void code_names_free(struct code_names *names);
