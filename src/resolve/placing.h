/* Where interpreted frames stand among the native ones. It is for interleave.c. */
#pragma once

#include "resolve/interleave.h"

/* What an interleaver knows of each frame. */
enum {
	OF_RUNTIME = 1, /* a native frame in a runtime's binary */
	PLUMBING = 2,
	IN_LOOP = 4,
	INTERPRETED = 8,
	SCHEDULER = 16,
	MARKER = 32, /* it only begins an interpreter's frames, or ends a run */
};

static inline const struct frame *frame_of(const struct interleaver *interleaver, uint32_t id)
{
	return dict_key(interleaver->frames, id);
}

static inline const char *name_of(const struct interleaver *interleaver, uint32_t id)
{
	const struct profile *profile = interleaver->profile;
	size_t count;
	const struct profile_location *location =
		profile_location(profile, interleaver->locations[id], &count);

	return profile_string(profile,
			      profile_function(profile, location->lines[count - 1].function)->name);
}

/*
 * Puts the frames of @raw, of which the first @natives are native, in call order. Gives how many,
 * and may clear @raw->whole.
 */
size_t place_interpreted(const struct interleaver *interleaver, struct raw_stack *raw,
			 size_t natives, uint32_t *out);
