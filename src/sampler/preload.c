#include "sampler/preload.h"

#include <fcntl.h>
#include <stdio.h>

#include "host/command.h"
#include "host/open.h"
#include "host/proc.h"
#include "runtime/runtime.h"

#define HOST_TIME_LIMIT (150 * MILLISECOND)
#define TARGET_TIME_LIMIT SECOND
#define COMMAND_TIME_LIMIT (3 * SECOND) /* nothing is missed while it has not begun */
#define MAX_FILES_PRELOADED 256

struct preloader {
	struct binaries *binaries;
	struct dict seen;
	bool runtime_only;
};

static struct error *guess(struct binaries *binaries, uint32_t pid, const char *path, int fd)
{
	struct mapped_file mapped = { .pids = { pid } };
	char root[PATH_MAX], link[32];
	ssize_t len;

	snprintf(mapped.path, sizeof(mapped.path), "%s", path);
	/* /proc shows the paths of a chrooted process from outside its root. */
	snprintf(link, sizeof(link), "/proc/%u/root", pid);
	len = readlink(link, root, sizeof(root));
	if (len > 1 && !strncmp(mapped.path, root, len) && mapped.path[len] == '/')
		mapped.in_root = len;
	return binaries_load(binaries, &mapped, descriptor_if_spare(fd),
			     descriptor_if_spare(proc_open(pid, "root")));
}

static struct error *on_mapping(void *context, uint32_t pid, const struct code_mapping *mapping)
{
	struct preloader *preloader = context;
	const uint64_t key[] = { mapping->device, mapping->inode };
	const char *name = base_name(mapping->path);
	uint32_t known = dict_count(&preloader->seen);

	if (known >= MAX_FILES_PRELOADED ||
	    (preloader->runtime_only && !starts_with(name, "libc.so") &&
	     !starts_with(name, "ld-")) ||
	    dict_add(&preloader->seen, key, sizeof(key)) != known)
		return NULL;
	return guess(preloader->binaries, pid, mapping->path,
		     proc_open_mapped(pid, mapping->start, mapping->end));
}

struct candidate {
	double busy;
	uint32_t pid;
};

static int compare_candidates(const void *a, const void *b)
{
	return COMPARE(((const struct candidate *)b)->busy, ((const struct candidate *)a)->busy);
}

/* Running processes first, then by their share of a CPU so far. Sleepers come last, or never. */
static struct error *preload_busiest(struct preloader *preloader, const u32_vec *pids, double least,
				     uint64_t deadline)
{
	double now = (double)clock_ns(CLOCK_BOOTTIME) / SECOND * (double)sysconf(_SC_CLK_TCK);
	autovec VEC(struct candidate) candidates = { 0 };

	vec_each(pid, pids) {
		autoclose int folder = now_ns() < deadline ? proc_open(*pid, "") : -1;
		struct process process;
		double busy;

		if (folder < 0 || !proc_stat(folder, &process) || process.kernel_thread ||
		    *pid == (uint32_t)getpid() ||
		    *pid == (uint32_t)preloader->binaries->jobs.worker.pid)
			continue;
		busy = (process.state == 'R') +
		       (double)process.cpu_ticks / MAX(now - (double)process.start_ticks, 1);
		if (busy >= least && !vec_push(&candidates, (struct candidate){ busy, *pid }))
			return error_nomem();
	}
	vec_sort(&candidates, compare_candidates);
	/* The loads go on meanwhile, or a long list would leave them no time. */
	vec_each(candidate, &candidates) {
		if (now_ns() >= deadline)
			break;
		TRY(proc_each_code(candidate->pid, on_mapping, preloader));
		TRY(jobs_step(&preloader->binaries->jobs, NULL, 0, 0));
	}
	return NULL;
}

static struct error *guess_own(void *binaries, const char *path)
{
	return guess(binaries, getpid(), path, open(path, O_PATH | O_CLOEXEC));
}

/* A short script would be over before its runtime's library had been read. */
static struct error *guess_command(struct binaries *binaries, const char *path)
{
	scoped(command_free) struct command command;
	char library[PATH_MAX];

	if (!command_open(&command, path))
		return NULL;
	for (uint32_t kind = RUNTIME_NONE + 1; kind < RUNTIME_KINDS; kind++)
		if (runtime_of(kind)->library &&
		    command_library(&command, runtime_of(kind)->library, library))
			TRY(guess_own(binaries, library));
	return guess_own(binaries, command.path);
}

static struct error *queue_guesses(struct preloader *preloader, const struct targets *targets,
				   const struct sampler_settings *settings, bool host,
				   uint64_t deadline)
{
	autovec u32_vec pids = { 0 };

	/* Probes can be hit far more often than a timer fires, which no budget of copies bears. */
	if (settings->command_path && settings->probe.source)
		TRY(command_each_file(settings->command_path, guess_own, preloader->binaries));
	else if (settings->command_path)
		TRY(guess_command(preloader->binaries, settings->command_path));
	TRY(host ? proc_list(&pids) : targets_processes(targets, &pids));
	TRY(preload_busiest(preloader, &pids, host ? 0.001 : 0, deadline));
	/* Most likely a new process will use the same C library as we do. */
	preloader->runtime_only = true;
	return host || settings->command ? proc_each_code(getpid(), on_mapping, preloader) : NULL;
}

struct error *preload(struct binaries *binaries, const struct targets *targets,
		      const struct sampler_settings *settings)
{
	bool host = !targets->any && !settings->command;
	uint64_t limit = host ? HOST_TIME_LIMIT : TARGET_TIME_LIMIT;
	uint64_t deadline = now_ns() + (host || targets->any ? limit : COMMAND_TIME_LIMIT);
	struct preloader preloader = { .binaries = binaries };
	struct error *error = queue_guesses(&preloader, targets, settings, host, deadline);

	dict_free(&preloader.seen);
	if (!error)
		error = jobs_finish(&binaries->jobs, deadline);
	jobs_drop_optional(&binaries->jobs);
	return error;
}
