#include "host/proc.h"

#include <dirent.h>
#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "base/io.h"
#include "base/text.h"
#include "host/open.h"

#define PF_KTHREAD 0x200000
#define MAX_MAPS_BYTES (64 * MIB)

struct error *proc_check(void)
{
	char self[16] = "";
	uint64_t pid;

	if (readlink("/proc/self", self, sizeof(self) - 1) < 0 ||
	    !parse_number(self, INT32_MAX, &pid) || pid != (uint64_t)getpid())
		return error_new("/proc does not show this PID namespace; mount it afresh, as "
				 "unshare --mount-proc does");
	return NULL;
}

int proc_open(uint32_t pid, const char *entry)
{
	char path[96];

	snprintf(path, sizeof(path), "/proc/%u/%s", pid, entry);
	return open(path, O_PATH | O_CLOEXEC);
}

int proc_open_mapped(uint32_t pid, uint64_t start, uint64_t end)
{
	char entry[64];

	snprintf(entry, sizeof(entry), "map_files/%" PRIx64 "-%" PRIx64, start, end);
	return proc_open(pid, entry);
}

/* The number after @label in a file such as status, or 0. */
static uint64_t read_field(int folder, const char *path, const char *label)
{
	autovec struct buffer text = { 0 };
	const char *line = read_whole(folder, path, MIB, &text) ? strstr(text.at, label) : NULL;

	return line ? strtoull(line + strlen(label), NULL, 10) : 0;
}

bool proc_stat(int folder, struct process *process)
{
	autovec struct buffer text = { 0 };
	uint64_t fields[23] = { 0 }; /* numbered as in proc(5) */
	char *at;

	if (!read_whole(folder, "stat", 4 * KIB, &text))
		return false;
	/* The name may hold anything, parentheses too. */
	at = strrchr(text.at, ')');
	if (!at || strlen(at) < 3)
		return false;
	process->state = at[2];
	at += 3;
	for (size_t i = 4; i < COUNT_OF(fields); i++)
		fields[i] = strtoull(at, &at, 10);
	process->pid = strtoul(text.at, NULL, 10);
	process->parent = fields[4];
	process->session = fields[6];
	process->kernel_thread = fields[9] & PF_KTHREAD;
	process->cpu_ticks = fields[14] + fields[15];
	process->child_ticks = fields[16] + fields[17];
	process->start_ticks = fields[22];
	return true;
}

bool proc_identity(int folder, uid_t *user, gid_t *group)
{
	autovec struct buffer text = { 0 };
	const char *users, *groups;

	if (!read_whole(folder, "status", MIB, &text) || !(users = strstr(text.at, "\nUid:")) ||
	    !(groups = strstr(users, "\nGid:")))
		return false;
	*user = strtoul(users + strlen("\nUid:"), NULL, 10);
	*group = strtoul(groups + strlen("\nGid:"), NULL, 10);
	return true;
}

bool proc_effective_user(int folder, uid_t *user)
{
	autovec struct buffer text = { 0 };
	char *users;

	if (!read_whole(folder, "status", MIB, &text) || !(users = strstr(text.at, "\nUid:")))
		return false;
	users += strlen("\nUid:");
	for (int field = 0; field < 2; field++)
		*user = strtoul(users, &users, 10);
	return true;
}

uint32_t proc_leader(int folder)
{
	return read_field(folder, "status", "\nTgid:");
}

struct error *proc_list(u32_vec *pids)
{
	DIR *folder = opendir("/proc");
	bool room = true;

	if (!folder)
		return error_os(errno, "list /proc");
	for (struct dirent *entry; room && (entry = readdir(folder));) {
		uint64_t pid;

		if (parse_number(entry->d_name, INT32_MAX, &pid))
			room = vec_push(pids, pid);
	}
	closedir(folder);
	return room ? NULL : error_nomem();
}

/* START-END PERMISSIONS OFFSET MAJOR:MINOR INODE PATH */
static bool parse_code_mapping(char *line, struct code_mapping *mapping)
{
	mapping->start = strtoull(line, &line, 16);
	mapping->end = strtoull(line + !!*line, &line, 16);
	if (strnlen(line, 6) < 6 || line[3] != 'x' || line[4] != 'p')
		return false;
	mapping->offset = strtoull(line + 5, &line, 16);
	mapping->device = strtoull(line, &line, 16) << 32;
	mapping->device |= strtoull(line + !!*line, &line, 16);
	mapping->inode = strtoull(line, &line, 10);
	line += strspn(line, " ");
	if (ends_with(line, " (deleted)"))
		line[strlen(line) - strlen(" (deleted)")] = '\0';
	mapping->path = line;
	return *line == '/';
}

int proc_open_code(uint32_t pid, const struct code_mapping *mapping)
{
	int fd = proc_open_mapped(pid, mapping->start, mapping->end);
	autoclose int root = fd < 0 ? proc_open(pid, "root") : -1;

	return fd < 0 ? open_path_in(root, mapping->path) : fd;
}

struct error *proc_each_code(uint32_t pid, code_mapping_fn *visit, void *context)
{
	autoclose int folder = proc_open(pid, "");
	autovec struct buffer text = { 0 };
	struct code_mapping mapping;

	if (folder < 0 || !read_whole(folder, "maps", MAX_MAPS_BYTES, &text))
		return NULL;
	for (char *rest = text.at, *line; (line = strsep(&rest, "\n"));)
		if (parse_code_mapping(line, &mapping))
			TRY(visit(context, pid, &mapping));
	return NULL;
}

const void *proc_vdso(size_t *size)
{
	const Elf64_Ehdr *header = (const void *)getauxval(AT_SYSINFO_EHDR);

	/* The section headers come last in the image. */
	*size = header ? header->e_shoff + (size_t)header->e_shnum * header->e_shentsize : 0;
	return header;
}

uint64_t proc_locked_bytes(int fd)
{
	char path[48];

	snprintf(path, sizeof(path), "/proc/self/fdinfo/%d", fd);
	return read_field(AT_FDCWD, path, "\nmemlock:");
}

uint64_t proc_sysctl(const char *path)
{
	uint64_t value;
	char text[32];

	if (!read_line(AT_FDCWD, path, text, sizeof(text)) ||
	    !parse_number(text, INT32_MAX, &value))
		return 0;
	return value;
}

uint64_t proc_data_bytes(void)
{
	char line[160], *at = line;
	uint64_t pages = 0;

	/* It is the sixth number. */
	if (read_line(AT_FDCWD, "/proc/self/statm", line, sizeof(line)))
		for (int i = 0; i < 6; i++)
			pages = strtoull(at, &at, 10);
	return pages * sysconf(_SC_PAGESIZE);
}

bool proc_unmap_bpf(void)
{
	autovec struct buffer text = { 0 };

	if (!read_whole(AT_FDCWD, "/proc/self/maps", MAX_MAPS_BYTES, &text))
		return false;
	for (char *rest = text.at, *line; (line = strsep(&rest, "\n"));) {
		uint64_t start;

		if (!ends_with(line, " anon_inode:bpf-map"))
			continue;
		start = strtoull(line, &line, 16);
		if (munmap((void *)start, strtoull(line + 1, NULL, 16) - start))
			return false;
	}
	return true;
}
