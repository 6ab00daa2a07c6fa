#include "catalogue/recorded.h"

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

/* Takes @fd, which may be -1. */
static struct error *offer(struct binaries *binaries, struct binary *binary,
			   const struct recorded_file *file, int fd)
{
	struct mapped_file mapped = { .id = file->id, .vouched = true };

	if (fd < 0)
		return NULL;
	snprintf(mapped.path, sizeof(mapped.path), "%s", file->path);
	binary->state = BINARY_UNSEEN;
	return binaries_load(binaries, &mapped, fd, -1);
}

static struct error *judge(struct binaries *binaries, struct binary *binary,
			   const struct recorded_file *file)
{
	while (binary->state == BINARY_LOADING)
		TRY(jobs_wait(&binaries->jobs));
	if (binary->state == BINARY_LOADED && *file->build_id &&
	    !build_id_matches(file->build_id, binary->build_id)) {
		binary->state = BINARY_UNUSABLE;
		binary_close(binary);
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

/* Does nothing if an earlier try has worked. */
static struct error *try_below(struct binaries *binaries, struct binary *binary,
			       const struct recorded_file *file, const char *folder,
			       const char *name)
{
	if (binary->state == BINARY_LOADED)
		return NULL;
	TRY(offer(binaries, binary, file, open_below(folder, name)));
	return judge(binaries, binary, file);
}

static int open_in_place(const struct recorded_file *file)
{
	autoclose int fd = -1;

	if (!strcmp(file->path, VDSO_PATH))
		return *file->build_id || file->same_kernel ? binaries_open_vdso() : -1;
	if (*file->build_id)
		return open_below("", file->path);
	fd = open(file->path, O_PATH | O_CLOEXEC);
	return fd >= 0 && is_same_inode(fd, file) ? take_fd(&fd) : -1;
}

struct error *recorded_begin(struct binaries *binaries, const struct recorded_file *file)
{
	struct mapped_file mapped = { 0 };
	struct binary *binary;

	snprintf(mapped.path, sizeof(mapped.path), "%s", file->path);
	binary = binaries_enter(binaries, file->id, &mapped);
	if (!binary)
		return error_nomem();
	TRY(judge(binaries, binary, file)); /* an earlier beginning may be under way */
	binary->state = BINARY_UNUSABLE;
	binary->table = (struct unwind_table){ .state = TABLE_PENDING };
	binary_close(binary);
	snprintf(binary->trouble, sizeof(binary->trouble),
		 *file->build_id ?
			 "the binary itself is not here, nor in perf's cache" :
			 "it is gone or changed, and the recording has no build id for it");
	return offer(binaries, binary, file, open_in_place(file));
}

struct error *recorded_finish(struct binaries *binaries, const struct recorded_file *file)
{
	struct binary *binary = binaries_find(binaries, file->id);
	char cached[128];

	TRY(judge(binaries, binary, file));
	if (*file->build_id) {
		snprintf(cached, sizeof(cached), ".build-id/%.2s/%.80s/%s", file->build_id,
			 file->build_id + 2, strcmp(file->path, VDSO_PATH) ? "elf" : "vdso");
		vec_each(folder, &binaries->options->debug_dirs) {
			TRY(try_below(binaries, binary, file, *folder, cached));
			TRY(try_below(binaries, binary, file, *folder, file->path));
			TRY(try_below(binaries, binary, file, *folder, base_name(file->path)));
		}
	}
	if (binary->state != BINARY_LOADED)
		binary->build_id =
			blobs_keep(&binaries->bytes, file->build_id, strlen(file->build_id));
	return binaries->bytes.failed ? error_nomem() : NULL;
}
