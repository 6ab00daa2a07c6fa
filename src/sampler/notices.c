#include "sampler/notices.h"

#include "abi/abi.h"

/* Puts the parts in order. A path that was cut short keeps its end, and finds no file. */
static void read_notice(struct cursor record, struct notice *notice, struct mapped_file *mapped)
{
	char *path = mapped->path, *start = path + PATH_MAX - 1, *in_root = NULL;
	struct cursor names;

	cursor_read(&record, notice, offsetof(struct notice, names));
	names = cursor_slice(&record, cursor_left(&record));
	*start = '\0';
	while (cursor_left(&names)) {
		const char *name = cursor_string(&names);
		size_t len = strlen(name);

		if (len >= (size_t)(start - path))
			break;
		start -= len + 1;
		*start = '/';
		memcpy(start + 1, name, len);
		if (names.pos == notice->in_root)
			in_root = start;
	}
	mapped->in_root = in_root ? in_root - start : 0;
	memmove(path, start, path + PATH_MAX - start);
}

struct error *notice_file(struct binaries *binaries, struct cursor record, int fd, int root)
{
	struct mapped_file mapped = { 0 };
	struct notice notice;

	read_notice(record, &notice, &mapped);
	mapped.id = notice.file;
	mapped.pids[0] = notice.tid;
	mapped.pids[1] = notice.parent;
	mapped.pids[2] = notice.init;
	return binaries_load(binaries, &mapped, fd, root);
}

uint64_t notice_cgroup(struct cursor record, char path[PATH_MAX])
{
	struct mapped_file mapped;
	struct notice notice;

	read_notice(record, &notice, &mapped);
	snprintf(path, PATH_MAX, "%s", *mapped.path ? mapped.path : "/");
	return notice.cgroup;
}
