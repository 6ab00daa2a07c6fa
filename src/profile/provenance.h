/* What a recording says of itself, as comments that pprof keeps and the report's overview shows. */
#pragma once

#include "profile/profile.h"

/* Adds "kernel: RELEASE" and, unless @command is empty, "command: WORDS". It ends with NULL. */
void provenance_note(struct profile *profile, char *const *command);
