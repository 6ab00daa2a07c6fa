/* Raw frames to named locations. */
#pragma once

#include "catalogue/binaries.h"
#include "host/kernel_code.h"
#include "profile/profile.h"
#include "resolve/kernel_symbols.h"

/* What names the kernel's frames. */
struct kernel_source {
	const struct kernel_watch *watch;
	struct kernel_symbols *symbols; /* read from @path when they are first needed */
	const char *path;		/* a file in kallsyms' format, or NULL */
	bool changing;			/* they may have been read before the watch's last look */
	uint64_t shift;	 /* its addresses less the sampled ones: not 0 if it is of another boot */
	bool names_only; /* as in struct naming_options */
	const string_vec *probes; /* the names of the lowest addresses, or NULL */
};

/* A distinct frame, and where its location's id is to be put. */
struct site {
	struct frame frame;
	uint32_t *location;
};

struct site_run {
	const struct site *at; /* one file's, in order of offset */
	size_t count;
};

/* The naming of some frames, which goes on while the worker has its jobs. */
struct sites {
	struct binaries *binaries;
	const struct kernel_source *kernel;
	uint32_t *locations;
	uint64_t *starts; /* NULL, or beside @locations: where each frame's function begins */
	VEC(struct site) all;
	VEC(struct naming) namings; /* one for each file */
	size_t loaded;		    /* how many of those files are known to be */
	bool asked;
};

/*
 * Sets out to give each key of @frames, which are struct frame, a location in @profile, and to put
 * its id at the same index of @locations. Interpreted frames are left to interleave.h. Call
 * sites_free() in any case.
 */
struct error *sites_begin(struct sites *sites, const struct dict *frames, struct profile *profile,
			  uint32_t *locations);
/* Does what it can without waiting. Until it is @done, the caller keeps the worker's jobs going. */
struct error *sites_advance(struct sites *sites, bool *done);
void sites_free(struct sites *sites);
/* All of that, for a caller who has nothing else to do. */
struct error *sites_resolve(struct binaries *binaries, const struct kernel_source *kernel,
			    const struct dict *frames, struct profile *profile,
			    uint32_t *locations);
