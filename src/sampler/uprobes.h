/* Keeps uprobes on the targets' processes as those come and go, and off all others. */
#pragma once

#include "probe/detacher.h"
#include "probe/files.h"
#include "sampler/blocks.h"
#include "sampler/targets.h"

struct probed_process {
	uint32_t pid; /* 0 stands for all */
	int pidfd;
	uint64_t since, looked;
	VEC(const struct probed_file *) files; /* those that it has probes in */
	fd_vec links;
	bool late, failed;
	bool awaits_exec; /* the command has been given the probes of what it is to run */
};

struct uprobes {
	struct probed_files files;
	const struct sampler_settings *settings;
	const struct program *program;
	const struct targets *targets;
	struct detacher *detacher;

	char *binary, *pattern; /* of a uprobe or a USDT probe */
	VEC(struct probed_process) processes;
	struct probed_process everyone;
	change_vec forked; /* the forks and execs that the kernel side has told of */
	change_vec unmapped;
	uint64_t looked, swept;
	size_t links, planned_links;
	uint32_t last_late;
	bool only_planning;
	/* How many processes had run before their probes were there, and how many got none. */
	uint64_t late, failed;
};

/* The caller sets the first group of members, and calls uprobes_free() in any case. */
struct error *uprobes_start(struct uprobes *uprobes);
struct error *uprobes_note(struct uprobes *uprobes, const struct process_change *change);
/* Takes up new processes and binaries, and lets go of processes that have ended. */
struct error *uprobes_refresh(struct uprobes *uprobes, uint64_t now);
/* Once the probes are switched off: acts on the last changes. */
struct error *uprobes_settle(struct uprobes *uprobes);
void uprobes_free(struct uprobes *uprobes);
