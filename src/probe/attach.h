/* Joins BPF programs to probes. Each lasts as long as a descriptor, so none outlives us. */
#pragma once

#include "abi/probe.h"
#include "base/error.h"
#include "base/vec.h"

typedef VEC(int) fd_vec;

/* How this kernel attaches. */
struct attach_features {
	bool cookies;	   /* a program learns which of its attachments was hit */
	bool preempts;	   /* a uprobe's or a system call's program may lose its CPU for a while */
	bool many_at_once; /* uprobes, which also go at once; programs must be loaded for that */
};

struct attach_features attach_features(void);

/* These two give a perf event, or -1 and errno. It stays disabled; the program runs all the same.
 */
int tracepoint_open(uint32_t id, uint32_t cpu);
int kprobe_open(uint32_t pmu, const char *function, bool at_return, uint32_t cpu);
/* Replaces the perf event @fd with whatever holds the attachment. False and errno on failure. */
must_check bool attach_to_event(int *fd, int program, uint64_t cookie);

struct uprobe {
	uint64_t offset, semaphore;
	uint32_t site, lead; /* the second is how far it lies beyond its function's entry */
	enum probe_entry entry;
};

typedef VEC(struct uprobe) uprobe_vec;

struct uprobe_target {
	int binary;   /* open with O_PATH */
	uint32_t pid; /* 0 for every process */
	uint32_t pmu, cpu;
};

/* All @count are for the same entry, which is @program. False and errno on failure. */
must_check bool attach_uprobes(const struct uprobe_target *target, int program,
			       const struct uprobe *uprobes, size_t count, fd_vec *links);
