#include "binary/jit_job.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/io.h"
#include "binary/sandbox.h"
#include "host/open.h"
#include "host/priority.h"
#include "host/proc.h"
#include "runtime/jit/jvm_attach.h"

#define COARSEST_MTIME SECOND
#define NODE_ENTRY "_ZN4node5StartEiPPc" /* node::Start(), which its program exports or imports */
#define EXPORTS_WITHIN (8 * MIB)

struct jit_job {
	struct jit_request request;
	struct jit_answer answer;
	struct job_reply *reply;
	bool pid_reused;
	int tmp, dump;
};

static void complain(struct jit_job *job, const char *why)
{
	snprintf(job->reply->why, sizeof(job->reply->why), "%s", why);
}

static bool names_node(uint32_t pid, pid_t parent)
{
	autoclose int path = proc_open(pid, "exe"), file = path < 0 ? -1 : open_regular(path);
	struct stat status;
	size_t size;
	void *bytes;

	if (file < 0 || !keep_only((int[]){ file }, 1) || !sandbox_enter(parent) ||
	    fstat(file, &status))
		return false;
	size = MIN((uint64_t)status.st_size, EXPORTS_WITHIN);
	bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
	return bytes != MAP_FAILED && memmem(bytes, size, NODE_ENTRY, sizeof(NODE_ENTRY));
}

struct jit_traits jit_examine(uint32_t pid)
{
	pid_t self = getpid(), child = fork();
	int status;

	if (!child)
		_exit(!names_node(pid, self));
	return jit_inspect(pid, child > 0 && waitpid(child, &status, 0) == child && !status);
}

static bool written_within(const struct stat *status, uint64_t age)
{
	return timespec_ns(status->st_mtim) + COARSEST_MTIME + age >= clock_ns(CLOCK_REALTIME);
}

static void look_at_process(struct jit_job *job)
{
	const struct jit_request *request = &job->request;
	autoclose int folder = request->pid ? proc_open(request->pid, "") : -1;
	uint64_t tick = SECOND / sysconf(_SC_CLK_TCK);
	struct process process;

	if (folder < 0 || !proc_stat(folder, &process))
		return;
	/* From Linux 5.11 it is shown on the reader's clock. */
	job->answer.alive =
		process.start_ticks == (request->started + request->boot_offset) / tick ||
		process.start_ticks == request->started / tick;
	job->pid_reused = !job->answer.alive;
	if (job->answer.alive && !request->traits.inspected)
		job->answer.traits = jit_examine(request->pid);
}

static void attach(struct jit_job *job, int pidfd)
{
	const struct jit_request *request = &job->request;
	const struct jvm jvm = { request->pid, request->own_pid, request->user, request->group,
				 pidfd,	       job->tmp };
	enum jvm_answer answer = JVM_SILENT;
	pid_t child;
	int status;

	/* The child's every wait has a limit. */
	if (!job->answer.traits.refuses_attach) {
		child = fork();
		if (!child)
			_exit(keep_only((int[]){ pidfd, job->tmp }, 2) ?
				      (int)jvm_ask_for_map(&jvm) :
				      JVM_OUT_OF_REACH);
		answer = child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status) ?
				 WEXITSTATUS(status) % JVM_ANSWERS :
				 JVM_OUT_OF_REACH;
	}
	if (answer == JVM_WROTE_MAP)
		job->answer.reading.position.offset = 0;
	job->answer.traits.refuses_attach = jvm_troubles[answer] != NULL;
	if (jvm_troubles[answer])
		complain(job, jvm_troubles[answer]);
}

/* A runtime maps its dump as code, for profilers to find it by. */
static struct error *on_mapping(void *context, uint32_t pid, const struct code_mapping *mapping)
{
	struct jit_job *job = context;
	char name[32];

	snprintf(name, sizeof(name), "jit-%u.dump", job->request.own_pid);
	if (job->dump < 0 && !strcmp(base_name(mapping->path), name))
		job->dump = proc_open_mapped(pid, mapping->start, mapping->end);
	return NULL;
}

/* Anyone may write in /tmp, and what an earlier process of that PID left may still be there. */
static bool is_its_own(struct jit_job *job, int path)
{
	uint64_t age = clock_ns(CLOCK_BOOTTIME) - job->request.boot_offset - job->request.started;
	struct stat status;

	if (path < 0 || fstat(path, &status))
		return false;
	if (!S_ISREG(status.st_mode))
		complain(job, "its map is not a regular file; remove that");
	else if (status.st_uid && status.st_uid != job->request.user)
		complain(job, "its map belongs to another user; remove that file");
	else
		return written_within(&status, age);
	return false;
}

/* Replaces @held by a newer file, if there is one. The format stays that of the first. */
static void find_file(struct jit_job *job, int *held)
{
	uint64_t format = job->answer.reading.position.format;
	autoclose int found = -1;
	char name[32];

	if (job->pid_reused && *held >= 0)
		return;
	snprintf(name, sizeof(name), "perf-%u.map", job->request.own_pid);
	if (format != JIT_DUMP && job->tmp >= 0 && !job->pid_reused)
		found = openat(job->tmp, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	if (is_its_own(job, found)) {
		format = JIT_PERF_MAP;
	} else {
		close_fd(&found);
		if (format != JIT_PERF_MAP && job->answer.alive && *held < 0)
			error_free(proc_each_code(job->request.pid, on_mapping, job));
		found = take_fd(&job->dump);
		if (!is_its_own(job, found))
			return;
		format = JIT_DUMP;
	}
	job->answer.reading.position.format = format;
	close_fd(held);
	*held = take_fd(&found);
}

/* A file that shrinks meanwhile raises SIGBUS, which ends only this process. */
static bool parse(struct jit_job *job, pid_t parent, int file, int output)
{
	struct jit_reading *reading = &job->answer.reading;
	autovec struct buffer entries = { 0 };
	struct stat status;
	void *bytes = NULL;

	if (!keep_only((int[]){ file, output }, 2) || !sandbox_enter(parent) ||
	    fstat(file, &status))
		return false;
	if (status.st_size)
		bytes = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
	if (bytes == MAP_FAILED)
		return false;
	if (reading->position.inode != status.st_ino)
		reading->position.offset = 0;
	reading->position.inode = status.st_ino;
	jit_file_read(cursor_over(bytes, status.st_size), reading, &entries);
	return !entries.failed && write_all(output, &job->answer, sizeof(job->answer)) &&
	       write_all(output, entries.at, entries.len);
}

static bool answer_from(struct jit_job *job, int path, int output)
{
	autoclose int file = path < 0 ? -1 : open_regular(path);
	pid_t self = getpid(), parser;
	struct stat about;
	int status;

	if (file < 0)
		return write_all(output, &job->answer, sizeof(job->answer));
	job->answer.current =
		!fstat(file, &about) && written_within(&about, now_ns() - job->request.first_seen);
	parser = fork();
	if (!parser)
		_exit(!parse(job, self, file, output));
	if (parser > 0)
		priority_limit_child(parser);
	return parser > 0 && waitpid(parser, &status, 0) == parser && !status;
}

enum job_status jit_job_run(int input, int fds[JOB_REPLY_FDS], struct job_reply *reply)
{
	struct jit_job job = { .reply = reply, .dump = -1 };
	autoclose int pidfd = -1, tmp = -1;
	int *root = &fds[JOB_FD_ROOT];

	fds[JOB_FD_DATA] = memory_file(NULL, 0);
	if (fds[JOB_FD_DATA] < 0 ||
	    read(input, &job.request, sizeof(job.request)) != sizeof(job.request)) {
		complain(&job, "its map's reader did not start");
		return JOB_NOT_FOUND;
	}
	job.answer.traits = job.request.traits;
	job.answer.reading.position = job.request.position;
	/* Opened first: the look that follows proves whose it is. */
	if (job.request.attach)
		pidfd = (int)syscall(SYS_pidfd_open, job.request.pid, 0);
	look_at_process(&job);
	if (*root < 0 && job.answer.alive)
		*root = proc_open(job.request.pid, "root");
	tmp = *root < 0 ? -1 : open_path_in(*root, "/tmp");
	job.tmp = tmp;
	if (pidfd >= 0 && job.answer.alive && job.answer.traits.jvm)
		attach(&job, pidfd);
	find_file(&job, &fds[JOB_FD_BINARY]);
	if (answer_from(&job, fds[JOB_FD_BINARY], fds[JOB_FD_DATA]))
		return JOB_DONE;
	complain(&job, "its map changed while it was read, or is too large");
	return JOB_FAILED;
}
