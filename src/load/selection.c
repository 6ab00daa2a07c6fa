#include "load/selection.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/stat.h>

#include "perfdata/perfdata.h"

/* pprof has all that the others have, and the time and rate besides. 0 for what cannot be read. */
static int worth(const struct dump_name *dump)
{
	return dump->format == format_named("pprof") ? 2 : dump->format == format_named("folded");
}

static uint32_t folder_number(struct dict *folders, const struct stat *status)
{
	const uint64_t key[] = { status->st_dev, status->st_ino };

	return dict_add(folders, key, sizeof(key));
}

static struct error *add(selection *files, struct selected file)
{
	if (file.path && vec_push(files, file))
		return NULL;
	free(file.path);
	return error_nomem();
}

static struct error *refuse_range(const char *path)
{
	return error_usage("%s is no dump or dump folder, and a range of time chooses among those; "
			   "leave out the range, or count from its start, as in +3.1s",
			   path);
}

static struct error *add_within(selection *files, const char *folder, const char *name,
				struct selected file)
{
	if (asprintf(&file.path, "%s%s%s", folder, ends_with(folder, "/") ? "" : "/", name) < 0)
		file.path = NULL;
	return add(files, file);
}

static struct error *add_folder(selection *files, struct dict *folders, const char *path,
				const struct stat *status, bool ranged)
{
	autoclose int dir = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	size_t before = files->len;
	autovec dump_vec dumps = { 0 };
	char name[NAME_MAX + 1];
	const char *recording;

	if (dir < 0 || !dumps_list(dir, &dumps))
		return error_hint(
			error_os(errno, "list %s", path),
			"dumps are for their owner and group, so use sudo or join the group");
	vec_each(dump, &dumps) {
		struct selected file = { .dump = *dump,
					 .folder = folder_number(folders, status),
					 .listed = true };

		if (worth(dump))
			TRY(add_within(files, path, dump_name_print(dump, name), file));
	}
	if (files->len > before)
		return NULL;
	recording = perfdata_in_folder(dir);
	if (recording)
		return ranged ? refuse_range(path) :
				add_within(files, path, recording, (struct selected){ 0 });
	return error_new("the folder %s has no dumps named HOST-TIME.pb.gz or .folded; "
			 "give the --dir of stacktally record, or name the files",
			 path);
}

static struct error *add_path(selection *files, struct dict *folders, const char *path, bool ranged)
{
	autofree char *copy = strdup(path);
	struct selected file = { 0 };
	struct stat status;

	if (!copy)
		return error_nomem();
	if (strcmp(path, "-") != 0 && !stat(path, &status) && S_ISDIR(status.st_mode))
		return add_folder(files, folders, path, &status, ranged);
	if (dump_name_parse(base_name(path), &file.dump) && !stat(dirname(copy), &status))
		file.folder = folder_number(folders, &status);
	else if (!ranged)
		file.dump.format = NULL;
	else if (strcmp(path, "-") != 0 && access(path, F_OK))
		return error_hint(error_os(errno, "read %s", path),
				  "give the --dir of stacktally record");
	else
		return refuse_range(path);
	file.path = strdup(path);
	return add(files, file);
}

/* Other files keep their order, which @start holds for now, and come first. */
static int compare_files(const void *left, const void *right)
{
	const struct selected *a = left, *b = right;
	int order = dump_compare(&a->dump, &b->dump);

	if (!a->dump.format || !b->dump.format)
		return a->dump.format || b->dump.format ? !b->dump.format - !a->dump.format :
							  COMPARE(a->start, b->start);
	if (order)
		return order;
	return a->folder != b->folder ? COMPARE(a->folder, b->folder) :
					worth(&b->dump) - worth(&a->dump);
}

/* Folded stacks do not say how long they took. A host's usual step is the best guess. */
static bool guess_times(selection *files)
{
	scoped(dict_free) struct dict last = DICT_OF(uint64_t);
	autovec u64_vec steps = { 0 };

	vec_each(file, files) {
		uint64_t *before = dict_put(&last, file->dump.host, strlen(file->dump.host));

		file->start = file->dump.format ? file->dump.start : 0;
		if (!before ||
		    (*before && *before != file->start && !vec_push(&steps, file->start - *before)))
			return false;
		*before = file->start;
	}
	vec_sort_by_key(&steps);
	vec_each(file, files)
		file->end = file->start + (steps.len ? steps.at[steps.len / 2] : SECOND);
	return true;
}

static struct error *empty_range(const char *path, struct time_range range, uint64_t first,
				 uint64_t last)
{
	char since[MOMENT_SIZE], until[MOMENT_SIZE], from[MOMENT_SIZE], to[MOMENT_SIZE];

	return error_new("no interval in %s began%s%s%s%s; choose a range that holds one of those "
			 "from %s to %s",
			 path, range.since ? " from " : "",
			 range.since ? moment_print(range.since, since) : "",
			 range.until < UINT64_MAX ? " before " : "",
			 range.until < UINT64_MAX ? moment_print(range.until, until) : "",
			 moment_print(first, from), moment_print(last, to));
}

struct error *selection_make(selection *files, const char *const *paths, size_t count,
			     struct time_range range)
{
	scoped(dict_free) struct dict folders = { 0 }; /* device and inode */
	uint64_t first, last;
	size_t kept = 0;

	files->range = range;
	files->offsets = ALL_TIME;
	for (size_t i = 0; i < count; i++)
		TRY(add_path(files, &folders, paths[i], range_is_bounded(range)));
	if (!files->len)
		return NULL;
	for (size_t i = 0; i < files->len; i++)
		files->at[i].start = i;
	vec_sort(files, compare_files);
	if (folders.failed || !guess_times(files))
		return error_nomem();
	first = files->at->start;
	last = vec_last(files)->start;
	vec_each(file, files) {
		const struct selected *before = kept ? &files->at[kept - 1] : NULL;
		bool repeat = before && file->dump.format && before->dump.format &&
			      before->folder == file->folder &&
			      !dump_compare(&before->dump, &file->dump);

		if (repeat || file->start < range.since / SECOND * SECOND ||
		    file->start >= range.until / SECOND * SECOND)
			free(file->path);
		else
			files->at[kept++] = *file;
	}
	files->len = kept;
	return kept ? NULL : empty_range(*paths, range, first, last);
}

void selection_free(selection *files)
{
	vec_each(file, files)
		free(file->path);
	vec_free(files);
}
