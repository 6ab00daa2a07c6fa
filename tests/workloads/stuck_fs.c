/*
 * stuck_fs FOLDER FILE: mounts a file system that holds a copy of FILE, called "program". Prints a
 * line once it is mounted. After a line on its standard input it answers no more opens.
 */
#define FUSE_USE_VERSION 31
#include <errno.h>
#include <fcntl.h>
#include <fuse3/fuse.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int backing;

static int get_attributes(const char *path, struct stat *status, struct fuse_file_info *file)
{
	if (!strcmp(path, "/"))
		return stat("/", status);
	return strcmp(path, "/program") ? -ENOENT : fstat(backing, status);
}

static int open_file(const char *path, struct fuse_file_info *file)
{
	while (poll(&(struct pollfd){ .fd = STDIN_FILENO, .events = POLLIN }, 1, 0))
		pause();
	return 0;
}

static int read_file(const char *path, char *to, size_t size, off_t at, struct fuse_file_info *file)
{
	return (int)pread(backing, to, size, at);
}

static void *mounted(struct fuse_conn_info *connection, struct fuse_config *config)
{
	puts("mounted");
	fflush(stdout);
	return NULL;
}

int main(int argc, char **argv)
{
	const struct fuse_operations operations = {
		.getattr = get_attributes, .open = open_file, .read = read_file, .init = mounted
	};

	backing = argc == 3 ? open(argv[2], O_RDONLY) : -1;
	return backing < 0 ||
	       fuse_main(3, ((char *[]){ argv[0], "-f", argv[1], NULL }), &operations, NULL);
}
