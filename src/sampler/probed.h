/* Gives one process its uprobes. uprobes.c says which process, and when. */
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
	uint64_t looked, swept, lost_blocks;
	size_t links, planned_links;
	uint32_t last_late;
	bool only_planning;
	/* How many processes had run before their probes were there, and how many got none. */
	uint64_t late, failed;
};

struct probed_process *probed_find(const struct uprobes *uprobes, uint32_t pid);
/* Adds the process of the thread @tid, unless it is known or gone. */
struct error *probed_take_up(struct uprobes *uprobes, uint32_t tid);
bool probed_has_ended(const struct probed_process *process);
void probed_let_go(struct uprobes *uprobes, struct probed_process *process);

/* The binary that was named, as the process @pid has it; or as we have it, if that is 0. */
struct error *probed_plan_named(struct uprobes *uprobes, uint32_t pid,
				const struct probed_file **file);
struct error *probed_attach(struct uprobes *uprobes, struct probed_process *process,
			    const struct probed_file *file);
/* Does both for what it has mapped. Why it has no such binary or function goes to @lack. */
struct error *probed_look_at(struct uprobes *uprobes, struct probed_process *process,
			     struct error **lack);
/* The same for the allocators that the command will have after its execve. */
struct error *probed_look_ahead(struct uprobes *uprobes, struct probed_process *process);
/* An error if so many attachments cannot be had. */
struct error *probed_check_links(const struct uprobes *uprobes, size_t links);
