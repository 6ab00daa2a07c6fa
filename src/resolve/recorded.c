#include "resolve/recorded.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "host/open.h"

#define PERF_ID_DIGITS 40

bool build_id_matches(const char *recorded, const char *actual)
{
	size_t len = strnlen(actual, PERF_ID_DIGITS);

	return len && !strncmp(recorded, actual, len) &&
	       !recorded[len + strspn(recorded + len, "0")];
}

/* A rebuilt file often gets its old inode number, but with a new generation. */
static bool is_same_inode(int path_fd, const struct recorded_file *file)
{
	autoclose int fd = open_regular(path_fd);
	unsigned long generation = 0;
	struct stat status;

	if (fd < 0 || fstat(fd, &status) || (file->inode && status.st_ino != file->inode) ||
	    (file->recorded && timespec_ns(status.st_ctim) > file->recorded))
		return false;
	return !file->generation || ioctl(fd, FS_IOC_GETVERSION, &generation) ||
	       generation == file->generation;
}

/* Takes @fd, which may be -1. Does nothing if an earlier try has worked. */
static struct error *try_file(struct binaries *binaries, struct binary *binary,
			      const struct recorded_file *file, int fd)
{
	struct sighting sighting = { .id = file->id, .vouched = true };

	if (fd < 0 || binary->state == BINARY_LOADED) {
		close_fd(&fd);
		return NULL;
	}
	snprintf(sighting.path, sizeof(sighting.path), "%s", file->path);
	binary->state = BINARY_UNSEEN;
	TRY(binaries_sight(binaries, &sighting, fd, -1));
	TRY(jobs_finish(&binaries->jobs, UINT64_MAX));
	if (binary->state == BINARY_LOADED && *file->build_id &&
	    !build_id_matches(file->build_id, binary->build_id)) {
		binary->state = BINARY_UNUSABLE;
		close_fd(&binary->fd);
		close_fd(&binary->root);
		snprintf(binary->trouble, sizeof(binary->trouble),
			 "its build id is no longer %.40s", file->build_id);
	}
	return NULL;
}

static int open_below(const char *folder, const char *name)
{
	char path[PATH_MAX];

	if (snprintf(path, sizeof(path), "%s/%s", folder, name) >= (int)sizeof(path))
		return -1;
	return open(path, O_PATH | O_CLOEXEC);
}

static struct error *try_by_build_id(struct binaries *binaries, struct binary *binary,
				     const struct recorded_file *file, bool vdso)
{
	char cached[128];

	snprintf(cached, sizeof(cached), ".build-id/%.2s/%.80s/%s", file->build_id,
		 file->build_id + 2, vdso ? "vdso" : "elf");
	TRY(try_file(binaries, binary, file,
		     vdso ? binaries_open_vdso() : open_below("", file->path)));
	vec_each(folder, &binaries->options->debug_dirs) {
		TRY(try_file(binaries, binary, file, open_below(*folder, cached)));
		TRY(try_file(binaries, binary, file, open_below(*folder, file->path)));
		TRY(try_file(binaries, binary, file, open_below(*folder, base_name(file->path))));
	}
	return NULL;
}

struct error *recorded_load(struct binaries *binaries, const struct recorded_file *file)
{
	struct sighting sighting = { 0 };
	bool vdso = !strcmp(file->path, VDSO_PATH);
	autoclose int fd = -1;
	struct binary *binary;

	snprintf(sighting.path, sizeof(sighting.path), "%s", file->path);
	binary = binaries_enter(binaries, file->id, &sighting);
	if (!binary)
		return error_nomem();
	binary->state = BINARY_UNUSABLE;
	close_fd(&binary->fd);
	close_fd(&binary->root);
	snprintf(binary->trouble, sizeof(binary->trouble),
		 *file->build_id ?
			 "the binary itself is not here, nor in perf's cache" :
			 "it is gone or changed, and the recording has no build id for it");
	if (*file->build_id)
		TRY(try_by_build_id(binaries, binary, file, vdso));
	else if (vdso && file->same_kernel)
		TRY(try_file(binaries, binary, file, binaries_open_vdso()));
	else if (!vdso && (fd = open(file->path, O_PATH | O_CLOEXEC)) >= 0 &&
		 is_same_inode(fd, file))
		TRY(try_file(binaries, binary, file, take_fd(&fd)));
	if (binary->state != BINARY_LOADED)
		binary->build_id =
			blobs_keep(&binaries->bytes, file->build_id, strlen(file->build_id));
	return binaries->bytes.failed ? error_nomem() : NULL;
}
