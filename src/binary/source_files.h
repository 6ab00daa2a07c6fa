/* JOB_SOURCE: source files, read with no more rights than their binary's owner has. */
#pragma once

#include "base/buffer.h"

/* Becomes @owner for good. @root is where the binary's own paths start. */
must_check bool source_files_read(uint32_t owner, pid_t parent, int root, struct cursor input,
				  struct buffer *out);
