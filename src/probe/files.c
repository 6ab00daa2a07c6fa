#include "probe/files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "host/probe.h"

static int compare_uprobes(const void *left, const void *right)
{
	const struct uprobe *a = left, *b = right;

	return a->entry != b->entry ? COMPARE(a->entry, b->entry) : COMPARE(a->offset, b->offset);
}

/* Functions that jump to one another share return instructions. */
static void put_in_order(uprobe_vec *uprobes)
{
	size_t kept = 0;

	vec_sort(uprobes, compare_uprobes);
	vec_each(each, uprobes)
		if (!kept || compare_uprobes(&uprobes->at[kept - 1], each))
			uprobes->at[kept++] = *each;
	uprobes->len = kept;
}

static struct error *plan(struct probed_files *files, const struct probed_binary *binary,
			  struct probed_file *file)
{
	bool many = attach_features().many_at_once;

	TRY(files->pattern ? plan_matches(&files->planner, binary, files->pattern, &file->plan) :
			     plan_allocators(&files->planner, binary, &file->plan));
	if (file->plan.uprobes.len && (!(file->path = strdup(binary->path)) ||
				       (file->fd = fcntl(binary->fd, F_DUPFD_CLOEXEC, 0)) < 0))
		return error_os(errno, "keep %s open", binary->path);
	put_in_order(&file->plan.uprobes);
	vec_each(each, &file->plan.uprobes)
		file->links +=
			each == file->plan.uprobes.at || each->entry != each[-1].entry || !many;
	files->trap_ns = MAX(files->trap_ns, file->plan.hit_ns);
	return NULL;
}

struct error *probed_files_plan(struct probed_files *files, const struct probed_binary *binary,
				const struct probed_file **file)
{
	struct probed_file *found;
	struct error *error;
	struct stat status;

	if (fstat(binary->fd, &status))
		return error_os(errno, "look at %s", binary->path);
	files->all.value_size = sizeof(*found);
	/* In a file that has been overwritten, an old plan would break instructions. */
	*file = found = dict_put(&files->all,
				 (uint64_t[]){ status.st_dev, status.st_ino, status.st_size,
					       timespec_ns(status.st_mtim) },
				 4 * sizeof(uint64_t));
	if (!found || found->planned)
		return found ? NULL : error_nomem();
	*found = (struct probed_file){ .fd = -1, .inode = status.st_ino, .planned = true };
	error = plan(files, binary, found);
	if (error)
		vec_free(&found->plan.uprobes);
	return error;
}

static struct error *explain(int code, const struct probed_file *file, uint32_t pid)
{
	struct error *error = pid ? error_os(code, "probe %s in PID %u", file->path, pid) :
				    error_os(code, "probe %s", file->path);

	if (code == EACCES || code == EPERM)
		return error_hint(error, "add CAP_SYS_ADMIN, which this kernel asks for uprobes");
	if (code == EMFILE)
		return error_hint(error, "choose fewer processes or functions");
	return error_hint(error,
			  "the kernel cannot probe every instruction, so choose another function");
}

struct error *probed_files_attach(const struct probed_files *files, const struct probed_file *file,
				  uint32_t pid, fd_vec *links)
{
	const struct uprobe_target target = { file->fd, pid, files->pmu, files->cpu };
	const uprobe_vec *all = &file->plan.uprobes;

	for (size_t first = 0, end = 0; first < all->len; first = end) {
		enum probe_entry entry = all->at[first].entry;

		while (end < all->len && all->at[end].entry == entry)
			end++;
		if (entry == ENTRY_RETURNED && return_probes_kill(pid))
			return error_new(
				"on this kernel a return probe in %s kills a process that has a "
				"seccomp filter, as those in containers do; update to Linux "
				"6.12.14 or 6.13.3",
				file->path);
		if (!attach_uprobes(&target, files->entries[entry], &all->at[first], end - first,
				    links))
			return errno == ESRCH ? NULL : explain(errno, file, pid);
	}
	return NULL;
}

void probed_files_free(struct probed_files *files)
{
	for (uint32_t id = 0; id < dict_count(&files->all); id++) {
		struct probed_file *file = dict_value(&files->all, id);

		close_fd(&file->fd);
		free(file->path);
		vec_free(&file->plan.uprobes);
	}
	dict_free(&files->all);
}
