/* Taking powers away from the calling process. Each is false on failure. */
#pragma once

#include "base/util.h"

#define MAX_SANDBOX_OUTPUT (512 * MIB)
#define NO_OWNER UINT32_MAX

/* Closes every descriptor above standard error but @fds. */
must_check bool keep_only(const int *fds, size_t count);
/*
 * For a child that may hang in the kernel: it keeps only @fds, so it holds none of the user's pipes
 * open, and it leaves their terminal, its signals and our raised priority.
 */
must_check bool become_helper(const char *name, const int *fds, size_t count);
/* Leaves it no system calls but @calls, and the one to end. */
must_check bool allow_only(const int *calls, size_t count);
/* Has the kernel kill us when @parent ends. */
must_check bool die_with(pid_t parent);
/* Lets the private, writable memory of this process, or a child's, grow by @bytes. */
must_check bool limit_heap(uint64_t bytes);
/* Leaves the process no privileges, bounded memory, and no system calls but on what it has open. */
must_check bool sandbox_enter(pid_t parent);
/* Root takes the rights of @user, or of nobody for NO_OWNER. Others only drop capabilities. */
must_check bool become_user(uint32_t user, pid_t parent);
