/* Keeps uprobes on the targets' processes as those come and go, and off all others. */
#pragma once

#include "probe/detacher.h"
#include "probe/files.h"
#include "sampler/targets.h"

struct probed_process {
	uint32_t pid; /* 0 stands for all */
	int pidfd;
	uint64_t since, looked;
	VEC(const struct probed_file *) files; /* those that it has probes in */
	fd_vec links;
	bool failed;
};

struct uprobes {
	struct probed_files files;
	const struct program *program;
	const struct targets *targets;
	struct detacher *detacher;

	char *binary, *pattern; /* of a uprobe or a USDT probe */
	VEC(struct probed_process) processes;
	struct probed_process everyone;
	u32_vec forked; /* the new processes that the kernel side has told of */
	uint64_t looked;
	size_t links;
	bool only_planning;
	/* How many processes had run before their probes were there, and how many got none. */
	uint64_t late, failed;
};

/* The caller sets the first group of members, and calls uprobes_free() in any case. */
struct error *uprobes_start(struct uprobes *uprobes, const struct sampler_settings *settings);
/* Takes up new processes and binaries, and lets go of processes that have ended. */
struct error *uprobes_refresh(struct uprobes *uprobes, uint64_t now);
void uprobes_free(struct uprobes *uprobes);
