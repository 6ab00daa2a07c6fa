/*
 * JOB_PROCESS is one reading of a process that runs generated code, by its runtime. Its input is a
 * struct reading and the code_records to answer. Its output is a struct process_state and
 * code_map.h's entries. The root is the process's. The binary, given and returned, is the reading's
 * file. A reply's @why may hold a complaint even if the job was done.
 */
#pragma once

#include "binary/job.h"

/* The broker's half. It sets @fds[JOB_FD_DATA], and may replace the binary and the root. */
enum job_status process_job_run(int input, int fds[JOB_REPLY_FDS], struct job_reply *reply);
