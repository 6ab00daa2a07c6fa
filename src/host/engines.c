#include "host/engines.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/io.h"
#include "host/open.h"
#include "host/proc.h"
#include "host/users.h"

#define MAX_FILE (4 * MIB)
#define TASKS "io.containerd.runtime.v2.task"

/* Each has a folder for each container, from before that starts. */
static const struct {
	const char *folder, *file;
} configs[] = {
	{ "/run/containerd/" TASKS "/k8s.io", "config.json" },
	{ "/run/k3s/containerd/" TASKS "/k8s.io", "config.json" },
	{ "/run/containerd/" TASKS "/default", "config.json" },
	{ "/run/containers/storage/overlay-containers", "userdata/config.json" },
	{ "/var/lib/docker/containers", "config.v2.json" },
	{ "/var/snap/docker/common/var-lib-docker/containers", "config.v2.json" },
};

struct search {
	const struct container *container;
	struct container_names *names;
	int root;
	uid_t owner; /* of the files that are believed */
	struct buffer text;
};

static bool lacks(const struct search *search)
{
	return (*search->container->id && !*search->names->container) ||
	       (*search->container->pod && !*search->names->pod);
}

/* Borrowed until the next call. It is empty if the file cannot be read, or is not needed. */
static printf_like(2, 3) struct cursor read_file(struct search *search, const char *format, ...)
{
	autofree char *path = lacks(search) ? FORMATTED(format) : NULL;
	autoclose int found = path ? open_path_in(search->root, path) : -1, fd = -1;
	struct stat status;

	if (found >= 0 && !fstat(found, &status) && status.st_uid == search->owner)
		fd = open_regular(found);
	search->text.len = 0;
	if (fd < 0 || !read_all(fd, MAX_FILE, &search->text))
		search->text.len = 0;
	return buffer_cursor(&search->text);
}

static void read_folder(const struct search *search, const char *path, const char *key,
			void (*read_entry)(const char *, const char *, struct container_names *))
{
	autoclose int found = lacks(search) && *key ? open_path_in(search->root, path) : -1;
	autoclose int fd = found < 0 ? -1 : openat(found, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *folder = fd < 0 ? NULL : fdopendir(fd);

	if (!folder)
		return;
	take_fd(&fd);
	for (const struct dirent *entry; lacks(search) && (entry = readdir(folder));)
		read_entry(entry->d_name, key, search->names);
	closedir(folder);
}

static void ask_docker(struct search *search, const char *base, const char *folder)
{
	names_from_config(read_file(search, "%s%s/containers/%s/config.v2.json", base, folder,
				    search->container->id),
			  search->names);
}

/* Those of "podman run --rm" are in a list of their own. */
static void ask_podman(struct search *search, const char *base, const char *folder)
{
	static const char *const drivers[] = { "overlay", "vfs", "btrfs", "zfs" };

	for (size_t i = 0; i < 2 * COUNT_OF(drivers); i++)
		names_from_storage(read_file(search, "%s%s/%s-containers/%scontainers.json", base,
					     folder, drivers[i / 2], i % 2 ? "volatile-" : ""),
				   search->container->id, search->names);
}

static void ask_engines(struct search *search)
{
	const struct container *container = search->container;
	char folder[PATH_MAX];

	for (size_t i = 0; i < COUNT_OF(configs); i++)
		names_from_config(read_file(search, "%s/%s/%s", configs[i].folder, container->id,
					    configs[i].file),
				  search->names);
	if (folder_from_daemon_json(read_file(search, "/etc/docker/daemon.json"), folder,
				    sizeof(folder)))
		ask_docker(search, "", folder);
	/* CRI-O has the same lists as Podman, with names that nobody uses. */
	if (*container->pod)
		return;
	ask_podman(search, "", "/var/lib/containers/storage");
	ask_podman(search, "", "/run/containers/storage");
	if (folder_from_storage_conf(read_file(search, "/etc/containers/storage.conf"), folder,
				     sizeof(folder)))
		ask_podman(search, "", folder);
	if (!container->user || !lacks(search) || !user_home(search->root, container->user, folder))
		return;
	search->owner = container->user;
	ask_podman(search, folder, "/.local/share/containers/storage");
	ask_docker(search, folder, "/.local/share/docker");
	search->owner = 0;
}

static void search_below(struct search *search, int root)
{
	const struct container *container = search->container;

	search->root = root;
	if (*container->pod) {
		read_folder(search, "/var/log/containers", container->id, names_from_log_link);
		read_folder(search, "/var/log/pods", container->pod, names_from_pod_folder);
	}
	if (*container->id)
		ask_engines(search);
}

/* In a container that shares the host's PIDs, PID 1 leads to the host's files without a mount. */
bool engines_find_names(const struct container *container, struct container_names *names)
{
	struct search search = { .container = container, .names = names };
	autoclose int own = open("/", O_PATH | O_CLOEXEC), first = -1;

	if (own >= 0)
		search_below(&search, own);
	if (lacks(&search) && (first = proc_open(1, "root")) >= 0)
		search_below(&search, first);
	vec_free(&search.text);
	return !lacks(&search);
}
