/*
 * A raw stack to its locations: names generated code, puts interpreted frames among the native
 * ones, and hides what only serves to run them.
 */
#pragma once

#include "catalogue/binaries.h"
#include "catalogue/processes.h"
#include "profile/profile.h"

/* What names the frames of runtimes. */
struct runtime_source {
	struct processes *processes;
	bool walked;	/* the kernel side walked interpreters, as it does not for perf */
	bool internals; /* hide nothing */
};

struct interleaver {
	const struct runtime_source *source;
	struct binaries *binaries;
	struct profile *profile;
	const struct dict *frames; /* struct frame */
	uint32_t *locations;	   /* of each of those */
	const uint64_t *starts;	   /* and where its function begins, if it is native */
	uint8_t *traits;
	uint64_t now;
	struct dict generated; /* where a process has some frames, to their location + 1 */
};

/*
 * Completes @locations, in which sites_resolve() has put the native frames, from @functions: ids
 * to the struct buffer of a function_record. Call interleaver_free() in any case.
 */
struct error *interleaver_prepare(struct interleaver *interleaver, const struct dict *functions);
void interleaver_free(struct interleaver *interleaver);

struct raw_stack {
	const uint32_t *ids; /* in @frames, in the order of struct stack */
	size_t depth;
	struct sampled_in when;
	struct runtime_process *process; /* that of @when, or NULL */
	bool broken; /* an interpreter's frames end early, though the native ones go on */
	bool whole, waiting;
};

/*
 * Fills @out, leaf first, and gives its depth, which is at most that of @raw. Clears @raw->whole if
 * native frames are left out because their order among the interpreted ones is not known.
 */
size_t interleave(struct interleaver *interleaver, struct raw_stack *raw, uint32_t *out);
