/* The binaries that a run has looked at for its uprobes, each planned once. */
#pragma once

#include "base/dict.h"
#include "probe/plan.h"

struct probed_file {
	int fd; /* -1 unless it has uprobes */
	char *path;
	uint64_t inode;
	struct plan plan; /* in the order in which to attach */
	size_t links;	  /* that it takes in each process */
	bool planned;
};

/* The caller sets the first group of members. */
struct probed_files {
	struct planner planner;
	const char *pattern; /* NULL for the allocators */
	const int *entries;  /* the programs, by enum probe_entry */
	uint32_t pmu, cpu;

	struct dict all;
	uint64_t trap_ns; /* the most that a plan has for a hit */
};

/* @file lasts as long as @files. One that cannot be planned fails once, and then has no uprobes. */
struct error *probed_files_plan(struct probed_files *files, const struct probed_binary *binary,
				const struct probed_file **file);
/* For the process @pid, or with 0 for all. It is no error if that process has ended. */
struct error *probed_files_attach(const struct probed_files *files, const struct probed_file *file,
				  uint32_t pid, fd_vec *links);
void probed_files_free(struct probed_files *files);
