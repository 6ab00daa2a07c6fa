/* Opening files that other users control. All of these give -1 and set errno on failure. */
#pragma once

#include <stddef.h>

/* Finds @path with O_PATH, as a process whose root is @root would. Opens no device or FIFO. */
int open_path_in(int root, const char *path);
/* Opens @path_fd to read if it is regular, and not of procfs or the like. Waits for no lease. */
int open_regular(int path_fd);

/* Raises the soft limit on descriptors as far as it goes, and returns it. */
size_t descriptors_raise(void);
/* For a descriptor that is only nice to have: closes it and gives -1 when few others are left. */
int descriptor_if_spare(int fd);
