/* The host's users. A static build cannot ask the name service, and knows only /etc/passwd. */
#pragma once

#include <limits.h>

#include "base/util.h"

must_check bool user_named(const char *name, uid_t *user);
/* By the /etc/passwd below @root, which never waits for a server. */
must_check bool user_home(int root, uid_t user, char home[PATH_MAX]);
