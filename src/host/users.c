#include "host/users.h"

#include <fcntl.h>
#include <pwd.h>

#include "base/io.h"
#include "host/open.h"

/* Finds the user @name or, if that is NULL, *@user. */
static bool search(int root, const char *name, uid_t *user, char home[PATH_MAX])
{
	autoclose int path = open_path_in(root, "etc/passwd");
	autoclose int fd = path < 0 ? -1 : open_regular(path);
	scoped(close_file) FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
	struct passwd entry, *found;
	char line[PATH_MAX];

	if (file)
		take_fd(&fd);
	while (file && !fgetpwent_r(file, &entry, line, sizeof(line), &found)) {
		if (name ? strcmp(entry.pw_name, name) != 0 : entry.pw_uid != *user)
			continue;
		*user = entry.pw_uid;
		snprintf(home, PATH_MAX, "%s", entry.pw_dir ? entry.pw_dir : "");
		return true;
	}
	return false;
}

bool user_named(const char *name, uid_t *user)
{
	autoclose int root = open("/", O_PATH | O_CLOEXEC);
	const struct passwd *entry = NULL;
	char home[PATH_MAX];

	if (search(root, name, user, home))
		return true;
#ifndef STATIC_BUILD
	entry = getpwnam(name);
#endif
	if (entry)
		*user = entry->pw_uid;
	return entry;
}

bool user_home(int root, uid_t user, char home[PATH_MAX])
{
	return search(root, NULL, &user, home) && *home;
}
