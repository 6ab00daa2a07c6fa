/* A run of record or top, and the modes that say what becomes of its samples. record.c drives it.
 */
#pragma once

#include "cli/child.h"
#include "cli/outputs.h"
#include "cli/summary.h"

struct run {
	const struct mode *mode;
	struct options *options;
	struct outfile stats;
	struct child child;
	struct session session;
	struct summary summary;
	int signals;
	uint64_t next_progress;
	bool interrupted, dump_now;
	bool has_result; /* the sink has taken the last profile, and completed the summary */

	/* The modes' own. */
	struct outputs outputs;
	struct agent agent;
	struct sampler_stats totals;
	uint64_t next_table;
	bool told_of_namespace;
};

/* In the order of the calls. Any function may be NULL. */
struct mode {
	int signal; /* that it takes beside those that end a run, or 0 */
	/* Before the command is forked. */
	struct error *(*open)(struct run *run);
	/* After that, and before the session is opened. */
	struct error *(*prepare)(struct run *run);
	void (*start)(struct run *run);
	struct sink sink; /* its context is the run */
	/* These give an exit status. The file of --stats is written between them. */
	int (*deliver)(struct run *run);
	int (*tell)(struct run *run);
};

extern const struct mode file_mode, served_mode, live_mode, continuous_mode;
