#include "binary/source_files.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/io.h"
#include "binary/job.h"
#include "host/open.h"
#include "host/sandbox.h"

#define MAX_ALL_SOURCE (256 * MIB)

struct folder {
	const char *path;
	int fd;
};

struct reader {
	int root;
	bool as_root;
	VEC(struct folder) folders;
	uint64_t room;
	struct buffer found, text;
};

static void reader_free(struct reader *reader)
{
	vec_each(folder, &reader->folders)
		close_fd(&folder->fd);
	vec_free(&reader->folders);
	vec_free(&reader->found);
	vec_free(&reader->text);
}

/* @built is when the binary was, or 0 for a file in a folder that the user has vouched for. */
static enum source_status read_file(struct reader *reader, int root, const char *path,
				    uint64_t built)
{
	autoclose int found = open_path_in(root, path);
	autoclose int fd = found < 0 ? -1 : open_regular(found);
	struct stat status;

	reader->text.len = 0;
	if (fd < 0 || fstat(fd, &status))
		return errno == EACCES ? SOURCE_FORBIDDEN : SOURCE_MISSING;
	/* Root owns binaries that strangers built, such as those of an image or an archive. */
	if (built && reader->as_root && !(status.st_mode & S_IROTH))
		return SOURCE_PRIVATE;
	if (built && timespec_ns(status.st_mtim) > built)
		return SOURCE_NEWER;
	if ((uint64_t)status.st_size > MIN(MAX_SOURCE_FILE, reader->room))
		return SOURCE_TOO_LARGE;
	/* What the kernel makes up, as in /proc, does not have the size that it states. */
	if (!status.st_size || !read_all(fd, status.st_size + 1, &reader->text) ||
	    reader->text.len != (size_t)status.st_size ||
	    memchr(reader->text.at, 0, reader->text.len))
		return SOURCE_NOT_TEXT;
	reader->room -= reader->text.len;
	return SOURCE_READ;
}

/* The longest end of @path wins. Neither a link nor ".." leads out of a folder. */
static enum source_status search_folders(struct reader *reader, const char *path)
{
	enum source_status status = SOURCE_MISSING;

	for (const char *end = path; end; end = strchr(end, '/')) {
		end += strspn(end, "/");
		vec_each(folder, &reader->folders) {
			enum source_status tried = folder->fd < 0 ?
							   SOURCE_FORBIDDEN :
							   read_file(reader, folder->fd, end, 0);

			if (tried == SOURCE_READ) {
				buffer_printf(&reader->found, "%s/%s", folder->path, end);
				return tried;
			}
			status = status == SOURCE_MISSING ? tried : status;
		}
	}
	return status;
}

static enum source_status find(struct reader *reader, uint64_t flags, uint64_t built,
			       const char *path)
{
	enum source_status own = SOURCE_MISSING, searched;

	if (strlen(path) >= PATH_MAX)
		return SOURCE_MISSING;
	if ((flags & SOURCE_OF_BINARY) && *path == '/')
		own = read_file(reader, reader->root, path, MAX(built, 1));
	if (own == SOURCE_READ) {
		buffer_text(&reader->found, path);
		return own;
	}
	searched = search_folders(reader, path);
	return searched == SOURCE_MISSING ? own : searched;
}

static bool open_folders(struct reader *reader, struct cursor names)
{
	while (cursor_left(&names)) {
		const char *path = cursor_string(&names);

		if (!vec_push(&reader->folders, (struct folder){ path, -1 }))
			return false;
		vec_last(&reader->folders)->fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	}
	return true;
}

bool source_files_read(uint32_t owner, pid_t parent, int root, struct cursor input,
		       struct buffer *out)
{
	scoped(reader_free) struct reader reader = { .root = root, .room = MAX_ALL_SOURCE };
	struct cursor folders = cursor_block(&input);

	/* With no owner to ask, the way to the user's folders is the user's to go. */
	if (owner == NO_OWNER ? !open_folders(&reader, folders) || !become_user(owner, parent) :
				!become_user(owner, parent) || !open_folders(&reader, folders))
		return false;
	reader.as_root = !geteuid();
	while (cursor_left(&input)) {
		uint64_t flags = cursor_u64(&input), built = cursor_u64(&input);
		enum source_status status;

		reader.found.len = 0;
		status = find(&reader, flags, built, cursor_string(&input));
		buffer_u64(out, status);
		buffer_cstring(out, buffer_string(&reader.found));
		buffer_block(out, reader.text.at, status == SOURCE_READ ? reader.text.len : 0);
	}
	return !input.overrun && !reader.found.failed && !reader.text.failed;
}
