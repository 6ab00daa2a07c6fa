/* The calling thread's capabilities, and the limits that hang on them. */
#pragma once

#include <linux/capability.h>

#include "base/util.h"

#define CAPABILITY(name) (UINT64_C(1) << CAP_##name)

/* Whether any of @set is effective. */
bool capable(uint64_t set);
/* Gives up all but @set. */
must_check bool capabilities_keep(uint64_t set);
/* kernel.perf_event_paranoid, if that keeps perf events for CAP_SYS_ADMIN; else 0. */
int perf_needs_admin(void);
/* Raises the limit on locked memory as far as is allowed. Linux 5.10 charges BPF maps to it. */
void memlock_raise(void);
