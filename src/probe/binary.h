/* The file that a uprobe or a USDT probe names. It is found, but never read. */
#pragma once

#include "base/error.h"

/*
 * Splits BINARY:FUNCTION, or with @usdt BINARY:PROVIDER:NAME, into two allocated strings. Without
 * a provider the @pattern is for any.
 */
struct error *probe_split(const char *spec, bool usdt, char **binary, char **pattern);

/*
 * Opens @name with O_PATH. It is a path, or a bare name such as libc, libssl.so.3 or python3. What
 * one of @pids has mapped comes first, then what lies under their roots, and then our own PATH and
 * libraries. The allocated @path is what process @pid calls it, or we do if that is 0.
 */
struct error *probe_binary_open(const char *name, const uint32_t *pids, size_t pid_count, int *fd,
				char **path, uint32_t *pid);
