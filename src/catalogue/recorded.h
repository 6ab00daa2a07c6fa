/* Binaries that a recording names, which may have changed or gone since it was made. */
#pragma once

#include "catalogue/binaries.h"

/* What the recording knows. A file is taken if its build id matches or, without one, the rest. */
struct recorded_file {
	uint64_t id; /* any that has FILE_REAL set */
	const char *path, *build_id;
	uint64_t inode, generation; /* 0 if unknown */
	uint64_t recorded;	    /* it was not changed after this; 0 if unknown */
	bool same_kernel;	    /* without a build id, our own vDSO will do */
};

/* Starts to load it from its path, and does not wait. */
struct error *recorded_begin(struct binaries *binaries, const struct recorded_file *file);
/*
 * Waits for that, and if need be tries each --debug-dir and perf's cache there. If none of them is
 * right, the binary is unusable and its @trouble says so.
 */
struct error *recorded_finish(struct binaries *binaries, const struct recorded_file *file);
/* Whether @actual is what perf, which keeps 20 bytes and may pad them, has as @recorded. */
bool build_id_matches(const char *recorded, const char *actual);
