/*
 * JOB_JIT reads on in the file in which a process names its generated code. Its input is a struct
 * jit_request, and its output a struct jit_answer and the entries of jit_file_read(). The root is
 * the process's. The binary, given and returned, is that file. A reply's @why may hold a complaint
 * even if the job was done.
 */
#pragma once

#include "binary/job.h"
#include "runtime/jit/jit_file.h"
#include "runtime/jit/jit_flags.h"

struct jit_request {
	uint32_t pid; /* 0 for a process of a recording, whose file may be root's or @user's */
	uint32_t own_pid, user, group;
	uint64_t started;     /* on the host's boot clock */
	uint64_t boot_offset; /* by which ours is ahead of that */
	uint64_t first_seen;  /* first, on the monotonic clock */
	struct jit_position position;
	struct jit_traits traits;
	bool attach;
};

struct jit_answer {
	struct jit_traits traits;
	uint8_t alive;
	uint8_t current; /* it has a file, and has written to that since it was seen */
	struct jit_reading reading;
};

/* jit_inspect(), after a sandboxed child has looked at the process's program. */
struct jit_traits jit_examine(uint32_t pid);
/* The broker's half. It sets @fds[JOB_FD_DATA], and may replace the binary. */
enum job_status jit_job_run(int input, int fds[JOB_REPLY_FDS], struct job_reply *reply);
