/* The signals that end a run. The first asks for the profile; a later one gives it up. */
#pragma once

#include "base/error.h"

/*
 * Blocks SIGINT, SIGTERM, SIGHUP unless it is ignored, and @others, which end with a 0, and gives a
 * descriptor for them. A failed write no longer raises a signal.
 */
struct error *signals_catch(const int *others, int *fd);
/* Notes an ending signal. True if it repeats an earlier one, and so asks to give up. */
bool signals_note_ending(void);
/* While that is allowed, such a repeat kills the process: naming or a pipe's reader can stall. */
struct error *signals_allow_giving_up(bool allow);
