/* Which frame of a stack its user would know: the innermost that is no library's or runtime's. */
#pragma once

#include "profile/profile.h"

/* Of some frames. A better one is of a higher rank, and of equals the innermost. */
struct own_frame {
	uint32_t function; /* DICT_NONE if there are no frames */
	uint8_t rank;
	bool contends;	 /* some frame takes a mutex, as opposed to waiting for a condition */
	bool in_python;	 /* some frame is Python's */
	bool accepts;	 /* some frame waits for a connection */
	bool in_jvm;	 /* some frame is in libjvm */
	bool beyond_jvm; /* some frame is missing, or is neither that, libc's nor the kernel's */
};

struct own_code {
	const struct profile *profile;
	struct own_frame *locations; /* by location */
};

/* Call own_code_free() in any case. */
struct error *own_code_init(struct own_code *code, const struct profile *profile);
void own_code_free(struct own_code *code);
/* Looks at @count locations, from @leaf on in steps of @step. */
struct own_frame own_code_find(const struct own_code *code, const uint32_t *leaf, size_t count,
			       int step);
