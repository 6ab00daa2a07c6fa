/* The kernel's file systems for tracing, whether or not they are mounted. */
#pragma once

/*
 * The root of @type, which is "tracefs" or "debugfs", or -1 with errno set. A mount that is made
 * for this is in no namespace, and ends with the descriptor. ENODEV means that the kernel lacks
 * it, and ENOENT that it is not mounted and that we may not mount it.
 */
int kernel_fs_open(const char *type);
