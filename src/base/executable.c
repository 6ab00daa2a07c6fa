#include "base/executable.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEFAULT_PATH "/bin:/usr/bin"

bool executable_is_at(const char *path, char resolved[PATH_MAX])
{
	struct stat status;

	if (stat(path, &status) || access(path, X_OK))
		return false;
	errno = EACCES;
	return S_ISREG(status.st_mode) && realpath(path, resolved);
}

bool executable_find(const char *name, char resolved[PATH_MAX])
{
	const char *folders = getenv("PATH");
	int code = ENOENT;

	if (strchr(name, '/'))
		return executable_is_at(name, resolved);
	for (folders = folders ? folders : DEFAULT_PATH; *name; folders++) {
		int len = (int)strcspn(folders, ":");
		char path[PATH_MAX];

		if (snprintf(path, sizeof(path), "%.*s%s%s", len, folders, len ? "/" : "", name) <
			    PATH_MAX &&
		    executable_is_at(path, resolved))
			return true;
		code = errno == EACCES ? EACCES : code;
		folders += len;
		if (!*folders)
			break;
	}
	errno = code;
	return false;
}
