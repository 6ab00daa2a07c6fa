#include "host/stand_in.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/vfs.h>
#include <sys/wait.h>

#include "base/fork.h"
#include "base/io.h"
#include "host/open.h"
#include "host/privileges.h"
#include "host/proc.h"
#include "host/sandbox.h"

#define FUSE_MAGIC 0x65735546

struct answer {
	int code;
	struct stat status;
};

/* Of the user namespaces from @inner up to ours, who has made the one just below ours. */
static bool find_maker(int inner, uid_t *maker)
{
	autoclose int at = dup(inner);
	bool found = false;

	/* Our own has no parent that we may see. */
	for (int parent; (parent = ioctl(at, NS_GET_PARENT)) >= 0; at = parent) {
		found = !ioctl(at, NS_GET_OWNER_UID, maker);
		close(at);
	}
	return found;
}

/* As its maker we need no CAP_SYS_ADMIN to enter it. Not being dumpable keeps its root out of us.
 */
static bool enter_namespace(int folder, int namespace, uid_t maker)
{
	uid_t user;
	gid_t group;

	if (setresuid(maker, maker, maker) || prctl(PR_SET_DUMPABLE, 0) ||
	    setns(namespace, CLONE_NEWUSER) || !proc_identity(folder, &user, &group))
		return false;
	/* EINVAL: the namespace maps no ids, so the process still has the maker's. */
	return !setresuid(user, user, user) || errno == EINVAL;
}

/* @user is the process's, as we see it beforehand. */
static bool take_identity(int folder, uid_t *user)
{
	autoclose int namespace = openat(folder, "ns/user", O_RDONLY | O_CLOEXEC);
	uid_t maker;
	gid_t group;

	if (namespace < 0 || !proc_identity(folder, user, &group) ||
	    (setgroups(0, NULL) && *user != getuid()) || setresgid(group, group, group))
		return false;
	return (find_maker(namespace, &maker) ?
			enter_namespace(folder, namespace, maker) :
			!setresuid(*user, *user, *user) && capabilities_keep(0)) &&
	       !prctl(PR_SET_DUMPABLE, 0);
}

/* A file may grow meanwhile, as a perf map does. */
int copy_of(int fd, const struct stat *status, uint64_t limit)
{
	autoclose int copy = memory_file(NULL, 0);
	off_t done = 0;

	if ((uint64_t)status->st_size > limit) {
		errno = EFBIG;
		return -1;
	}
	while (copy >= 0 && done < status->st_size)
		if (sendfile(copy, fd, &done, status->st_size - done) <= 0)
			return -1;
	if (futimens(copy, (struct timespec[]){ status->st_atim, status->st_mtim }) ||
	    lseek(copy, 0, SEEK_SET))
		return -1;
	return take_fd(&copy);
}

static bool fetch(int at, const char *name, uint64_t limit, struct borrowed_file *file)
{
	file->path = name ? open_path_in(at, name) : at;
	file->original = file->path < 0 ? -1 : open_regular(file->path);
	if (file->original < 0 || fstat(file->original, &file->status))
		return false;
	file->copy = limit ? copy_of(file->original, &file->status, limit) : -1;
	return !limit || file->copy >= 0;
}

static bool reply(int socket, const struct borrowed_file *file, uid_t user)
{
	struct answer answer = { .status = file->status };
	uid_t owner = file->status.st_uid;

	/* The mount's server says what it likes, and must not pass for our root. */
	answer.status.st_uid = !owner || owner == getuid() ? user : NO_OWNER;
	return message_send(socket, &answer, sizeof(answer),
			    (int[]){ file->path, file->original, file->copy }, 3);
}

bool stand_in_open(uint32_t pid, int at, const char *name, uint64_t limit,
		   struct borrowed_file *file)
{
	autoclose int folder = proc_open(pid, "");
	struct answer answer = { 0 };
	int socket, fds[] = { -1, -1, -1 };
	pid_t self = getpid(), child;
	struct error *error;
	uid_t user;

	if (folder < 0)
		return false;
	error = fork_with_socket("a stand-in", &child, &socket);
	if (error) {
		error_free(error);
		errno = EAGAIN;
		return false;
	}
	if (!child) {
		errno = 0;
		if (keep_only((int[]){ socket, folder, at }, 3) && take_identity(folder, &user) &&
		    die_with(self) && fetch(at, name, limit, file))
			_exit(!reply(socket, file, user));
		answer.code = errno ? errno : EIO;
		_exit(!message_send(socket, &answer, sizeof(answer), NULL, 0));
	}
	if (!message_receive(socket, &answer, sizeof(answer), fds, 3))
		answer.code = EIO;
	/* It ends by itself, and as another user's we might not be allowed to kill it. */
	close(socket);
	TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
	*file = (struct borrowed_file){ fds[0], fds[1], fds[2], answer.status };
	errno = answer.code;
	return !answer.code;
}

void borrowed_file_close(struct borrowed_file *file)
{
	close_fd(&file->path);
	close_fd(&file->original);
	close_fd(&file->copy);
}

bool is_refused_to_sandbox(int fd)
{
	struct statfs system;
	struct stat status;
	pid_t self = getpid(), child;
	int result;

	if (fstatfs(fd, &system) || system.f_type != FUSE_MAGIC)
		return false;
	child = fork();
	if (!child)
		_exit(!keep_only(&fd, 1) || !sandbox_enter(self) || fstat(fd, &status));
	return child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &result, 0)) < 0 || result;
}

int file_for_sandbox(int fd, uint64_t limit)
{
	autoclose int original = fd;
	struct stat status;

	if (fd < 0 || !is_refused_to_sandbox(fd))
		return take_fd(&original);
	return fstat(fd, &status) ? -1 : copy_of(fd, &status, limit);
}

int open_regular_for(uint32_t pid, int path_fd, uint64_t limit)
{
	scoped(borrowed_file_close) struct borrowed_file file = NO_BORROWED_FILE;
	int fd = open_regular(path_fd);

	if (fd >= 0)
		return limit ? file_for_sandbox(fd, limit) : fd;
	if (errno != EACCES || !stand_in_open(pid, path_fd, NULL, limit, &file))
		return -1;
	return take_fd(limit ? &file.copy : &file.original);
}
