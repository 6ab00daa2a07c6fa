/* The search for separate debug files. Only a file whose build id or checksum matches is taken. */
#pragma once

#include "binary/image.h"
#include "binary/parser.h"

#define DEBUG_ROOT "/usr/lib/debug"

/* What a binary says of its debug file. The strings are borrowed, and may be empty. */
struct debug_link {
	const char *build_id, *name;
	uint32_t crc;
};

struct debug_file {
	struct image image;
	struct file_request found_at;
};

struct debug_link debug_link_of(struct image *binary);
/* A @thorough search also tries every file of the debug folders, and debuginfod if that is allowed.
 */
must_check bool debug_file_find(const struct parser *parser, const struct debug_link *link,
				bool thorough, struct debug_file *file);
/* Finds the file into which dwz moved what @user shares with others. */
must_check bool debug_file_find_shared(const struct parser *parser, struct debug_file *user,
				       struct debug_file *shared);
void debug_file_close(struct debug_file *file);
