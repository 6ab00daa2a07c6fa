/* The kinds of line that perf script prints. Which fields they have is the user's choice. */
#pragma once

#include <limits.h>

#include "base/util.h"

struct token {
	const char *at;
	size_t len;
};

/* COMM [PID/]TID [[CPU]] [TIME:] [PERIOD] [EVENT:] REST. What is absent is empty, or 0. */
struct script_header {
	struct token comm, pid, tid, event;
	uint64_t period;
	const char *rest; /* a tracepoint's text, or the only frame */
	bool timed;	  /* it has a time that is not 0 */
	bool anchored;	  /* it has a time or an event */
};

/* HEX [SYMBOL[+0xOFFSET]] [(OBJECT)] */
struct script_frame {
	uint64_t address;
	struct token symbol, object;
	bool inlined;
};

/* FILE:LINE under a frame, from -F +srcline. Both are empty if perf knew none. */
struct script_source {
	struct token file;
	uint32_t line;
	bool inlined;
};

#define UNNAMED_SIZE (NAME_MAX + 3)

/* Text has no functions' starts, so all unnamed code of @object is one frame, with this name. */
const char *script_unnamed(const char *object, char name[UNNAMED_SIZE]);

must_check bool script_parse_header(const char *line, struct script_header *header);
must_check bool script_parse_frame(const char *line, struct script_frame *frame);
must_check bool script_parse_source(const char *line, struct script_source *source);

static inline bool token_is(struct token token, const char *text)
{
	return token.len == strlen(text) && !memcmp(token.at, text, token.len);
}
