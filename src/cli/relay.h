/*
 * A process that may not raise its priority can still leave the session that it shares with the
 * load: the scheduler gives each session a share. Only a child can always do so, and only before it
 * has threads, so this cannot wait for the load. The parent stays behind to take the terminal's
 * signals and the exit status.
 */
#pragma once

#include <sys/signalfd.h>

#include "base/error.h"

/* Returns in the child, with @forked set, or at once if that would not help. */
struct error *relay_fork(bool *forked);
/* Whether the terminal sent @signal, to our process group or to the parent's. */
bool relay_signal_is_terminals(const struct signalfd_siginfo *signal);
