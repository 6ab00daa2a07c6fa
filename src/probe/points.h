/* The places in a binary where a uprobe can go. The sandboxed parser finds them. */
#pragma once

#include "binary/jobs.h"

/* Where a USDT probe has one of its arguments. */
struct point_argument {
	enum {
		ARGUMENT_UNKNOWN, /* there is none of that number, or its form is not understood */
		ARGUMENT_CONSTANT,
		ARGUMENT_REGISTER,
		ARGUMENT_MEMORY, /* at the register's value plus @value */
	} place;
	uint32_t reg; /* its offset in the kernel's struct pt_regs */
	int64_t value;
	uint8_t size; /* in bytes */
	bool is_signed;
};

/* All offsets are the file's. */
struct point {
	char *name; /* demangled, or PROVIDER:NAME */
	uint32_t
		patterns; /* a bit for each of the query's that it matches; aliases are one point */
	uint64_t offset;  /* in Go, past the check of the stack, which runs again after it grows */
	uint64_t semaphore; /* of a USDT probe, or 0 */
	struct point_argument argument;
	/* Its return instructions, with those of this file's functions that it ends by jumping to.
	 */
	u64_vec returns;
	bool all_returns; /* no call of it can return by any other */
	struct lead lead;
};

struct points {
	VEC(struct point) all; /* ascending */
	uint64_t matches;      /* which is more than their number if the query's @most was passed */
	string_vec nearest;    /* if nothing matches: the names most like the first pattern */
	bool go;
};

struct point_query {
	bool usdt;
	const char *const *patterns; /* at most 32 names or globs, mangled or not */
	size_t pattern_count;
	uint32_t argument; /* of USDT probes, from 1; or 0 */
	bool returns;	   /* find them, and the lead */
	bool exact;	   /* the patterns are for symbols' own names, and nothing is nearest */
	bool aliases;	   /* each name is a point of its own, as for a list */
	size_t most;	   /* or 0 for all */
};

/*
 * @binary is open with O_PATH, and borrowed. @path is what process @pid calls it, or we do if that
 * is 0. It steps @jobs until the answer is there. Call points_free() in any case.
 */
struct error *points_find(struct jobs *jobs, int binary, const char *path, uint32_t pid,
			  const struct point_query *query, struct points *points);
void points_free(struct points *points);
