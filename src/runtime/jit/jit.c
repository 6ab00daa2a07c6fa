#include "runtime/jit/jit.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "host/open.h"
#include "host/proc.h"
#include "host/sandbox.h"
#include "host/stand_in.h"
#include "runtime/jit/jit_file.h"
#include "runtime/jit/jit_flags.h"
#include "runtime/jit/jvm_attach.h"

#define COARSEST_MTIME SECOND

struct jit_state {
	struct jit_position position;
	struct jit_traits traits;
	uint8_t inspected;
} __attribute__((may_alias));

_Static_assert(sizeof(struct jit_state) <= sizeof(((struct process_state *)0)->own), "it must fit");

static struct jit_state *state_of(struct reading *reading)
{
	return (struct jit_state *)reading->state.own;
}

static void complain(struct reading *reading, const char *why)
{
	snprintf(reading->state.why, sizeof(reading->state.why), "%s", why);
}

static bool written_within(const struct stat *status, uint64_t age)
{
	return timespec_ns(status->st_mtim) + COARSEST_MTIME + age >= clock_ns(CLOCK_REALTIME);
}

static void ask_jvm(struct reading *reading, int tmp)
{
	const struct process_record *who = &reading->who;
	struct jit_state *state = state_of(reading);
	enum jvm_answer answer = JVM_SILENT;
	pid_t child;
	int status;

	/* The child's every wait has a limit. */
	if (!state->traits.refuses_attach) {
		child = fork();
		if (!child)
			_exit(keep_only((int[]){ reading->pidfd, tmp }, 2) ?
				      (int)jvm_ask_for_map(&(struct jvm){ who->pid, who->own_pid,
									  who->user, who->group,
									  reading->pidfd, tmp }) :
				      JVM_OUT_OF_REACH);
		answer = child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status) ?
				 WEXITSTATUS(status) % JVM_ANSWERS :
				 JVM_OUT_OF_REACH;
	}
	if (answer == JVM_WROTE_MAP)
		state->position.offset = 0;
	state->traits.refuses_attach = jvm_troubles[answer] != NULL;
	if (jvm_troubles[answer])
		complain(reading, jvm_troubles[answer]);
}

/* Anyone may write in /tmp, and an earlier process of that PID may have left one. */
static void judge_file(struct reading *reading, int *path, const struct stat *status,
		       enum jit_format format)
{
	uint64_t age = clock_ns(CLOCK_BOOTTIME) - reading->boot_offset - reading->who.started;
	struct jit_position *position = &state_of(reading)->position;

	if (!S_ISREG(status->st_mode)) {
		complain(reading, "its map is not a regular file; remove that");
	} else if (status->st_uid && status->st_uid != reading->who.user) {
		complain(reading, "its map belongs to another user; remove that file");
	} else if (written_within(status, age)) {
		if (position->inode != status->st_ino)
			position->offset = 0;
		position->inode = status->st_ino;
		position->format = format;
		close_fd(&reading->file);
		reading->file = take_fd(path);
	}
}

/* After a call that has failed. The arguments are stand_in_open()'s. */
static void try_borrowed(struct reading *reading, int at, const char *name, enum jit_format format)
{
	scoped(borrowed_file_close) struct borrowed_file file = NO_BORROWED_FILE;

	if (errno == EACCES && reading->state.alive &&
	    stand_in_open(reading->who.pid, at, name, 0, &file))
		judge_file(reading, &file.path, &file.status, format);
}

/* Takes @path. */
static void try_file(struct reading *reading, int path, enum jit_format format)
{
	autoclose int found = path;
	struct stat status;

	if (fstat(found, &status))
		try_borrowed(reading, found, NULL, format);
	else
		judge_file(reading, &found, &status, format);
}

/* A runtime maps its dump as code, for profilers to find it by. */
static struct error *on_mapping(void *context, uint32_t pid, const struct code_mapping *mapping)
{
	struct reading *reading = context;
	char name[32];

	snprintf(name, sizeof(name), "jit-%u.dump", reading->who.own_pid);
	if (reading->file < 0 && !strcmp(base_name(mapping->path), name))
		try_file(reading, proc_open_mapped(pid, mapping->start, mapping->end), JIT_DUMP);
	return NULL;
}

/* Takes a newer file, if there is one. The format stays that of the first. */
static void find_file(struct reading *reading, int tmp)
{
	const uint64_t *format = &state_of(reading)->position.format;
	char path[32];

	snprintf(path, sizeof(path), "/tmp/perf-%u.map", reading->who.own_pid);
	if (*format != JIT_DUMP && reading->root >= 0 && !reading->pid_reused) {
		int found = openat(tmp, base_name(path), O_PATH | O_NOFOLLOW | O_CLOEXEC);

		/* Without @tmp, only trying again tells whether we were refused. */
		if (found >= 0)
			try_file(reading, found, JIT_PERF_MAP);
		else if (tmp >= 0 || faccessat(reading->root, "tmp", F_OK, 0))
			try_borrowed(reading, reading->root, path, JIT_PERF_MAP);
	}
	if (*format != JIT_PERF_MAP && reading->state.alive && reading->file < 0)
		error_free(proc_each_code(reading->who.pid, on_mapping, reading));
}

static void note_lacks(struct reading *reading)
{
	struct jit_state *state = state_of(reading);
	uint8_t *lacks = state->traits.lacks;
	struct stat status;

	/* A map from an earlier request lacks what the JVM has compiled since. */
	if (reading->may_signal || (reading->file >= 0 && !fstat(reading->file, &status) &&
				    written_within(&status, now_ns() - reading->first_seen)))
		lacks[LACKS_JVM_MAP] = false;
	/* A map without its flag: process.title has overwritten the command line. */
	if (lacks[LACKS_NODE_MAP] && state->position.format)
		lacks[LACKS_NODE_MAP] = lacks[LACKS_NODE_FRAMES] = false;
	memcpy(reading->state.lacks, lacks, LACK_COUNT);
}

void jit_open(struct reading *reading)
{
	autoclose int tmp = reading->root < 0 ? -1 : open_path_in(reading->root, "/tmp");
	struct jit_state *state = state_of(reading);
	bool node = reading->state.kinds >> RUNTIME_V8 & 1;
	bool asks = reading->may_signal && reading->sampled && !state->traits.refuses_attach;

	if (reading->state.alive && (!state->inspected || node > state->traits.node))
		state->traits = jit_inspect(reading->who.pid, node);
	state->inspected |= reading->state.alive;
	if (asks && reading->state.alive && reading->pidfd >= 0 && state->traits.jvm)
		ask_jvm(reading, tmp);
	find_file(reading, tmp);
	note_lacks(reading);
	reading->state.read_always = state->position.format == JIT_DUMP;
	reading->state.read_often = state->position.format == JIT_PERF_MAP &&
				    !(reading->may_signal && state->traits.jvm);
}

/* A file that shrinks meanwhile raises SIGBUS, which ends only this process. */
bool jit_read(struct reading *reading, int file, struct buffer *entries)
{
	struct jit_position *position = &state_of(reading)->position;
	struct stat status;
	void *bytes;

	if (fstat(file, &status))
		return false;
	bytes = status.st_size ? mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, file, 0) : NULL;
	if (bytes == MAP_FAILED)
		return false;
	jit_file_read(cursor_over(bytes, status.st_size), position, &reading->state, entries);
	return true;
}

const struct runtime jit_runtime = { 0 };
