#include "host/cgroup.h"

#include <fcntl.h>
#include <fts.h>
#include <linux/magic.h>
#include <mntent.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/io.h"
#include "base/text.h"
#include "host/container.h"

struct error *cgroup_layout(struct cgroup_layout *layout)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");

	*layout = (struct cgroup_layout){ 0 };
	if (!mounts)
		return error_hint(error_os(errno, "read /proc/self/mounts"), "mount proc on /proc");
	for (struct mntent *mount; (mount = getmntent(mounts));) {
		struct statfs system;

		layout->v1 |= !strcmp(mount->mnt_type, "cgroup");
		if (!strcmp(mount->mnt_type, "cgroup") && hasmntopt(mount, "cpu"))
			snprintf(layout->cpu_v1, sizeof(layout->cpu_v1), "%s", mount->mnt_dir);
		/* A later mount may hide it. */
		if (!strcmp(mount->mnt_type, "cgroup2") && !*layout->v2 &&
		    !statfs(mount->mnt_dir, &system) && system.f_type == CGROUP2_SUPER_MAGIC)
			snprintf(layout->v2, sizeof(layout->v2), "%s", mount->mnt_dir);
	}
	endmntent(mounts);
	return NULL;
}

/* The kind of file system that @folder/@name is on, with the folder open in @fd; 0 if none. */
static long open_folder(const char *folder, const char *name, int *fd)
{
	char path[2 * PATH_MAX];
	struct statfs system;

	close_fd(fd);
	if (snprintf(path, sizeof(path), "%s%s%s", folder, *folder ? "/" : "", name) >= PATH_MAX)
		return 0;
	*fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return *fd < 0 || fstatfs(*fd, &system) ? 0 : system.f_type;
}

static struct error *need_v2(const char *option, const char *name)
{
	return error_new("%s %s: no cgroup v2 is mounted, and cgroup v1 is not supported; "
			 "mount -t cgroup2, or use -p",
			 option, name);
}

struct error *cgroup_open(const struct cgroup_layout *layout, const char *name, int *fd)
{
	autoclose int folder = -1;
	long type = *name && *layout->v2 ? open_folder(layout->v2, name, &folder) : 0;

	if (type != CGROUP2_SUPER_MAGIC)
		type = open_folder("", name, &folder);
	if (type == CGROUP2_SUPER_MAGIC) {
		*fd = take_fd(&folder);
		return NULL;
	}
	if (!*layout->v2)
		return need_v2("--cgroup", name);
	if (type == CGROUP_SUPER_MAGIC)
		return error_new("%s is in a cgroup v1 hierarchy, which is not supported; name a "
				 "cgroup v2 under %s, or use -p",
				 name, layout->v2);
	return error_new("no cgroup '%s' under %s; use the path after 0:: in /proc/PID/cgroup",
			 name, layout->v2);
}

struct error *cgroup_open_container(const struct cgroup_layout *layout, const char *id, int *fd)
{
	char *roots[] = { (char *)layout->v2, NULL };
	autoclose int found = -1;
	size_t matches = 0;
	FTS *tree;

	if (!*layout->v2)
		return need_v2("--container", id);
	tree = fts_open(roots, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT, NULL);
	if (!tree)
		return error_os(errno, "search %s", layout->v2);
	for (FTSENT *entry; (entry = fts_read(tree));) {
		struct container container;

		if (entry->fts_info != FTS_D)
			continue;
		container_from_cgroup(entry->fts_name, &container);
		if (!*id || !starts_with(container.id, id))
			continue;
		matches += !!open_folder("", entry->fts_path, &found);
		fts_set(tree, entry, FTS_SKIP);
	}
	fts_close(tree);
	if (matches > 1)
		return error_new("%zu containers have an id that starts with %s; give more of it",
				 matches, id);
	if (found < 0)
		return error_new(
			"no running container has the name '%s', or an id that starts so; give "
			"either as docker ps or crictl ps shows it",
			id);
	*fd = take_fd(&found);
	return NULL;
}

static bool add_listed(const char *path, u32_vec *pids)
{
	autovec struct buffer text = { 0 };
	uint64_t pid;

	if (!read_whole(AT_FDCWD, path, 64 * MIB, &text))
		return true; /* removed since, threaded, or empty */
	for (char *rest = text.at, *line; (line = strsep(&rest, "\n"));)
		if (parse_number(line, INT32_MAX, &pid) && pid && !vec_push(pids, pid))
			return false;
	return true;
}

struct error *cgroup_processes(int fd, u32_vec *pids)
{
	char root[32], *roots[] = { root, NULL };
	bool room = true;
	FTS *tree;

	snprintf(root, sizeof(root), "/proc/self/fd/%d/.", fd);
	tree = fts_open(roots, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT, NULL);
	if (!tree)
		return error_os(errno, "list the processes of a cgroup");
	for (FTSENT *entry; room && (entry = fts_read(tree));)
		if (!strcmp(entry->fts_name, "cgroup.procs"))
			room = add_listed(entry->fts_path, pids);
	fts_close(tree);
	return room ? NULL : error_nomem();
}

bool cgroup_exists(int fd)
{
	return !faccessat(fd, "cgroup.procs", F_OK, 0);
}

bool cgroup_of_process(uint32_t pid, char path[PATH_MAX])
{
	autovec struct buffer text = { 0 };
	const char *v1 = "/", *v2 = "/";
	char file[32];

	snprintf(file, sizeof(file), "/proc/%u/cgroup", pid);
	if (!read_whole(AT_FDCWD, file, MIB, &text))
		return false;
	for (char *rest = text.at, *line; (line = strsep(&rest, "\n"));) {
		char *controllers = strsep(&line, ":") ? strsep(&line, ":") : NULL;

		if (line && !*controllers)
			v2 = line;
		for (const char *name; line && (name = strsep(&controllers, ","));)
			if (!strcmp(name, "cpu"))
				v1 = line;
	}
	return snprintf(path, PATH_MAX, "%s", strcmp(v2, "/") != 0 ? v2 : v1) < PATH_MAX;
}

static struct error *visit_tree(const char *mount, bool v1, cgroup_fn *visit, void *context)
{
	char *roots[] = { (char *)mount, NULL };
	struct error *error = NULL;
	struct stat status;
	FTS *tree;

	/* A cgroup's id is its inode's number, and the root's is 1. A container mounts a branch. */
	if (!*mount || stat(mount, &status) || status.st_ino != 1)
		return NULL;
	tree = fts_open(roots, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT, NULL);
	if (!tree)
		return error_os(errno, "search %s", mount);
	for (FTSENT *entry; !error && (entry = fts_read(tree));)
		if (entry->fts_info == FTS_D && !stat(entry->fts_path, &status))
			error = visit(context, status.st_ino, v1, entry->fts_path + strlen(mount));
	fts_close(tree);
	return error;
}

struct error *cgroup_each(const struct cgroup_layout *layout, cgroup_fn *visit, void *context)
{
	TRY(visit_tree(layout->v2, false, visit, context));
	return visit_tree(layout->cpu_v1, true, visit, context);
}

/* Whether @file holds a number, in the cgroup @path or in one above it. */
static bool has_number(const char *mount, const char *path, const char *file)
{
	for (int len = (int)strlen(path); *mount && len >= 0; len--) {
		char name[2 * PATH_MAX], text[64];

		if (path[len] && path[len] != '/')
			continue;
		snprintf(name, sizeof(name), "%s%.*s/%s", mount, len, path, file);
		if (read_line(AT_FDCWD, name, text, sizeof(text)) && *text >= '0' && *text <= '9')
			return true;
	}
	return false;
}

static struct cgroup_layout mounted;

static void find_mounted(void)
{
	error_free(cgroup_layout(&mounted));
}

/* A host may have thousands of mounts, and this is called when CPU time is scarce. */
struct cgroup_cpu cgroup_cpu(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	autovec struct buffer text = { 0 };
	struct cgroup_cpu cpu = { 0 };

	pthread_once(&once, find_mounted);
	if (!read_whole(AT_FDCWD, "/proc/self/cgroup", MIB, &text))
		return cpu;
	/* ID:CONTROLLERS:/PATH, with no controllers for v2 */
	for (char *rest = text.at, *path; (path = strsep(&rest, "\n"));) {
		char *controllers = strsep(&path, ":") ? strsep(&path, ":") : NULL;

		if (!path || *path != '/')
			continue;
		/* The root has neither file. */
		if (!*controllers) {
			cpu.weight |= has_number(mounted.v2, path, "cpu.weight");
			cpu.quota |= has_number(mounted.v2, path, "cpu.max");
		}
		for (const char *name; (name = strsep(&controllers, ","));)
			if (!strcmp(name, "cpu")) {
				cpu.weight |= path[1] != '\0';
				cpu.quota |= has_number(mounted.cpu_v1, path, "cpu.cfs_quota_us");
			}
	}
	return cpu;
}
