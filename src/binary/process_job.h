/*
 * JOB_PROCESS is one reading of a process that runs generated code. Its input is a struct reading,
 * and three blocks: the struct runtime_file that it may have mapped, the struct frame to name, and
 * the questions of steps.h. Its output is a struct process_state, a block of code_map.h's entries
 * and, as reader.h has it, the answer of the attached runtime. The root is the process's. The
 * binary, given and returned, is the reading's file.
 */
#pragma once

#include "binary/job.h"
#include "runtime/runtime.h"

/* A known binary of a runtime. Only mappings of its name are opened, as any other might hang. */
struct runtime_file {
	uint64_t id;
	struct runtime_info info;
	char name[NAME_MAX + 1];
};

/*
 * The broker's half. It sets @fds[JOB_FD_DATA], and may replace the binary and the root. If it has
 * read an attached process's @memory, it leaves that open for a reader.
 */
enum job_status process_job_run(int input, int query, int fds[JOB_REPLY_FDS],
				struct job_reply *reply, int *memory);
