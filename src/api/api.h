/* What stands behind the library's opaque types. */
#pragma once

#include "profile/profile.h"
#include "stacktally.h"

struct stacktally_profile {
	struct profile profile;
	struct dict warnings;
};

/* Takes @error, which may be NULL. */
struct stacktally_error *api_error(struct error *error);
