/* Folded stacks have no place for a unit, but their frames can give waits away. */
#pragma once

#include "profile/profile.h"

/* Whether the counts of a @profile that was read from those are microseconds of waits. */
bool folded_is_waits(const struct profile *profile);
