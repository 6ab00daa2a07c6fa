#include "agent/folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/outfile.h"

/* Others may delete dumps, as an uploader does. Listing thousands for each new one is a waste. */
#define LIST_AGAIN_AFTER (3600 * SECOND)

static bool make_folders(const char *path)
{
	autofree char *copy = strdup(path);

	for (char *slash = copy; slash && (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		mkdir(copy, 0755); /* the last one tells what went wrong */
	}
	return !mkdir(path, FOLDER_MODE) || errno == EEXIST;
}

static bool is_our_file(int dir, const char *name, struct stat *status)
{
	return !fstatat(dir, name, status, AT_SYMLINK_NOFOLLOW) && S_ISREG(status->st_mode) &&
	       (status->st_uid == geteuid() || !geteuid());
}

static void remove_leftovers(const struct folder *folder)
{
	DIR *listing = opendir(folder->path);
	struct stat status;

	for (const struct dirent *entry; listing && (entry = readdir(listing));)
		if (outfile_is_temporary(entry->d_name) &&
		    is_our_file(folder->fd, entry->d_name, &status))
			unlinkat(folder->fd, entry->d_name, 0);
	if (listing)
		closedir(listing);
}

static bool note_file(struct folder *folder, const struct dump_name *name)
{
	char text[NAME_MAX + 1];
	struct stat status;

	if (!is_our_file(folder->fd, dump_name_print(name, text), &status))
		return true;
	folder->bytes += status.st_size;
	return vec_push(&folder->files, (struct kept_file){ *name, status.st_size });
}

static struct error *list_files(struct folder *folder)
{
	autovec dump_vec dumps = { 0 };

	folder->files.len = folder->bytes = 0;
	folder->last_listed = now_ns();
	if (!dumps_list(folder->fd, &dumps))
		return error_os(errno, "list %s", folder->path);
	vec_each(dump, &dumps) {
		if (strcmp(dump->host, folder->host) != 0)
			memcpy(folder->other_host, dump->host, sizeof(dump->host));
		else if (!note_file(folder, dump))
			return error_nomem();
	}
	return NULL;
}

bool folder_is_gone(const struct folder *folder)
{
	struct stat ours, named;

	return fstat(folder->fd, &ours) || stat(folder->path, &named) || !ours.st_nlink ||
	       ours.st_dev != named.st_dev || ours.st_ino != named.st_ino;
}

struct error *folder_open(struct folder *folder)
{
	autoclose int fd = -1;

	if (folder->fd >= 0 && !folder_is_gone(folder))
		return NULL;
	close_fd(&folder->fd);
	if (make_folders(folder->path))
		fd = open(folder->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0 || faccessat(fd, ".", W_OK, AT_EACCESS))
		return error_hint(error_os(errno, "use the folder %s", folder->path),
				  "give --dir one that can be written");
	if (flock(fd, LOCK_EX | LOCK_NB))
		return errno == EWOULDBLOCK ? error_new("another stacktally is writing to %s; stop "
							"it, or give --dir another folder",
							folder->path) :
					      error_hint(error_os(errno, "lock %s", folder->path),
							 "give --dir a folder on a local disk");
	folder->fd = take_fd(&fd);
	remove_leftovers(folder);
	return list_files(folder);
}

void folder_close(struct folder *folder)
{
	close_fd(&folder->fd);
	vec_free(&folder->files);
}

void folder_pick_serial(const struct folder *folder, struct dump_name *name)
{
	char text[NAME_MAX + 1];
	struct stat status;

	for (name->format = formats; name->format->name;) {
		if (fstatat(folder->fd, dump_name_print(name, text), &status,
			    AT_SYMLINK_NOFOLLOW)) {
			name->format++;
		} else {
			name->serial++;
			name->format = formats;
		}
	}
	name->format = formats;
}

struct error *folder_write(struct folder *folder, const struct dump_name *name,
			   const struct profile *profile, const struct write_options *options)
{
	scoped(outfile_close) struct outfile file = { 0 };
	char text[NAME_MAX + 1];

	TRY(outfile_create(&file, folder->fd, dump_name_print(name, text), DUMP_MODE));
	TRY(name->format->write(file.stream, profile, options));
	TRY(outfile_commit(&file));
	/* The file has its name by now, so nothing may have it written a second time. */
	fsync(folder->fd);
	if (!note_file(folder, name))
		folder->last_listed = 0;
	return NULL;
}

struct error *folder_prune(struct folder *folder)
{
	uint64_t now = clock_ns(CLOCK_REALTIME), oldest = now - MIN(now, folder->keep);
	struct dump_name doomed = { 0 }, newest = { 0 };
	char text[NAME_MAX + 1];
	size_t kept = 0;
	int code = 0;

	if (!folder->last_listed || now_ns() - folder->last_listed > LIST_AGAIN_AFTER)
		TRY(list_files(folder));
	if (folder->files.len)
		newest = vec_last(&folder->files)->name;
	vec_each(file, &folder->files) {
		/* An interval goes in all its formats at once. */
		if (dump_compare(&file->name, &newest) &&
		    (file->name.start < oldest || folder->bytes > folder->max_bytes))
			doomed = file->name;
		if (dump_compare(&file->name, &doomed)) {
			folder->files.at[kept++] = *file;
			continue;
		}
		if (!unlinkat(folder->fd, dump_name_print(&file->name, text), 0))
			folder->deleted++;
		else if (errno != ENOENT)
			code = errno;
		folder->bytes -= file->bytes;
	}
	folder->files.len = kept;
	return code ? error_hint(error_os(code, "delete old dumps in %s", folder->path),
				 "see to the folder's permissions") :
		      NULL;
}
