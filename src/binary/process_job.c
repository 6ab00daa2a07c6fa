#include "binary/process_job.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/io.h"
#include "binary/runtime_image.h"
#include "host/open.h"
#include "host/priority.h"
#include "host/proc.h"
#include "host/sandbox.h"
#include "runtime/runtime.h"

#define MAX_BINARIES 256

struct process_job {
	struct reading reading;
	struct cursor wanted;
	/* What the sandbox keeps: the output, and then the files that it is to read. */
	int fds[1 + MAX_BINARIES];
	uint64_t starts[1 + MAX_BINARIES]; /* of their code in the process */
	size_t fd_count;
};

typedef bool sandboxed_fn(struct process_job *job, struct buffer *entries);

static const struct runtime *runtime_for(const struct process_state *state)
{
	const struct runtime *runtime = runtime_of(state->runtime.kind);

	return runtime && runtime->name_code ? runtime : &jit_runtime;
}

static bool answer(const struct process_job *job, const struct buffer *entries)
{
	return !entries->failed && !lseek(*job->fds, 0, SEEK_SET) &&
	       write_all(*job->fds, &job->reading.state, sizeof(job->reading.state)) &&
	       write_all(*job->fds, entries->at, entries->len);
}

/* Has a child do @work and answer, and takes its state. This closes the files that it has read. */
static bool in_sandbox(struct process_job *job, sandboxed_fn *work)
{
	struct process_state *state = &job->reading.state;
	pid_t self = getpid(), child = fork();
	struct buffer entries = { 0 };
	int status;

	if (!child)
		_exit(!keep_only(job->fds, job->fd_count) || !sandbox_enter(self) ||
		      !work(job, &entries) || !answer(job, &entries));
	if (child > 0)
		priority_limit_child(child);
	while (job->fd_count > 1)
		close_fd(&job->fds[--job->fd_count]);
	return child > 0 && waitpid(child, &status, 0) == child && !status &&
	       pread(*job->fds, state, sizeof(*state), 0) == sizeof(*state);
}

static struct error *open_binary(void *context, uint32_t pid, const struct code_mapping *mapping)
{
	autoclose int path = proc_open_mapped(pid, mapping->start, mapping->end);
	struct process_job *job = context;

	if (path < 0)
		path = open_path_in(job->reading.root, mapping->path);
	if (job->fd_count < COUNT_OF(job->fds) &&
	    (job->fds[job->fd_count] = open_regular(path)) >= 0)
		job->starts[job->fd_count++] = mapping->start;
	return NULL;
}

static bool recognise(struct process_job *job, struct buffer *entries)
{
	struct process_state *state = &job->reading.state;

	(void)entries;
	for (size_t i = 1; i < job->fd_count && !state->runtime.kind; i++) {
		scoped(image_close) struct image image;
		struct runtime_info info = { 0 };

		if (image_open(&image, job->fds[i]) && image.code.len)
			runtime_of_image(&image, &(struct unwind_builder){ 0 }, &info);
		if (!info.kind || !runtime_of(info.kind)->name_code)
			continue;
		state->runtime = info;
		state->base = job->starts[i] - (image.code.at->address & -(uint64_t)getpagesize());
	}
	return true;
}

static bool read_names(struct process_job *job, struct buffer *entries)
{
	struct reading *reading = &job->reading;
	const struct runtime *runtime = runtime_for(&reading->state);

	if (runtime->attach && !reading->state.attached)
		reading->state.attached = runtime->attach(reading, job->fds[1]);
	return (runtime->attach && !reading->state.attached) ||
	       runtime->name_code(reading, job->fds[1], job->wanted, entries);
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

/* False if the sandbox has failed. */
static bool read_process(struct process_job *job)
{
	struct reading *reading = &job->reading;
	struct process_state *state = &reading->state;
	/* Opened first: the look that follows proves whose they are. */
	autoclose int pidfd = (int)syscall(SYS_pidfd_open, reading->who.pid, 0);
	autoclose int folder = proc_open(reading->who.pid, "");

	reading->pidfd = pidfd;
	look_at_process(reading, folder);
	if (state->alive && !state->recognised) {
		state->recognised = true;
		error_free(proc_each_code(reading->who.pid, open_binary, job));
		in_sandbox(job, recognise); /* if this fails, its perf map is still read */
	}
	/* A descriptor of the memory stays with the program, and reads nothing after an execve. */
	if (runtime_for(state)->open)
		runtime_for(state)->open(reading);
	else if (reading->file < 0 && state->alive)
		reading->file = openat(folder, "mem", O_RDONLY | O_CLOEXEC);
	job->fds[job->fd_count++] =
		runtime_for(state)->open ? open_regular(reading->file) : dup(reading->file);
	state->too_large = state->malformed = 0;
	return job->fds[1] < 0 ? answer(job, &(struct buffer){ 0 }) : in_sandbox(job, read_names);
}

enum job_status process_job_run(int input, int fds[JOB_REPLY_FDS], struct job_reply *reply)
{
	struct process_job job = { .fds = { memory_file(NULL, 0) }, .fd_count = 1 };
	autovec struct buffer in = { 0 };
	bool done;

	fds[JOB_FD_DATA] = *job.fds;
	if (*job.fds < 0 || !read_all(input, MAX_SANDBOX_OUTPUT, &in)) {
		snprintf(reply->why, sizeof(reply->why), "its map's reader did not start");
		return JOB_NOT_FOUND;
	}
	job.wanted = buffer_cursor(&in);
	cursor_read(&job.wanted, &job.reading, sizeof(job.reading));
	job.reading.root = fds[JOB_FD_ROOT];
	job.reading.file = fds[JOB_FD_BINARY];
	done = read_process(&job);
	fds[JOB_FD_ROOT] = job.reading.root;
	fds[JOB_FD_BINARY] = job.reading.file;
	snprintf(reply->why, sizeof(reply->why), "%s",
		 done ? job.reading.why : "its map changed while it was read, or is too large");
	return done ? JOB_DONE : JOB_FAILED;
}
