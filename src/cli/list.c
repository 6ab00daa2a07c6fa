/* stacktally list: the events that work here, spelt as -e takes them. */
#include <fnmatch.h>
#include <linux/perf_event.h>

#include "base/nearest.h"
#include "base/text.h"
#include "cli/options.h"
#include "cli/print.h"
#include "host/event.h"
#include "host/proc.h"
#include "probe/binary.h"
#include "probe/kernel.h"
#include "probe/points.h"

#define PLAIN_IN_SHELL "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz" DIGITS "_-+.,:/@%="

struct list {
	const char *glob; /* or NULL */
	bool terminal;
	size_t shown, missing;
	struct nearest nearest;
	struct buffer line;
	struct jobs jobs;
	struct dict files; /* the mappings that have been listed, by device and inode */
};

static bool is_wanted(const struct list *list, const char *event)
{
	if (!list->glob)
		return true;
	return strpbrk(list->glob, "*?[") ? !fnmatch(list->glob, event, 0) :
					    !!strstr(event, list->glob);
}

/* From a terminal it is pasted into a shell, which must not run a part of some binary's name. */
static void show(struct list *list, const char *event)
{
	const char *text;

	list->line.len = 0;
	text_clean(&list->line, event);
	text = buffer_string(&list->line);
	list->shown++;
	if (!list->terminal || !text[strspn(text, PLAIN_IN_SHELL)]) {
		puts(text);
		return;
	}
	putchar('\'');
	for (; *text; text++)
		printf(*text == '\'' ? "'\\'%c" : "%c", *text);
	puts("'");
}

static void offer(struct list *list, const char *event)
{
	if (is_wanted(list, event))
		show(list, event);
	else if (!list->shown)
		nearest_offer(&list->nearest, event);
}

/* Takes @error, and says whether there was one. */
static bool is_missing(struct list *list, struct error *error)
{
	list->missing += !!error;
	fflush(stdout); /* main() looks for its errors */
	warn_of(print_warning, error);
	return error;
}

/* Every kernel has the software events, so those are shown even to a user who may not open them. */
static struct error *list_counters(struct list *list)
{
	bool hardware = false, lacking = false, refused = false;
	struct event event;

	for (size_t i = 0; event_known(i); i++) {
		int code;

		TRY(event_parse(&event, event_known(i), 0, SECOND));
		code = event_try(&event);
		refused |= code == EACCES || code == EPERM;
		hardware |= !code && event.type != PERF_TYPE_SOFTWARE;
		if (!code || (refused && event.type == PERF_TYPE_SOFTWARE))
			offer(list, event.name);
		else
			lacking |= is_wanted(list, event.name);
	}
	if (lacking && !hardware)
		is_missing(list,
			   refused ?
				   error_new("cannot try the hardware events; run as root") :
				   error_new("no PMU here counts cycles or other hardware events; "
					     "use cpu-clock, or give the virtual machine a PMU"));
	return NULL;
}

static void list_tracepoints(struct list *list)
{
	scoped(strings_free) string_vec names = { 0 };

	if (is_missing(list, tracepoint_names(&names)))
		return;
	vec_each(name, &names)
		offer(list, *name);
}

static void list_kprobes(struct list *list)
{
	scoped(strings_free) string_vec names = { 0 };
	char event[PATH_MAX];
	uint32_t type;

	if (is_missing(list, probe_pmu_type("kprobe", &type)))
		return;
	if (!list->glob) {
		fflush(stdout);
		print_note("the kernel's functions are left out; stacktally list 'kprobe:*' shows "
			   "them");
		return;
	}
	if (is_missing(list, kernel_function_names(&names)))
		return;
	vec_each(name, &names) {
		snprintf(event, sizeof(event), "kprobe:%s", *name);
		offer(list, event);
	}
}

static struct error *list_kernel(struct list *list)
{
	const char *glob = list->glob ? list->glob : "";

	if (!starts_with(glob, "kprobe:")) {
		TRY(list_counters(list));
		offer(list, "syscalls");
		list_tracepoints(list);
	}
	/* A glob that names a subsystem is not about kprobes. */
	if (starts_with(glob, "kprobe:") || !strchr(glob, ':') || *glob == '*')
		list_kprobes(list);
	return NULL;
}

struct source {
	const char *name; /* as the events are to spell it */
	const char *path;
	int fd;
	uint32_t pid;
};

/* Without a @pattern it is the list's glob that chooses. */
static struct error *list_points(struct list *list, const struct source *source, bool usdt,
				 const char *pattern)
{
	const struct point_query query = { usdt, &(const char *){ pattern ? pattern : "*" }, 1,
					   .aliases = true };
	scoped(points_free) struct points points = { 0 };
	scoped(strings_free) string_vec events = { 0 };
	autovec struct buffer event = { 0 };

	TRY(points_find(&list->jobs, source->fd, source->path, source->pid, &query, &points));
	if (pattern && !points.matches)
		return nearest_hint(
			error_new("no %s in %s matches '%s'", usdt ? "USDT probe" : "function",
				  source->path, pattern),
			&points.nearest,
			usdt ? "it may have been built without them" :
			       "if it is stripped, give its debug file with --debug-dir");
	vec_each(point, &points.all) {
		event.len = 0;
		buffer_printf(&event, "%s:%s:%s", usdt ? "usdt" : "uprobe", source->name,
			      point->name);
		if (event.failed || !strings_add(&events, event.at, event.len))
			return error_nomem();
	}
	strings_sort(&events);
	vec_each(name, &events)
		(pattern ? show : offer)(list, *name);
	return NULL;
}

static struct error *list_mapping(void *context, uint32_t pid, const struct code_mapping *mapping)
{
	const uint64_t key[] = { mapping->device, mapping->inode };
	struct list *list = context;
	uint32_t known = dict_count(&list->files);
	autoclose int fd = -1;
	struct source source;

	if (dict_add(&list->files, key, sizeof(key)) != known)
		return list->files.failed ? error_nomem() : NULL;
	fd = proc_open_code(pid, mapping);
	source = (struct source){ mapping->path, mapping->path, fd, pid };
	if (fd < 0)
		is_missing(list,
			   error_hint(error_os(errno, "open %s of process %u", mapping->path, pid),
				      "run as root"));
	else if (!is_missing(list, list_points(list, &source, false, NULL)))
		is_missing(list, list_points(list, &source, true, NULL));
	return NULL;
}

static struct error *count_mapping(void *count, __attribute__((unused)) uint32_t pid,
				   __attribute__((unused)) const struct code_mapping *mapping)
{
	++*(size_t *)count;
	return NULL;
}

static struct error *check_process(uint32_t pid)
{
	autoclose int folder = proc_open(pid, "");
	size_t count = 0;

	if (folder < 0)
		return error_new("no process with id %u is running; look it up with ps -e, in this "
				 "PID namespace",
				 pid);
	TRY(proc_each_code(pid, count_mapping, &count));
	return count ? NULL :
		       error_new(
			       "process %u has no binaries that can be seen; run as root, and give "
			       "no kernel thread",
			       pid);
}

/* @spec follows "uprobe:" or "usdt:". What it leaves out at its end may be anything. */
static struct error *list_binary(struct list *list, const char *spec, bool usdt,
				 const u32_vec *pids)
{
	autofree char *whole = NULL, *name = NULL, *pattern = NULL, *path = NULL;
	autoclose int fd = -1;
	uint32_t pid;

	if (asprintf(&whole, "%s%s", spec,
		     ends_with(spec, ":") ? "*" :
		     strchr(spec, ':')	  ? "" :
					    ":*") < 0) {
		whole = NULL;
		return error_nomem();
	}
	TRY(probe_split(whole, usdt, &name, &pattern));
	TRY(probe_binary_open(name, pids->at, pids->len, &fd, &path, &pid));
	return list_points(list, &(struct source){ name, path, fd, pid }, usdt, pattern);
}

static struct error *list_user(struct list *list, const struct options *options, const char *spec)
{
	const u32_vec *pids = &options->sampler.pids;
	uint32_t type;

	TRY(probe_pmu_type("uprobe", &type));
	TRY(jobs_init(&list->jobs, &options->sampler.naming));
	if (spec && *spec && !strchr("*?[", *spec))
		return list_binary(list, spec, starts_with(list->glob, "usdt:"), pids);
	if (!pids->len)
		return error_usage("'%s' names no binary; add one, as in uprobe:libc:mall*, or a "
				   "process with -p",
				   list->glob);
	vec_each(pid, pids)
		TRY(proc_each_code(*pid, list_mapping, list));
	return NULL;
}

static struct error *list_all(struct list *list, const struct options *options)
{
	const char *glob = list->glob;
	const char *spec = glob && (starts_with(glob, "uprobe:") || starts_with(glob, "usdt:")) ?
				   strchr(glob, ':') + 1 :
				   NULL;
	autovec string_vec names = { 0 };

	if (glob && options->operands[1])
		return error_usage(
			"list takes one GLOB; quote it, so that the shell leaves it alone");
	vec_each(pid, &options->sampler.pids)
		TRY(check_process(*pid));
	if (!spec && (glob || !options->sampler.pids.len))
		TRY(list_kernel(list));
	if (spec || options->sampler.pids.len)
		TRY(list_user(list, options, spec));
	if (list->line.failed || !nearest_names(&list->nearest, &names))
		return error_nomem();
	if (list->shown || !glob || (list->missing && starts_with(glob, "kprobe:")))
		return NULL;
	return nearest_hint(error_new("no event here matches '%s'", glob), &names,
			    "without a GLOB, stacktally list shows all");
}

int list_run(struct options *options)
{
	const char *glob = *options->operands;
	struct list list = { glob, isatty(STDOUT_FILENO), .nearest.wanted = glob };
	int status = print_error(list_all(&list, options));

	jobs_free(&list.jobs);
	nearest_free(&list.nearest);
	dict_free(&list.files);
	vec_free(&list.line);
	return status || list.shown ? status : EXIT_FAILED;
}
