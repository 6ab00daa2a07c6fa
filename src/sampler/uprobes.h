/* Keeps uprobes on the targets' processes as those come and go, and off all others. */
#pragma once

#include "sampler/probed.h"

/* The caller sets the first group of members, and calls uprobes_free() in any case. */
struct error *uprobes_start(struct uprobes *uprobes);
struct error *uprobes_note(struct uprobes *uprobes, const struct process_change *change);
/* Takes up new processes and binaries, and lets go of processes that have ended. */
struct error *uprobes_refresh(struct uprobes *uprobes, uint64_t now);
/* Once the probes are switched off: acts on the last changes. */
struct error *uprobes_settle(struct uprobes *uprobes);
void uprobes_free(struct uprobes *uprobes);
