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
	mapped.id = notice.id;
	mapped.pids[0] = notice.tid;
	mapped.pids[1] = notice.parent;
	mapped.pids[2] = notice.init;
	return binaries_load(binaries, &mapped, fd, root);
}

void notice_cgroup(struct raw_profile *raw, struct cursor record)
{
	struct mapped_file mapped;
	struct notice notice;

	read_notice(record, &notice, &mapped);
	raw_profile_add_cgroup(raw, notice.id, *mapped.path ? mapped.path : "/");
}

struct error *notice_jit(struct jits *jits, struct cursor record, int root)
{
	struct jit_record told;

	cursor_read(&record, &told, sizeof(told));
	/* One outside our PID namespace cannot be found. */
	if (!told.pid) {
		close_fd(&root);
		return NULL;
	}
	return jits_watch(jits, told.id,
			  &(struct jit_request){ .pid = told.pid,
						 .own_pid = told.own_pid,
						 .user = told.user,
						 .group = told.group,
						 .started = told.started },
			  root);
}
