/* Raw frames to named locations. */
#pragma once

#include "host/kernel_code.h"
#include "profile/profile.h"
#include "resolve/binaries.h"

/* A distinct frame, and where its location's id is to be put. */
struct site {
	struct frame frame;
	uint32_t *location;
};

struct site_run {
	const struct site *at; /* one file's, in order of offset */
	size_t count;
};

/*
 * Gives each key of @frames, which are struct frame, a location in @profile, and puts its id at
 * the same index of @locations. Waits for the loads that are still under way.
 */
struct error *sites_resolve(struct binaries *binaries, struct kernel_watch *watch,
			    const struct table *frames, struct profile *profile,
			    uint32_t *locations);
