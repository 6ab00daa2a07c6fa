#include "binary/process_job.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/io.h"
#include "binary/reader.h"
#include "host/open.h"
#include "host/priority.h"
#include "host/proc.h"
#include "host/query.h"
#include "host/stand_in.h"
#include "runtime/jit/jit.h"

#define MAX_COPIED_MAP (256 * MIB)

struct process_job {
	struct reading reading;
	struct cursor known, wanted, questions;
	int query, output;
	int memory; /* as process_job_run() leaves it */
	/* The mapping that the base was taken from, if this job has found the runtime. */
	const struct runtime_file *found;
	uint64_t found_offset;
};

/* The sandbox's exit status. The broker does not look at what it has written. */
enum outcome {
	OUTCOME_READ,
	OUTCOME_FAILED,
	OUTCOME_ATTACHED,
};

static bool is_mapped(const struct process_job *job, const struct code_mapping *mapping,
		      const struct runtime_file *file)
{
	autoclose int path = -1, fd = -1;

	if (!starts_with(base_name(mapping->path), file->name))
		return false;
	path = proc_open_code(job->reading.who.pid, mapping);
	fd = open_regular_for(job->reading.who.pid, path, 0);
	return fd >= 0 && !((query_file_id(job->query, fd) ^ file->id) & ~FILE_CHANGE_BITS);
}

static struct error *find_runtime(void *context, uint32_t pid, const struct code_mapping *mapping)
{
	struct process_job *job = context;
	struct process_state *state = &job->reading.state;
	struct cursor known = job->known;

	(void)pid;
	for (const struct runtime_file *file; (file = cursor_bytes(&known, sizeof(*file)));) {
		if (!is_mapped(job, mapping, file))
			continue;
		state->kinds |= 1ULL << file->info.kind;
		/* V8 maps a part of its code again. The loader's mapping begins earlier. */
		if (!file->info.walkable ||
		    (state->runtime.kind &&
		     (file != job->found || mapping->offset >= job->found_offset)))
			continue;
		job->found = file;
		job->found_offset = mapping->offset;
		state->runtime = file->info;
		state->base =
			mapping->start - mapping->offset - code_shift(&file->info, mapping->offset);
	}
	return NULL;
}

/* In the sandbox, if there is anything to read. */
static enum outcome answer(struct process_job *job, int memory, int file)
{
	struct process_state *state = &job->reading.state;
	autovec struct buffer entries = { 0 }, served = { 0 };
	scoped(dict_free) struct dict kept = { 0 };

	if (memory >= 0 && !state->attached)
		state->attached = runtime_of(state->runtime.kind)->attach(state, memory);
	if (memory >= 0 && state->attached) {
		reader_answer(state, memory, &kept, job->wanted, job->questions, &served);
	} else {
		buffer_block(&served, NULL, 0);
		buffer_block(&served, NULL, 0);
	}
	if ((file >= 0 && !jit_read(&job->reading, file, &entries)) || served.failed ||
	    !write_all(job->output, state, sizeof(*state)) || entries.failed ||
	    !write_block(job->output, entries.at, entries.len) ||
	    !write_all(job->output, served.at, served.len))
		return OUTCOME_FAILED;
	return state->attached ? OUTCOME_ATTACHED : OUTCOME_READ;
}

static bool answer_in_sandbox(struct process_job *job, int folder)
{
	struct process_state *state = &job->reading.state;
	const struct runtime *runtime = runtime_of(state->runtime.kind);
	bool reads = state->alive && runtime && runtime->attach && !state->unknown &&
		     (!state->attached || job->wanted.size || job->questions.size);
	autoclose int memory = reads ? openat(folder, "mem", O_RDONLY | O_CLOEXEC) : -1;
	bool denied = reads && memory < 0 && (errno == EACCES || errno == EPERM);
	autoclose int file =
		job->reading.only_attached ?
			-1 :
			open_regular_for(job->reading.who.pid, job->reading.file, MAX_COPIED_MAP);
	pid_t self = getpid(), child;
	int status;

	if (denied && runtime->name_code)
		snprintf(state->why, sizeof(state->why),
			 "its memory cannot be read; that takes CAP_SYS_PTRACE, and a "
			 "kernel.yama.ptrace_scope below 3");
	if (memory < 0 && file < 0)
		return answer(job, -1, -1) != OUTCOME_FAILED;
	child = fork();
	if (!child)
		_exit(keep_only((int[]){ job->output, memory, file }, 3) && sandbox_enter(self) ?
			      (int)answer(job, memory, file) :
			      OUTCOME_FAILED);
	if (child > 0)
		priority_limit_child(child);
	if (child < 0 || waitpid(child, &status, 0) != child || !WIFEXITED(status))
		return false;
	if (WEXITSTATUS(status) != OUTCOME_ATTACHED)
		return WEXITSTATUS(status) == OUTCOME_READ;
	job->memory = take_fd(&memory);
	return true;
}

static void look_at_process(struct reading *reading, int folder)
{
	uint64_t tick = SECOND / sysconf(_SC_CLK_TCK), started = reading->who.started;
	struct process process;
	bool exists = folder >= 0 && proc_stat(folder, &process);

	/* From Linux 5.11 it is shown on the reader's clock. */
	reading->state.alive =
		exists && (process.start_ticks == (started + reading->boot_offset) / tick ||
			   process.start_ticks == started / tick);
	reading->pid_reused = exists && !reading->state.alive;
	if (reading->root < 0 && reading->state.alive)
		reading->root = openat(folder, "root", O_PATH | O_CLOEXEC);
}

static bool read_process(struct process_job *job)
{
	struct reading *reading = &job->reading;
	/* Opened first: the look that follows proves whose they are. */
	autoclose int pidfd = (int)syscall(SYS_pidfd_open, reading->who.pid, 0);
	autoclose int folder = proc_open(reading->who.pid, "");

	reading->pidfd = pidfd;
	reading->state.too_large = reading->state.malformed = 0;
	*reading->state.why = '\0';
	look_at_process(reading, folder);
	if (reading->state.alive && job->known.size)
		error_free(proc_each_code(reading->who.pid, find_runtime, job));
	if (!reading->only_attached)
		jit_open(reading);
	return answer_in_sandbox(job, folder);
}

enum job_status process_job_run(int input, int query, int fds[JOB_REPLY_FDS],
				struct job_reply *reply, int *memory)
{
	struct process_job job = { .query = query, .output = memory_file(NULL, 0), .memory = -1 };
	autovec struct buffer in = { 0 };
	struct cursor rest;
	bool done;

	fds[JOB_FD_DATA] = job.output;
	if (job.output < 0 || !read_all(input, MAX_SANDBOX_OUTPUT, &in)) {
		snprintf(reply->why, sizeof(reply->why), "its map's reader did not start");
		return JOB_NOT_FOUND;
	}
	rest = buffer_cursor(&in);
	cursor_read(&rest, &job.reading, sizeof(job.reading));
	job.known = cursor_block(&rest);
	job.wanted = cursor_block(&rest);
	job.questions = cursor_block(&rest);
	job.reading.root = fds[JOB_FD_ROOT];
	job.reading.file = fds[JOB_FD_BINARY];
	done = read_process(&job);
	fds[JOB_FD_ROOT] = job.reading.root;
	fds[JOB_FD_BINARY] = job.reading.file;
	*memory = job.memory;
	if (!done)
		snprintf(reply->why, sizeof(reply->why),
			 "its map changed while it was read, or is too large");
	return done ? JOB_DONE : JOB_FAILED;
}
