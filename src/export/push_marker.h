/*
 * What has become of each part of a queued dump: a byte for each, in its marker. Parts beyond the
 * marker's end are owed. 0.1.0 wrote only lengths, so its markers read the same.
 */
#pragma once

#include "base/buffer.h"

enum part_state {
	PART_TAKEN = 0,
	PART_REFUSED = '!',
	PART_OWED = 'o',
	PART_ASIDE = 'a', /* it failed though the server took others, so it waits by itself */
};

struct marker {
	int fd;
	struct buffer states;
};

/* False, with errno, on failure. Call marker_close() in any case. */
must_check bool marker_open(struct marker *marker, int queue, const char *name);
void marker_close(struct marker *marker);
/* Whether that part is never to be sent again. */
bool marker_is_settled(const struct marker *marker, size_t part);
/* Whether any part has been noted as @state. */
bool marker_has(const struct marker *marker, enum part_state state);
/* False, with errno, on failure. */
must_check bool marker_note(struct marker *marker, size_t part, enum part_state state);
