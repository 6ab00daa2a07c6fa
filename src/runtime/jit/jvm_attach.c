#include "runtime/jit/jvm_attach.h"

#include <dirent.h>
#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "base/io.h"

#define LISTEN_WITHIN (3 * SECOND)
#define ANSWER_SECONDS 5
#define LOOK_EVERY_MS 5

const char *const jvm_troubles[JVM_ANSWERS] = {
	[JVM_SILENT] = "the JVM does not answer; start it without -XX:+DisableAttachMechanism",
	[JVM_TOO_OLD] = "the JVM has no Compiler.perfmap; that needs Java 17",
	[JVM_OUT_OF_REACH] = "the JVM cannot be asked; run as root, and give it a /tmp to write in",
};

static bool has_dispatcher(uint32_t pid)
{
	bool found = false;
	char path[300], name[32];
	DIR *threads;

	snprintf(path, sizeof(path), "/proc/%u/task", pid);
	threads = opendir(path);
	if (!threads)
		return false;
	for (struct dirent *entry; !found && (entry = readdir(threads));) {
		snprintf(path, sizeof(path), "%s/comm", entry->d_name);
		found = read_line(dirfd(threads), path, name, sizeof(name)) &&
			!strcmp(name, "Signal Dispatch");
	}
	closedir(threads);
	return found;
}

/* Whether SIGQUIT is in the set that /proc/PID/status calls @name. */
static bool lists_quit(uint32_t pid, const char *name)
{
	autovec struct buffer status = { 0 };
	autoclose int fd = -1;
	const char *set;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%u/status", pid);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	set = fd >= 0 && read_all(fd, MIB, &status) ? strstr(buffer_string(&status), name) : NULL;
	return set && (strtoull(set + strlen(name), NULL, 16) >> (SIGQUIT - 1) & 1);
}

static bool quit_is_pending(uint32_t pid)
{
	return lists_quit(pid, "\nShdPnd:");
}

/* Until a JVM is this far, SIGQUIT would end it. */
static bool takes_signal(uint32_t pid)
{
	return lists_quit(pid, "\nSigCgt:") && !quit_is_pending(pid) && has_dispatcher(pid);
}

/* No link is followed, and whoever listens must be the JVM itself. */
static int connect_to(const struct jvm *jvm)
{
	const struct timeval patience = { ANSWER_SECONDS, 0 };
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	autoclose int path = -1, fd = -1;
	socklen_t size = sizeof(struct ucred);
	struct stat status;
	struct ucred peer;
	char name[32];

	snprintf(name, sizeof(name), ".java_pid%u", jvm->own_pid);
	path = openat(jvm->tmp, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	if (path < 0 || fstat(path, &status) || !S_ISSOCK(status.st_mode) ||
	    status.st_uid != jvm->user)
		return -1;
	snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d", path);
	fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) ||
	    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) ||
	    connect(fd, (const struct sockaddr *)&address, sizeof(address)) ||
	    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) || peer.pid != (pid_t)jvm->pid)
		return -1;
	return take_fd(&fd);
}

static bool has_ended(const struct jvm *jvm, int wait_ms)
{
	return poll(&(struct pollfd){ .fd = jvm->pidfd, .events = POLLIN }, 1, wait_ms) > 0;
}

/* With this file there, SIGQUIT starts the listener; without it, a dump of the threads. */
static enum jvm_answer start_listener(const struct jvm *jvm, int *socket)
{
	uint64_t deadline = now_ns() + LISTEN_WITHIN;
	autoclose int trigger = -1;
	bool signalled;
	char name[32];

	snprintf(name, sizeof(name), ".attach_pid%u", jvm->own_pid);
	trigger = openat(jvm->tmp, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (trigger < 0 && errno != EEXIST)
		return JVM_OUT_OF_REACH;
	signalled = !syscall(SYS_pidfd_send_signal, jvm->pidfd, SIGQUIT, NULL, 0);
	while (signalled && *socket < 0 && now_ns() < deadline && !has_ended(jvm, LOOK_EVERY_MS))
		*socket = connect_to(jvm);
	/* A JVM that is stopped or frozen must still find the file when it wakes. */
	if (signalled && *socket < 0 && quit_is_pending(jvm->pid))
		return JVM_NOT_READY;
	if (trigger >= 0)
		unlinkat(jvm->tmp, name, 0);
	return signalled ? JVM_SILENT : JVM_OUT_OF_REACH;
}

static enum jvm_answer converse(int socket)
{
	/* The protocol's version, the operation, and its three arguments. */
	static const char request[] = "1\0jcmd\0Compiler.perfmap\0\0";
	autovec struct buffer reply = { 0 };

	if (send(socket, request, sizeof(request), MSG_NOSIGNAL) != sizeof(request) ||
	    !read_all(socket, MIB, &reply))
		return errno == EAGAIN ? JVM_NOT_READY : JVM_SILENT;
	if (!reply.len)
		return JVM_NOT_READY;
	return starts_with(buffer_string(&reply), "0\n") ? JVM_WROTE_MAP : JVM_TOO_OLD;
}

static bool become_owner(const struct jvm *jvm)
{
	return (geteuid() == jvm->user && getegid() == jvm->group) ||
	       (!setgroups(0, NULL) && !setresgid(jvm->group, jvm->group, jvm->group) &&
		!setresuid(jvm->user, jvm->user, jvm->user));
}

enum jvm_answer jvm_ask_for_map(const struct jvm *jvm)
{
	enum jvm_answer answer = JVM_NOT_READY;
	bool ready = takes_signal(jvm->pid);
	autoclose int socket = -1;

	if (!become_owner(jvm))
		return JVM_OUT_OF_REACH;
	socket = connect_to(jvm);
	if (socket < 0 && ready)
		answer = start_listener(jvm, &socket);
	if (socket >= 0)
		answer = converse(socket);
	return answer && has_ended(jvm, 0) ? JVM_NOT_READY : answer;
}
