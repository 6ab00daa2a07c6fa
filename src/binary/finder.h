/* The state of a JOB_POINTS, which its parts share. */
#pragma once

#include "binary/debug_file.h"
#include "binary/flow.h"
#include "binary/matcher.h"

/* A function or a USDT probe that some pattern matches. */
struct finding {
	uint64_t address;
	uint64_t semaphore; /* its offset in the file */
	const char *arguments;
	size_t name; /* in the finder's @names */
	struct match match;
	bool indirect; /* @address is the resolver of an IFUNC */
	bool chosen;   /* it is one of that resolver's choices */
	bool go;
};

struct finder {
	uint64_t asked; /* ASK_* */
	struct image binary;
	struct debug_file debug;
	struct matcher matcher;
	struct flow flow;
	VEC(struct finding) found;
	struct buffer names;
	u64_vec growers;   /* Go's morestack functions */
	u64_vec resolvers; /* of IFUNCs */
	size_t undecided;  /* the name of an IFUNC that could not be followed, or 0 */
	bool failed;
};

/* Keeps @finding if it has matched, under the name that the matcher has just given it. */
static inline void finder_add(struct finder *finder, struct finding finding)
{
	if (!finding.match.literally && !finding.match.as_glob)
		return;
	finding.name = finder->names.len;
	buffer_cstring(&finder->names, buffer_string(&finder->matcher.name));
	finder->failed |= !vec_push(&finder->found, finding);
}

static inline const char *finder_name(const struct finder *finder, size_t name)
{
	return name < finder->names.len ? finder->names.at + name : "";
}

/* Both compare every name of their kind with the patterns. */
void finder_seek_usdt(struct finder *finder);
void finder_seek_functions(struct finder *finder);
/* Moves the functions that were found to where their calls count once, and readies @flow. */
void finder_place_functions(struct finder *finder);
