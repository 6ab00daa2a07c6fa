/* Compares names with a query's patterns, in each of the ways that a user may spell them. */
#pragma once

#include "base/buffer.h"
#include "base/nearest.h"
#include "binary/job.h"

/* Each has a bit for each pattern. */
struct match {
	uint32_t literally, as_glob;
};

struct matcher {
	const char *patterns[MAX_PATTERNS];
	size_t count;
	bool exact;
	uint32_t globs, with_parameters, with_version;
	uint32_t literal;	/* those that some name has matched literally */
	struct nearest nearest; /* is offered every name, if it has one that is wanted */
	struct buffer name;	/* what to call the last that was compared */
	struct buffer symbol, scratch;
};

/* Borrows the strings of @patterns. */
void matcher_init(struct matcher *matcher, struct cursor patterns, bool exact);
/* False if memory has run out. */
must_check bool matcher_is_sound(const struct matcher *matcher);
void matcher_free(struct matcher *matcher);

/* @version is that of a dynamic symbol, or "". The cold part of a function matches nothing. */
struct match matcher_symbol(struct matcher *matcher, const char *symbol, const char *version);
/* For a name that is never mangled. */
struct match matcher_name(struct matcher *matcher, const char *name);

/* Once all have been compared: a pattern that is some function's very name is no glob. */
static inline uint32_t match_patterns(const struct matcher *matcher, struct match match)
{
	return match.literally | (match.as_glob & ~matcher->literal);
}

/* The length of @name without the arguments of a template, or an ABI tag, at its end. */
size_t name_stem(const char *name);
