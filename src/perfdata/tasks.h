/* The recorded host's threads and their executable mappings, as they are at the present record. */
#pragma once

#include "abi/abi.h"
#include "base/dict.h"

#define KEPT_AFTER_EXIT 1024

struct region {
	uint64_t start, end, bias;
	uint64_t file; /* FILE_JIT, or FILE_REAL and a number */
	bool stale;    /* from before an execve that has not returned yet */
};

struct space {
	VEC(struct region) regions; /* sorted and disjoint */
	uint32_t threads;
	bool has_stale;
};

/* Lack of memory shows in @failed. */
struct tasks {
	struct dict threads; /* by tid */
	struct dict spaces;  /* by pid */
	uint32_t ended[KEPT_AFTER_EXIT];
	size_t end_count;
	bool failed;
};

void tasks_init(struct tasks *tasks);
void tasks_free(struct tasks *tasks);

struct task_ids {
	uint32_t pid, parent_pid, tid, parent_tid;
};

/* @listed is for a task that was running already, and that perf has found in /proc. */
void tasks_fork(struct tasks *tasks, struct task_ids ids, bool listed);
void tasks_exit(struct tasks *tasks, struct task_ids ids);
void tasks_rename(struct tasks *tasks, uint32_t pid, uint32_t tid, const char *name, bool exec);
/* A region with the file FILE_NONE holds no code, and only replaces what was there. */
void tasks_map(struct tasks *tasks, uint32_t pid, struct region region);

/* Fills in the names for @key's ids. */
void tasks_label(const struct tasks *tasks, struct task_key *key);
/* NULL if nothing is known. @in_user says that the process is running its own code again. */
const struct space *tasks_space(struct tasks *tasks, uint32_t pid, bool in_user);
/* NULL if there is none. @space may be NULL. */
const struct region *space_find(const struct space *space, uint64_t address);
