#include "probe/kernel_fs.h"

#include <fcntl.h>
#include <linux/mount.h>
#include <mntent.h>
#include <sys/syscall.h>

#include "base/io.h"

/* ENOENT if there is none. */
static int open_mounted(const char *type)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	int root = -1, code = ENOENT;
	char line[2 * PATH_MAX];
	struct mntent mount;

	while (mounts && root < 0 && getmntent_r(mounts, &mount, line, sizeof(line))) {
		if (strcmp(mount.mnt_type, type) != 0)
			continue;
		root = open(mount.mnt_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		code = errno;
	}
	if (mounts)
		endmntent(mounts);
	errno = code;
	return root;
}

static int mount_apart(const char *type)
{
	autoclose int context = (int)syscall(SYS_fsopen, type, FSOPEN_CLOEXEC);

	if (context < 0 || syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0))
		return -1;
	return (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
}

int kernel_fs_open(const char *type)
{
	int root = open_mounted(type), code = errno;

	if (root < 0)
		root = mount_apart(type);
	if (root < 0 && errno != ENODEV)
		errno = code;
	return root;
}
