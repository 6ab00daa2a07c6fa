/* The names of the containers that a run has met. They are kept, as their files end with them. */
#pragma once

#include "base/dict.h"
#include "base/error.h"
#include "host/engines.h"

/* All zeroes is an empty one. */
struct containers {
	struct dict known;
	size_t sought; /* at least as many as are being looked for */
};

/*
 * The names so far, which may all be "". It looks for them when the container is new, and lack of
 * memory shows in containers_poll(). They are borrowed until containers_evict().
 */
const struct container_names *containers_names(struct containers *containers,
					       const struct container *container);
/* Whether more of its names may still turn up. */
bool containers_seek(const struct containers *containers, const struct container *container);
/* Looks again for the names that are missing: a log file is made after its container has begun. */
struct error *containers_poll(struct containers *containers, uint64_t now);
/* Forgets those that nobody has asked for @since. */
void containers_evict(struct containers *containers, uint64_t since);
void containers_free(struct containers *containers);
