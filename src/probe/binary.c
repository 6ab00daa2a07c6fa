#include "probe/binary.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "abi/arch.h"
#include "base/executable.h"
#include "host/open.h"
#include "host/proc.h"

#define MULTIARCH "/" ARCH_NAME "-linux-gnu"
#define LIBRARY_FOLDERS                                                                       \
	"/usr/local/lib:/usr/local/lib64:/usr/lib" MULTIARCH ":/lib" MULTIARCH ":/usr/lib64:" \
	"/lib64:/usr/lib:/lib"
#define PROGRAM_FOLDERS "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

enum likeness {
	UNLIKE,
	WITHOUT_LIB,
	WITHOUT_VERSION,
	SAME,
};

struct search {
	const char *name;
	enum likeness likeness; /* of the best so far */
	int fd;
	char path[PATH_MAX];
};

/* The first colon, unless the path of a file goes on past it. */
static const char *find_separator(const char *spec)
{
	for (const char *colon = spec; (colon = strchr(colon, ':')); colon++) {
		char path[PATH_MAX];
		struct stat status;

		snprintf(path, sizeof(path), "%.*s", (int)(colon - spec), spec);
		if (strchr(path, '/') && !stat(path, &status) && S_ISREG(status.st_mode))
			return colon;
	}
	return strchr(spec, ':');
}

struct error *probe_split(const char *spec, bool usdt, char **binary, char **pattern)
{
	const char *colon = find_separator(spec);

	*binary = *pattern = NULL;
	if (!colon || colon == spec || !colon[1] || colon[1] == ':')
		return usdt ? error_usage(
				      "'usdt:%s' is incomplete; write usdt:BINARY:PROVIDER:NAME, "
				      "such as usdt:python3:python:gc__start",
				      spec) :
			      error_usage(
				      "'uprobe:%s' is incomplete; write uprobe:BINARY:FUNCTION, "
				      "such as uprobe:libc:malloc",
				      spec);
	*binary = strndup(spec, colon - spec);
	if (*binary &&
	    asprintf(pattern, "%s%s", usdt && !strchr(colon + 1, ':') ? "*:" : "", colon + 1) >= 0)
		return NULL;
	*pattern = NULL;
	free(take(binary));
	return error_nomem();
}

/* As in libc.so.6, libc-2.31.so and python3.11. */
static bool adds_version(const char *file, const char *name)
{
	const char *rest = starts_with(file, name) ? file + strlen(name) : "";

	if (!*rest || !strchr(".-", *rest) || (!isdigit(rest[1]) && !starts_with(rest, ".so")))
		return false;
	return !rest[strspn(rest, ".-0123456789so")];
}

static enum likeness likeness_of(const char *path, const char *name)
{
	const char *file = base_name(path);

	if (!strcmp(*name == '/' ? path : file, name))
		return SAME;
	/* musl's loader is its C library. */
	if (starts_with(file, "ld-musl-") && !adds_version(file, name))
		file = "libc.so";
	if (adds_version(file, name))
		return WITHOUT_VERSION;
	return starts_with(file, "lib") && adds_version(file + strlen("lib"), name) ? WITHOUT_LIB :
										      UNLIKE;
}

/* Takes @fd, which may be -1. */
static bool keep(struct search *search, int fd, const char *path)
{
	autoclose int candidate = fd;
	struct stat status;

	if (fd < 0 || fstat(fd, &status))
		return false;
	errno = S_ISDIR(status.st_mode) ? EISDIR : ENOEXEC;
	if (!S_ISREG(status.st_mode))
		return false;
	close_fd(&search->fd);
	search->fd = take_fd(&candidate);
	search->likeness = likeness_of(path, search->name);
	snprintf(search->path, sizeof(search->path), "%s", path);
	return true;
}

static struct error *try_mapping(void *context, uint32_t pid, const struct code_mapping *mapping)
{
	struct search *search = context;

	if (likeness_of(mapping->path, search->name) > search->likeness)
		keep(search, proc_open_code(pid, mapping), mapping->path);
	return NULL;
}

/* @root is -1 for our own, where links such as those of /proc may be followed. */
static bool try_path(struct search *search, int root, const char *path)
{
	char resolved[PATH_MAX];

	if (root >= 0)
		return keep(search, open_path_in(root, path), path);
	if (!keep(search, open(path, O_PATH | O_CLOEXEC), path))
		return false;
	if (realpath(path, resolved))
		memcpy(search->path, resolved, strlen(resolved) + 1);
	return true;
}

/* The highest version wins, and so libc.so.6 over the linker's script libc.so. */
static bool try_folder(struct search *search, int root, const char *folder)
{
	autoclose int found =
		root < 0 ? open(folder, O_PATH | O_CLOEXEC) : open_path_in(root, folder);
	autoclose int fd = found < 0 ? -1 : openat(found, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *entries = fd < 0 ? NULL : fdopendir(fd);
	char best[NAME_MAX + 1] = "", path[PATH_MAX];
	enum likeness most = UNLIKE;

	if (!entries)
		return false;
	take_fd(&fd);
	for (struct dirent *entry; (entry = readdir(entries));) {
		enum likeness likeness =
			entry->d_type == DT_DIR ? UNLIKE : likeness_of(entry->d_name, search->name);

		if (likeness == SAME && ends_with(search->name, ".so"))
			likeness = WITHOUT_VERSION;
		if (likeness > most || (likeness == most && strverscmp(entry->d_name, best) > 0)) {
			most = likeness;
			snprintf(best, sizeof(best), "%s", entry->d_name);
		}
	}
	closedir(entries);
	return most && snprintf(path, sizeof(path), "%s/%s", folder, best) < (int)sizeof(path) &&
	       try_path(search, root, path);
}

static bool try_folders(struct search *search, int root, const char *folders)
{
	for (size_t len; folders && *folders; folders += len + !!folders[len]) {
		char folder[PATH_MAX];

		len = strcspn(folders, ":");
		snprintf(folder, sizeof(folder), "%.*s", (int)len, folders);
		if (try_folder(search, root, folder))
			return true;
	}
	return false;
}

/* A bare name under a root that is ours too is left to our PATH. */
static bool try_root(struct search *search, uint32_t pid)
{
	autoclose int root = proc_open(pid, "root");
	struct stat theirs, ours;

	if (root < 0)
		return false;
	if (*search->name == '/')
		return try_path(search, root, search->name);
	return !fstat(root, &theirs) && !stat("/", &ours) &&
	       (theirs.st_dev != ours.st_dev || theirs.st_ino != ours.st_ino) &&
	       try_folders(search, root, PROGRAM_FOLDERS ":" LIBRARY_FOLDERS);
}

/* The process through which it is found, or 0. */
static uint32_t try_processes(struct search *search, const uint32_t *pids, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		error_free(proc_each_code(pids[i], try_mapping, search));
		if (search->fd >= 0)
			return pids[i];
	}
	for (size_t i = 0; i < count; i++)
		if (try_root(search, pids[i]))
			return pids[i];
	return 0;
}

static struct error *try_ours(struct search *search)
{
	const char *name = search->name;
	char program[PATH_MAX];

	if (strchr(name, '/'))
		return try_path(search, -1, name) ?
			       NULL :
			       error_hint(error_os(errno, "open the binary %s", name),
					  "give its path, or a process that has loaded it with -p");
	if ((executable_find(name, program) && try_path(search, -1, program)) ||
	    try_folders(search, -1, getenv("LD_LIBRARY_PATH")) ||
	    try_folders(search, -1, LIBRARY_FOLDERS))
		return NULL;
	if (!access(name, F_OK))
		return error_usage(
			"no program or library is called '%s'; write ./%s for the file here", name,
			name);
	return error_usage("no program or library is called '%s'; give its path, or a process that "
			   "has loaded it with -p",
			   name);
}

struct error *probe_binary_open(const char *name, const uint32_t *pids, size_t pid_count, int *fd,
				char **path, uint32_t *pid)
{
	struct search search = { .name = name, .fd = -1 };
	bool relative = *name != '/' && strchr(name, '/');

	*fd = -1;
	*path = NULL;
	*pid = relative ? 0 : try_processes(&search, pids, pid_count);
	if (!*pid)
		TRY(try_ours(&search));
	*path = strdup(search.path);
	if (!*path)
		close_fd(&search.fd);
	*fd = search.fd;
	return *path ? NULL : error_nomem();
}
