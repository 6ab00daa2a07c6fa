#include "program/program.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "base/io.h"
#include "host/probe.h"
#include "program/kernel_types.h"
#include "program/object.h"
#include "unwind/replay.h"

#define TARGET_WORDS (PID_LIMIT / PIDS_PER_WORD)

static warn_fn *log_sink; /* libbpf's callback takes no context */

static printf_like(2, 0) int on_log(enum libbpf_print_level level, const char *format, va_list args)
{
	char *text;

	if (log_sink && level != LIBBPF_DEBUG && vasprintf(&text, format, args) >= 0) {
		for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
			if (*line)
				log_sink(line);
		free(text);
	}
	return 0;
}

static uint32_t power_of_two(uint64_t wanted, uint32_t least, uint32_t most)
{
	while (least < wanted && least < most)
		least *= 2;
	return least;
}

/* It is kept, so that later loads have the same types. With -1, libbpf looks for itself. */
static int open_types(const struct program_settings *settings)
{
	scoped(object_close) struct profiler_bpf *plain = NULL;

	if (settings->btf)
		return open(settings->btf, O_RDONLY | O_CLOEXEC);
	plain = object_open(-1);
	return plain ? kernel_types_of_host(bpf_object__btf(plain->obj)) : -1;
}

static bool configure(struct program *program, struct profiler_bpf *skeleton,
		      const struct program_settings *settings)
{
	struct bpf_settings *bpf = &skeleton->rodata->settings;
	uint32_t waiters =
		settings->waits ? power_of_two(settings->max_ring / 128, 8192, 65536) : 1;
	/* Waits come by the thread and not by the CPU, and thousands may end at once. */
	uint64_t ring_bytes = MAX(settings->rate * KIB, settings->waits ? 32 * MIB : 0);
	/* Each holds about a second of samples in which no stack repeats. */
	uint32_t ring_size = power_of_two(MIN(ring_bytes, settings->max_ring), 4 * MIB, 64 * MIB);

	program->counts_capacity =
		power_of_two(MIN(settings->rate, settings->max_ring / 256), 8192, 131072);
	/* For a minute in which one sample in eight has new callers, and as many to spare. */
	program->seen_slots =
		power_of_two(MIN(settings->rate * 16, settings->max_ring / 32), 1U << 17, 1U << 21);
	*bpf = settings->bpf;
	bpf->seen_mask = program->seen_slots - 1;
	bpf->seed = program->seed;
	bpf->address_mask = host_address_mask();
	bpf->page_shift = __builtin_ctzl(sysconf(_SC_PAGESIZE));
	bpf->ring_size = ring_size;
	bpf->foreign_types = settings->btf;
	return !bpf_map__set_max_entries(skeleton->maps.ring, ring_size) &&
	       !bpf_map__set_max_entries(skeleton->maps.seen, program->seen_slots) &&
	       !bpf_map__set_max_entries(skeleton->maps.waiters, waiters) &&
	       !bpf_map__set_max_entries(skeleton->maps.counts_even, program->counts_capacity) &&
	       !bpf_map__set_max_entries(skeleton->maps.counts_odd, program->counts_capacity) &&
	       !bpf_map__set_max_entries(skeleton->maps.target_pids,
					 bpf->pid_targets ? TARGET_WORDS : 1) &&
	       !bpf_map__set_autocreate(skeleton->maps.verdicts, bpf->judged_cgroups) &&
	       !bpf_program__set_autoload(skeleton->progs.tally_set_up, true) &&
	       !bpf_program__set_autoload(skeleton->progs.tally_query, true) &&
	       !bpf_program__set_autoload(skeleton->progs.tally_newtask, bpf->pid_targets) &&
	       !bpf_program__set_autoload(skeleton->progs.tally_exec, bpf->pid_targets) &&
	       object_configure_probes(skeleton, settings);
}

static struct error *map_array(const struct bpf_map *map, size_t size, __u64 **words)
{
	void *mapped = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);

	if (mapped == MAP_FAILED)
		return error_os(errno, "map the BPF array %s", bpf_map__name(map));
	*words = mapped;
	return NULL;
}

static struct error *connect_maps(struct program *program, bool pid_targets)
{
	struct profiler_bpf *skeleton = program->skeleton;
	struct bpf_map *map;

	bpf_object__for_each_map(map, skeleton->obj)
		program->map_bytes += object_map_bytes(map);
	program->query = bpf_program__fd(skeleton->progs.tally_query);
	program->counts[0] = bpf_map__fd(skeleton->maps.counts_even);
	program->counts[1] = bpf_map__fd(skeleton->maps.counts_odd);
	program->files = bpf_map__fd(skeleton->maps.files);
	program->pool = bpf_map__fd(skeleton->maps.pool);
	program->ring = bpf_map__fd(skeleton->maps.ring);
	program->target_cgroups = bpf_map__fd(skeleton->maps.target_cgroups);
	program->verdicts = bpf_map__fd(skeleton->maps.verdicts);
	program->runtimes = bpf_map__fd(skeleton->maps.runtimes);
	program->waiters = bpf_map__fd(skeleton->maps.waiters);
	program->blocks = bpf_map__fd(skeleton->maps.blocks);
	object_lend_entries(program);
	program->controls = &skeleton->bss->controls;
	TRY(map_array(skeleton->maps.seen, program->seen_slots * sizeof(__u64), &program->seen));
	return pid_targets ? map_array(skeleton->maps.target_pids, TARGET_WORDS * sizeof(__u64),
				       &program->target_pids) :
			     NULL;
}

static struct error *follow_children(struct profiler_bpf *skeleton)
{
	skeleton->links.tally_newtask = bpf_program__attach(skeleton->progs.tally_newtask);
	if (skeleton->links.tally_newtask)
		skeleton->links.tally_exec = bpf_program__attach(skeleton->progs.tally_exec);
	if (!skeleton->links.tally_exec)
		return error_hint(error_os(errno, "attach to the scheduler's tracepoints"),
				  "use --cgroup, which needs none");
	return NULL;
}

/* The program is shown a mapping that we know all about, by which to judge a file's types. */
static struct error *set_up(struct profiler_bpf *skeleton, const struct program_settings *settings)
{
	const char *btf = settings->btf;
	autoclose int fd = memory_file("known", sizeof("known"));
	struct stat status;
	void *mapped = fd < 0 || fstat(fd, &status) ?
			       MAP_FAILED :
			       mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, sysconf(_SC_PAGESIZE));
	uint64_t known[3] = { (uintptr_t)mapped, 0, sizeof("known") };
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = known, .ctx_size_in = sizeof(known));
	int code;

	if (mapped == MAP_FAILED)
		return error_os(errno, "map an anonymous file");
	known[1] = status.st_ino;
	code = bpf_prog_test_run_opts(bpf_program__fd(skeleton->progs.tally_set_up), &run);
	munmap(mapped, 1);
	if (code)
		return object_explain(-code, settings);
	if (btf && (!run.retval || !skeleton->bss->types_fit))
		return error_coded(
			EINVAL,
			"the types in %s are another kernel's; give those of this very build", btf);
	return run.retval ? NULL :
			    error_new("cannot find where this kernel saves user registers; please "
				      "report its version and configuration");
}

struct error *program_load(struct program *program, const struct program_settings *settings)
{
	autoclose int types = -1;
	int code;

	*program = (struct program){ .settings = *settings,
				     .sample = -1,
				     .wanted = settings->bpf.user_frames << RUNTIME_JIT };
	for (int hook = 0; hook < HOOK_COUNT; hook++)
		program->hooks[hook] = program->hook_links[hook] = -1;
	log_sink = settings->verbose;
	libbpf_set_print(on_log);
	/* With a secret seed, nobody can craft files or stacks whose ids collide. */
	if (getrandom(&program->seed, sizeof(program->seed), GRND_INSECURE) !=
	    sizeof(program->seed))
		return error_os(errno, "get random bytes");
	types = open_types(settings);
	if (types < 0 && settings->btf)
		return error_hint(error_os(errno, "read %s", settings->btf),
				  "check the path after --btf");
	program->skeleton = object_open(types);
	if (!program->skeleton)
		return object_explain(errno, settings);
	program->types = take_fd(&types);
	if (!configure(program, program->skeleton, settings))
		return object_explain(errno, settings);
	code = profiler_bpf__load(program->skeleton);
	if (code)
		return object_explain(-code, settings);
	TRY(set_up(program->skeleton, settings));
	TRY(connect_maps(program, settings->bpf.pid_targets));
	return settings->bpf.pid_targets ? follow_children(program->skeleton) : NULL;
}

struct error *program_watch_switches(struct program *program, bool on)
{
	for (int hook = HOOK_COUNT; hook--;)
		close_fd(&program->hook_links[hook]);
	for (int hook = 0; on && hook < HOOK_COUNT; hook++) {
		if (program->hooks[hook] < 0)
			continue;
		program->hook_links[hook] = bpf_raw_tracepoint_open(NULL, program->hooks[hook]);
		if (program->hook_links[hook] < 0)
			return error_hint(
				error_os(errno, "attach to the scheduler's tracepoint"),
				"--off-cpu and --wall need a kernel with CONFIG_BPF_EVENTS");
	}
	return NULL;
}

void program_free(struct program *program)
{
	if (!program->skeleton)
		return;
	for (int hook = HOOK_COUNT; hook--;) {
		close_fd(&program->hook_links[hook]);
		close_fd(&program->hooks[hook]);
	}
	close_fd(&program->sample);
	close_fd(&program->types);
	object_close(&program->second);
	if (program->seen)
		munmap(program->seen, program->seen_slots * sizeof(__u64));
	if (program->target_pids)
		munmap(program->target_pids, TARGET_WORDS * sizeof(__u64));
	object_close(&program->skeleton);
	*program = (struct program){ 0 };
}

struct error *program_counters(const struct program *program, struct counters *sum)
{
	int cpus = libbpf_num_possible_cpus();
	autofree struct counters *each = calloc(MAX(cpus, 1), sizeof(*each));
	const __u32 key = 0;

	if (!each)
		return error_nomem();
	if (cpus < 0 ||
	    bpf_map_lookup_elem(bpf_map__fd(program->skeleton->maps.counters), &key, each))
		return error_os(errno, "read the BPF counters");
	*sum = (struct counters){ 0 };
	for (size_t i = 0; i < cpus * sizeof(*sum) / sizeof(__u64); i++)
		((__u64 *)sum)[i % (sizeof(*sum) / sizeof(__u64))] += ((const __u64 *)each)[i];
	return NULL;
}

void program_forget(const struct program *program, uint64_t id)
{
	__atomic_store_n(&program->seen[id % program->seen_slots], 0, __ATOMIC_RELAXED);
}

void program_mark(const struct program *program, uint64_t id)
{
	__atomic_store_n(&program->seen[id % program->seen_slots], id, __ATOMIC_RELAXED);
}

void program_files_changed(const struct program *program)
{
	__atomic_add_fetch(&program->controls->files_version, 1, __ATOMIC_SEQ_CST);
	if (program->sleepers)
		__atomic_add_fetch(&program->sleepers_controls->files_version, 1, __ATOMIC_SEQ_CST);
}
