/*
 * FUSE keeps even root out of a mount that is another user's, or another user namespace's. That is
 * where rootless containers and AppImages have their files. A child therefore takes on the identity
 * of a process that may use the mount, and reads the file with no more than that one's rights. It
 * hands over a copy, since even an open file refuses a stranger's fstat() and read().
 */
#pragma once

#include <sys/stat.h>

#include "base/util.h"

/* The descriptors are -1 until they are set. */
struct borrowed_file {
	int path;     /* with O_PATH */
	int original; /* good for mmap() alone. Closing it can hang */
	int copy;     /* in memory, with the same mtime */
	/* The owner is the process's user if the file is theirs or their root's, or else NO_OWNER.
	 */
	struct stat status;
};

#define NO_BORROWED_FILE ((struct borrowed_file){ .path = -1, .original = -1, .copy = -1 })

/*
 * As open_path_in() and open_regular(), with the identity of @pid. Without a @name, @at is the
 * file. With a @limit of 0 no copy is made. On failure errno is EPERM if we may not take on that
 * identity, and EFBIG for a file of more than @limit bytes. Like any open it can hang.
 */
must_check bool stand_in_open(uint32_t pid, int at, const char *name, uint64_t limit,
			      struct borrowed_file *file);
void borrowed_file_close(struct borrowed_file *file);
/* Root's own mount lets us in, but not the sandbox's user. That needs a copy but no stand-in. */
bool is_refused_to_sandbox(int fd);
/* A copy in memory of @fd, which has @status. EFBIG as above. */
int copy_of(int fd, const struct stat *status, uint64_t limit);
/* Takes @fd, and gives it back or a copy that the sandbox may read. */
int file_for_sandbox(int fd, uint64_t limit);
/* As open_regular(), for the sandbox. With a @limit of 0 it gives the original and never a copy. */
int open_regular_for(uint32_t pid, int path_fd, uint64_t limit);
