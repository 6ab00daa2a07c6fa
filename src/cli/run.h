/* A run of the sampler, and the modes that say what becomes of its samples. record.c drives it. */
#pragma once

#include "cli/child.h"
#include "cli/outputs.h"
#include "cli/summary.h"

struct run {
	const struct mode *mode;
	struct options *options;
	struct outfile stats;
	struct child child;
	struct sampler *sampler;
	struct profile profile; /* of the last interval, which may be the only one */
	struct summary summary;
	int signals;
	bool sampling; /* from here on an error must not cost the samples */
	bool interrupted, dump_now;

	/* The modes' own. */
	struct outputs outputs;
	struct agent agent;
	struct sampler_stats totals;
	uint64_t next_table;
	bool told_of_namespace;
};

/* In the order of the calls. All but @work and @settle may be NULL. */
struct mode {
	bool has_intervals; /* so it waits for a cgroup to return */
	bool has_backlog;   /* so it must settle even after an error has left no samples */
	int signal;	    /* that it takes beside those that end a run, or 0 */
	/* Before the command is forked. */
	struct error *(*open)(struct run *run);
	/* After that, and before the sampler is opened. */
	struct error *(*prepare)(struct run *run);
	void (*start)(struct run *run);
	/* Samples for a short while. */
	struct error *(*work)(struct run *run, uint64_t deadline);
	/* Takes the last interval's profile, and completes the summary. */
	struct error *(*settle)(struct run *run);
	/* These give an exit status. The file of --stats is written between them. */
	int (*deliver)(struct run *run);
	int (*tell)(struct run *run);
};

extern const struct mode file_mode, served_mode, live_mode, continuous_mode;
