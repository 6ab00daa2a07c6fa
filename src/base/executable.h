/* Finding a program as execvp will, so that a wrong name can fail early. */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* Both are false, with errno set, if there is none that may be run. */
bool executable_is_at(const char *path, char resolved[PATH_MAX]);
/* Searches PATH, unless @name has a slash. */
bool executable_find(const char *name, char resolved[PATH_MAX]);
