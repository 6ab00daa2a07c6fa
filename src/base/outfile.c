#include "base/outfile.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <libgen.h>
#include <linux/magic.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#define MAX_LINKS 40

static struct error *write_error(const struct outfile *file, int code)
{
	bool standard = !strcmp(file->path, "-");
	const char *remedy = "choose another output with -o";

	if (file->exclusive)
		return error_os(code, "write %s", file->path);
	if (code == ENOSPC || code == EDQUOT)
		remedy = "free some space, or choose another output with -o";
	else if (code == ENOENT)
		remedy = "create its folder, or choose another output with -o";
	return error_hint(error_os(code, "write %s", standard ? "standard output" : file->path),
			  "%s", remedy);
}

static bool pick_temporary_name(struct outfile *file)
{
	unsigned long long random;

	if (getrandom(&random, sizeof(random), GRND_INSECURE) != sizeof(random))
		return false;
	snprintf(file->temporary, sizeof(file->temporary), ".stacktally-%016llx.tmp", random);
	return true;
}

/* Splits @path, which is relative to the present @file->dir, into a folder and a name. */
static bool enter(struct outfile *file, char *path)
{
	autoclose int from = take_fd(&file->dir);

	free(file->name);
	file->name = strdup(base_name(path));
	if (!file->name)
		return false;
	if (!*file->name) {
		errno = *path ? EISDIR : ENOENT;
		return false;
	}
	file->dir =
		openat(from < 0 ? AT_FDCWD : from, dirname(path), O_PATH | O_DIRECTORY | O_CLOEXEC);
	return file->dir >= 0;
}

/*
 * Finds what the path leads to, with a zero @found->st_mode if nothing. As with the kernel's
 * protected_symlinks, a stranger's link in a shared folder is not followed.
 */
static bool locate(struct outfile *file, struct stat *found)
{
	char path[PATH_MAX];

	if (snprintf(path, sizeof(path), "%s", file->path) >= (int)sizeof(path)) {
		errno = ENAMETOOLONG;
		return false;
	}
	for (int links = 0; links < MAX_LINKS; links++) {
		struct statfs system;
		struct stat folder;
		ssize_t len;

		if (!enter(file, path) || fstat(file->dir, &folder) || fstatfs(file->dir, &system))
			return false;
		if (fstatat(file->dir, file->name, found, AT_SYMLINK_NOFOLLOW)) {
			found->st_mode = 0;
			return errno == ENOENT;
		}
		/* /dev/stdout and /dev/fd/N end in links that only the kernel can follow. */
		if (!S_ISLNK(found->st_mode) || system.f_type == PROC_SUPER_MAGIC)
			return true;
		if ((folder.st_mode & S_IWOTH) && found->st_uid != geteuid() &&
		    found->st_uid != folder.st_uid) {
			errno = EACCES;
			return false;
		}
		len = readlinkat(file->dir, file->name, path, sizeof(path) - 1);
		if (len < 0)
			return false;
		path[len] = '\0';
	}
	errno = ELOOP;
	return false;
}

static int open_standard_output(void)
{
	int flags = fcntl(STDOUT_FILENO, F_GETFL);

	if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY) {
		errno = EBADF;
		return -1;
	}
	return fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
}

/* In a shared folder a stranger may have put the old file there to be given the new one. */
static bool inherit(int fd, int dir, const struct stat *old)
{
	struct stat folder;

	if (fstat(dir, &folder))
		return false;
	if (old->st_uid != geteuid() && (folder.st_mode & S_IWOTH))
		return !fchmod(fd, old->st_mode & 0600);
	return (!fchown(fd, old->st_uid, old->st_gid) || errno == EPERM || errno == EINVAL) &&
	       !fchmod(fd, old->st_mode & 0777);
}

/* A file with no name leaves nothing behind, even after kill -9. */
static int open_nameless(struct outfile *file, mode_t mode)
{
	int fd = openat(file->dir, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);

	if (fd < 0 && errno == EOPNOTSUPP && pick_temporary_name(file))
		fd = openat(file->dir, file->temporary, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC,
			    mode);
	return fd;
}

static int open_descriptor(struct outfile *file)
{
	autoclose int fd = -1;
	struct stat old;

	if (!strcmp(file->path, "-"))
		return open_standard_output();
	if (!locate(file, &old))
		return -1;
	if (old.st_mode && !S_ISREG(old.st_mode)) {
		autoclose int dir = take_fd(&file->dir);

		return openat(dir, file->name,
			      O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC |
				      (S_ISLNK(old.st_mode) ? 0 : O_NOFOLLOW));
	}
	if (old.st_mode && faccessat(file->dir, file->name, W_OK, AT_EACCESS))
		return -1;
	fd = open_nameless(file, 0666);
	if (fd < 0 || (old.st_mode && !inherit(fd, file->dir, &old)))
		return -1;
	return take_fd(&fd);
}

static struct error *open_stream(struct outfile *file, int fd)
{
	file->stream = fd < 0 ? NULL : fdopen(fd, "w");
	if (file->stream)
		return NULL;
	close_fd(&fd);
	return write_error(file, errno);
}

struct error *outfile_open(struct outfile *file, const char *path)
{
	*file = (struct outfile){ .path = path, .dir = -1 };
	return open_stream(file, open_descriptor(file));
}

struct error *outfile_create(struct outfile *file, int dir, const char *name, mode_t mode)
{
	*file = (struct outfile){ .path = name,
				  .dir = fcntl(dir, F_DUPFD_CLOEXEC, 3),
				  .exclusive = true };
	return open_stream(file, file->dir < 0 ? -1 : open_nameless(file, mode));
}

bool outfile_is_temporary(const char *name)
{
	return !fnmatch(".stacktally-????????????????.tmp", name, 0);
}

static bool same_inode(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

bool outfile_follow(struct outfile *file)
{
	scoped(outfile_close) struct outfile anew = { .path = file->path, .dir = -1 };
	struct outfile old = *file;
	struct stat was, is;
	struct error *error;

	if (!file->path || file->dir < 0 || !locate(&anew, &is) || fstat(file->dir, &was) ||
	    fstat(anew.dir, &is) || same_inode(&was, &is))
		return false;
	outfile_close(&anew);
	error = outfile_open(&anew, old.path);
	error_free(error);
	if (error)
		return false;
	*file = anew;
	anew = old;
	return true;
}

/* What is written in place, or else what will be replaced. */
static bool stat_target(const struct outfile *file, struct stat *status)
{
	return !(file->dir < 0 ? fstat(fileno(file->stream), status) :
				 fstatat(file->dir, file->name, status, 0));
}

bool outfile_same(const struct outfile *a, const struct outfile *b)
{
	struct stat one, other;

	if (a->dir >= 0 && b->dir >= 0)
		return !strcmp(a->name, b->name) && !fstat(a->dir, &one) &&
		       !fstat(b->dir, &other) && same_inode(&one, &other);
	if (!strcmp(a->path, "-") && !strcmp(b->path, "-"))
		return true;
	return stat_target(a, &one) && stat_target(b, &other) && same_inode(&one, &other) &&
	       !S_ISCHR(one.st_mode);
}

/* Some file systems have no links, and others no RENAME_NOREPLACE. */
static bool name_exclusively(const struct outfile *file, const char *self)
{
	if (!*file->temporary)
		return !linkat(AT_FDCWD, self, file->dir, file->path, AT_SYMLINK_FOLLOW);
	return !renameat2(file->dir, file->temporary, file->dir, file->path, RENAME_NOREPLACE) ||
	       (errno == EINVAL && !linkat(file->dir, file->temporary, file->dir, file->path, 0));
}

struct error *outfile_commit(struct outfile *file)
{
	int fd = fileno(file->stream);
	char self[32];

	/* After an earlier write failed, errno is still its own unless this one fails too. */
	if (fflush(file->stream) || ferror(file->stream))
		return write_error(file, errno ? errno : EIO);
	if (file->dir < 0)
		return NULL;
	if (fsync(fd))
		return write_error(file, errno);
	snprintf(self, sizeof(self), "/proc/self/fd/%d", fd);
	if (file->exclusive)
		return name_exclusively(file, self) ? NULL : write_error(file, errno);
	if (!*file->temporary &&
	    (!pick_temporary_name(file) ||
	     linkat(AT_FDCWD, self, file->dir, file->temporary, AT_SYMLINK_FOLLOW)))
		return write_error(file, errno);
	if (renameat(file->dir, file->temporary, file->dir, file->name))
		return write_error(file, errno);
	*file->temporary = '\0';
	return NULL;
}

void outfile_close(struct outfile *file)
{
	if (!file->path)
		return;
	if (file->stream)
		fclose(file->stream); /* outfile_commit() has reported on the contents */
	if (*file->temporary)
		unlinkat(file->dir, file->temporary, 0);
	close_fd(&file->dir);
	free(file->name);
	*file = (struct outfile){ 0 };
}

const char *spare_folder(size_t index)
{
	const char *const folders[] = { getenv("TMPDIR"), "/var/tmp", "/tmp", "/dev/shm" };

	index += !*folders || !**folders;
	return index < COUNT_OF(folders) ? folders[index] : NULL;
}
