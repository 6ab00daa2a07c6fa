/* The tracepoints, kprobes or system calls that a run counts. */
#pragma once

#include "probe/attach.h"
#include "probe/sites.h"
#include "probe/spec.h"

struct kernel_probe {
	int fd; /* a perf event, or -1 for a program that names its own tracepoint */
	enum probe_entry entry;
	uint32_t site;
};

typedef VEC(struct kernel_probe) kernel_probe_vec;

/*
 * Finds and opens them, in the order in which to attach. That may need CAP_SYS_ADMIN. @cpu is any
 * that is online. The caller closes what is in @probes, also after a failure.
 */
struct error *kernel_probes_open(const struct probe_spec *spec, uint32_t cpu, warn_fn *warn,
				 struct probe_sites *sites, kernel_probe_vec *probes);
