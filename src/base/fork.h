/* A child process, and a socket for messages to it. */
#pragma once

#include "base/error.h"

/*
 * Returns in both processes, each with its own end in @socket; @pid is 0 in the child. Neither is
 * set on failure. @what names the child in messages.
 */
struct error *fork_with_socket(const char *what, pid_t *pid, int *socket);
/*
 * Kills that child and closes our end. One that does not end within a moment, as it hangs in the
 * kernel or gets no CPU, is not waited for.
 */
void end_child(pid_t pid, int *socket);
