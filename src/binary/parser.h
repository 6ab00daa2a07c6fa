/* The unprivileged half of a job. job.h gives the formats. */
#pragma once

#include "base/buffer.h"
#include "binary/job.h"

/* Where the parser may ask the broker to look for a file. */
enum place {
	PLACE_BINARY,
	PLACE_TARGET_ROOT,
	PLACE_OUR_ROOT,
	PLACE_DEBUGINFOD, /* the path is a build id */
	PLACE_LOOSE,	  /* the ELF files of all debug folders, by number; there is no path */
	PLACE_DEBUG_DIR,  /* and those after it; an empty path is for one that is a file */
};

struct file_request {
	uint32_t place, number;
	char path[PATH_MAX];
};

struct parser {
	const struct naming_options *options;
	const char *path; /* the binary's, under the target's root */
	bool symbols_only;
	/* An open file, or -1. Anything but the binary itself is known to begin as ELF does. */
	int (*open)(const struct parser *parser, const struct file_request *request);
	int broker;
};

/* These are false if the job could not be done at all. */
must_check bool parser_load(const struct parser *parser, struct buffer *out);
must_check bool parser_name(const struct parser *parser, struct cursor input, struct buffer *out);
must_check bool parser_index(const struct parser *parser, struct cursor input, int output);
must_check bool parser_code(const struct parser *parser, struct cursor input, struct buffer *out);
must_check bool parser_points(const struct parser *parser, struct cursor input, struct buffer *out);
