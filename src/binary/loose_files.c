#include "binary/loose_files.h"

#include <dirent.h>
#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "host/open.h"

/* Each job that lacks a debug file pays for the list, and the folder may be "/". */
#define MAX_ENTRIES 20000

bool has_elf_magic(int fd)
{
	char magic[SELFMAG];

	return pread(fd, magic, SELFMAG, 0) == SELFMAG && !memcmp(magic, ELFMAG, SELFMAG);
}

int open_elf(int path_fd)
{
	autoclose int fd = path_fd < 0 ? -1 : open_regular(path_fd);

	return fd >= 0 && has_elf_magic(fd) ? take_fd(&fd) : -1;
}

static void add_if_elf(struct dict *paths, const char *path)
{
	autoclose int found = open(path, O_PATH | O_CLOEXEC);
	autoclose int fd = open_elf(found);

	if (fd >= 0)
		dict_add(paths, path, strlen(path));
}

/* A link may lead to a file, but is not followed into a folder. */
static void read_folder(const char *folder, struct dict *folders, struct dict *paths, size_t *room)
{
	DIR *stream = opendir(folder);

	if (!stream) {
		add_if_elf(paths, folder);
		return;
	}
	for (const struct dirent *entry; *room && (entry = readdir(stream)); --*room) {
		char path[PATH_MAX];
		int len = snprintf(path, sizeof(path), "%s/%s", folder, entry->d_name);
		struct stat status;

		if (len < 0 || len >= (int)sizeof(path) || lstat(path, &status))
			continue;
		if (!S_ISDIR(status.st_mode))
			add_if_elf(paths, path);
		else if (*entry->d_name != '.' || !strcmp(entry->d_name, ".debug"))
			dict_add(folders, path, len);
	}
	closedir(stream);
}

void loose_files_list(const string_vec *tops, struct dict *paths)
{
	scoped(dict_free) struct dict folders = { 0 };
	size_t room = MAX_ENTRIES;

	vec_each(top, tops)
		dict_add(&folders, *top, strlen(*top));
	for (uint32_t id = 0; id < dict_count(&folders) && (room || id < tops->len); id++)
		read_folder(dict_key(&folders, id), &folders, paths, &room);
	paths->failed |= folders.failed;
}
