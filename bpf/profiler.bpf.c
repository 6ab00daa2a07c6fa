/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The kernel side. A source says when to take a stack; docs/design.md tells how the parts fit. */
#include "core/query.h"
#include "sources/entries.h"
#include "sources/probes.h"
#include "sources/sleepers.h"
#include "sources/switches.h"
#include "sources/timer.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";
