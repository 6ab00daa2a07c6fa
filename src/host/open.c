#include "host/open.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "base/util.h"

#define RESERVED_DESCRIPTORS 48

int open_path_in(int root, const char *path)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC,
				.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };
	int fd = -1;

	/* EAGAIN means that a rename or a mount raced with a "..". */
	for (int tries = 0; tries < 8; tries++) {
		fd = (int)syscall(SYS_openat2, root, path, &how, sizeof(how));
		if (fd >= 0 || errno != EAGAIN)
			break;
	}
	return fd;
}

/* Such files look regular, but reading one may take messages away, or show the kernel's memory. */
static bool is_kernel_interface(const struct statfs *system)
{
	static const uint32_t types[] = { PROC_SUPER_MAGIC, SYSFS_MAGIC,	DEBUGFS_MAGIC,
					  TRACEFS_MAGIC,    SECURITYFS_MAGIC,	SELINUX_MAGIC,
					  SMACK_MAGIC,	    CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC,
					  BPF_FS_MAGIC,	    EFIVARFS_MAGIC,	PSTOREFS_MAGIC };

	for (size_t i = 0; i < COUNT_OF(types); i++)
		if ((uint32_t)system->f_type == types[i])
			return true;
	return false;
}

int open_regular(int path_fd)
{
	struct statfs system;
	struct stat status;
	char self[32];

	if (fstat(path_fd, &status))
		return -1;
	if (!S_ISREG(status.st_mode) ||
	    (!status.st_blocks && !fstatfs(path_fd, &system) && is_kernel_interface(&system))) {
		errno = ENOEXEC;
		return -1;
	}
	snprintf(self, sizeof(self), "/proc/self/fd/%d", path_fd);
	return open(self, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

size_t descriptors_raise(void)
{
	struct rlimit limit, raised;

	if (getrlimit(RLIMIT_NOFILE, &limit))
		return 0;
	raised = (struct rlimit){ limit.rlim_max, limit.rlim_max };
	return setrlimit(RLIMIT_NOFILE, &raised) ? limit.rlim_cur : raised.rlim_cur;
}

int descriptor_if_spare(int fd)
{
	struct rlimit limit;

	/* The kernel hands out the lowest free number, so a high one means that few are free. */
	if (fd >= 0 && (getrlimit(RLIMIT_NOFILE, &limit) ||
			(rlim_t)fd + RESERVED_DESCRIPTORS >= limit.rlim_cur))
		close_fd(&fd);
	return fd;
}
