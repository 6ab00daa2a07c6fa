/* Functions that are known only by their addresses, which mean nothing in another build. */
#pragma once

#include "profile/profile.h"

#define UNNAMED_PREFIX "[unnamed in "

/* Makes one function, [unnamed in BINARY], of those in each binary that has been rebuilt. */
struct error *unnamed_gather(struct profile profiles[2]);
/* Whether @name is that of profile_add_placeholder(). */
bool is_placeholder(const char *name);
