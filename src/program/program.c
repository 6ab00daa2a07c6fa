#include "program/program.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/io.h"
#include "host/probe.h"
#include "host/proc.h"
#include "profiler.skel.h"
#include "program/kernel_types.h"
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

/* @types must stay open until the skeleton is loaded. Without it, libbpf looks for itself. */
static struct profiler_bpf *open_skeleton(const struct program_settings *settings, int *types)
{
	LIBBPF_OPTS(bpf_object_open_opts, options, .btf_custom_path = settings->btf);
	struct profiler_bpf *plain = profiler_bpf__open_opts(&options);
	char path[32];

	*types = plain && !settings->btf ? kernel_types_of_host(bpf_object__btf(plain->obj)) : -1;
	if (*types < 0)
		return plain;
	profiler_bpf__destroy(plain);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", *types);
	options.btf_custom_path = path;
	return profiler_bpf__open_opts(&options);
}

static bool configure(struct program *program, struct profiler_bpf *skeleton,
		      const struct program_settings *settings)
{
	struct bpf_settings *bpf = &skeleton->rodata->settings;
	uint32_t waiters =
		settings->waits ? power_of_two(settings->max_ring / 128, 8192, 65536) : 1;
	/* Each holds about a second of samples in which no stack repeats. */
	uint32_t ring_size =
		power_of_two(MIN(settings->rate * KIB, settings->max_ring), 4 * MIB, 64 * MIB);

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
	bpf->runtimes = bpf->user_frames ? (1U << RUNTIME_KINDS) - 2 : 0;
	bpf->foreign_types = settings->btf;
	return !bpf_map__set_max_entries(skeleton->maps.ring, ring_size) &&
	       !bpf_map__set_max_entries(skeleton->maps.seen, program->seen_slots) &&
	       !bpf_map__set_max_entries(skeleton->maps.waiters, waiters) &&
	       !bpf_program__set_autoload(skeleton->progs.tally_sample,
					  !settings->waits || bpf->wall) &&
	       !bpf_program__set_autoload(skeleton->progs.tally_switch, settings->waits) &&
	       !bpf_program__set_autoload(skeleton->progs.tally_sleepers, false) &&
	       !bpf_map__set_max_entries(skeleton->maps.counts_even, program->counts_capacity) &&
	       !bpf_map__set_max_entries(skeleton->maps.counts_odd, program->counts_capacity) &&
	       !bpf_map__set_max_entries(skeleton->maps.target_pids,
					 bpf->pid_targets ? TARGET_WORDS : 1) &&
	       !bpf_program__set_autoload(skeleton->progs.tally_newtask, bpf->pid_targets) &&
	       !bpf_program__set_autoload(skeleton->progs.tally_exec, bpf->pid_targets);
}

/* A denial of bpf(2) as such would refuse a request with no map type in it too. */
static bool memlock_may_refuse(void)
{
	autoclose int fd = bpf_map_create(BPF_MAP_TYPE_UNSPEC, NULL, 0, 0, 0, NULL);
	struct rlimit limit;

	return fd < 0 && errno == EINVAL && kernel_version() < KERNEL(5, 11, 0) &&
	       !getrlimit(RLIMIT_MEMLOCK, &limit) && limit.rlim_cur != RLIM_INFINITY;
}

static struct error *explain_load(int code)
{
	struct error *error = error_os(code, "load the BPF program");

	if (code == EPERM && memlock_may_refuse())
		return error_hint(error, "add CAP_SYS_RESOURCE, or lift the limit on locked memory "
					 "(ulimit -l), to which Linux 5.10 charges BPF maps");
	if (code == EPERM)
		return error_hint(error, "run as root, and outside any seccomp profile or security "
					 "module that denies bpf(2)");
	if (code == ENOMEM)
		return error_hint(error, "free some memory, or lower -F");
	if (code == EMFILE)
		return error_hint(error, "raise the hard limit on descriptors (ulimit -Hn)");
	if (kernel_version() < KERNEL(5, 10, 0))
		return error_hint(error, "it needs Linux 5.10 or later");
	return error_hint(error, "kernel lockdown in confidentiality mode does this; otherwise "
				 "--verbose shows the reason");
}

static struct error *map_array(const struct bpf_map *map, size_t size, __u64 **words)
{
	void *mapped = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);

	if (mapped == MAP_FAILED)
		return error_os(errno, "map the BPF array %s", bpf_map__name(map));
	*words = mapped;
	return NULL;
}

/* Older kernels give only an estimate, and none for a ring. */
static uint64_t bytes_of(const struct bpf_map *map)
{
	uint64_t entries = bpf_map__max_entries(map), bytes = proc_locked_bytes(bpf_map__fd(map));

	if (bpf_map__type(map) == BPF_MAP_TYPE_RINGBUF)
		return MAX(bytes, entries);
	if (bpf_map__type(map) == BPF_MAP_TYPE_PERCPU_ARRAY)
		entries *= MAX(libbpf_num_possible_cpus(), 1);
	return MAX(bytes, entries * bpf_map__value_size(map));
}

static struct error *connect_maps(struct program *program, bool pid_targets)
{
	struct profiler_bpf *skeleton = program->skeleton;
	struct bpf_map *map;

	bpf_object__for_each_map(map, skeleton->obj)
		program->map_bytes += bytes_of(map);
	program->sample = bpf_program__fd(skeleton->progs.tally_sample);
	program->query = bpf_program__fd(skeleton->progs.tally_query);
	program->counts[0] = bpf_map__fd(skeleton->maps.counts_even);
	program->counts[1] = bpf_map__fd(skeleton->maps.counts_odd);
	program->files = bpf_map__fd(skeleton->maps.files);
	program->pool = bpf_map__fd(skeleton->maps.pool);
	program->ring = bpf_map__fd(skeleton->maps.ring);
	program->target_cgroups = bpf_map__fd(skeleton->maps.target_cgroups);
	program->runtimes = bpf_map__fd(skeleton->maps.runtimes);
	program->waiters = bpf_map__fd(skeleton->maps.waiters);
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

/* The program is shown a mapping that we know all about, by which to judge the types in @btf. */
static struct error *set_up(struct profiler_bpf *skeleton, const char *btf)
{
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
		return explain_load(-code);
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

	*program = (struct program){ 0 };
	log_sink = settings->verbose;
	libbpf_set_print(on_log);
	/* With a secret seed, nobody can craft files or stacks whose ids collide. */
	if (getrandom(&program->seed, sizeof(program->seed), GRND_INSECURE) !=
	    sizeof(program->seed))
		return error_os(errno, "get random bytes");
	program->skeleton = open_skeleton(settings, &types);
	if (!program->skeleton || !configure(program, program->skeleton, settings))
		return explain_load(errno);
	code = profiler_bpf__load(program->skeleton);
	if (code == -EINVAL && settings->btf)
		return error_hint(
			error_os(-code, "load the BPF program with the types in %s", settings->btf),
			"give those of this very kernel; --verbose shows any other reason");
	if (code)
		return explain_load(-code);
	TRY(set_up(program->skeleton, settings->btf));
	TRY(connect_maps(program, settings->bpf.pid_targets));
	return settings->bpf.pid_targets ? follow_children(program->skeleton) : NULL;
}

/* The second copy has variables and scratch space of its own, and shares the other maps. */
static bool is_own_map(const struct profiler_bpf *second, const struct bpf_map *map)
{
	return bpf_map__is_internal(map) || map == second->maps.fetched_pages ||
	       map == second->maps.scratches || map == second->maps.cpu_caches ||
	       map == second->maps.runtime_scratches || map == second->maps.outgoings;
}

static bool share_maps(struct profiler_bpf *second, const struct profiler_bpf *first)
{
	struct bpf_map *map;

	bpf_object__for_each_map(map, second->obj)
		if (!is_own_map(second, map) &&
		    bpf_map__reuse_fd(
			    map, bpf_object__find_map_fd_by_name(first->obj, bpf_map__name(map))))
			return false;
	return !bpf_map__set_max_entries(second->maps.fetched_pages, FETCHED_PAGES);
}

struct error *program_load_sleepers(struct program *program,
				    const struct program_settings *settings)
{
	autoclose int types = -1;
	struct profiler_bpf *second = program->second = open_skeleton(settings, &types);
	struct bpf_program *each;
	struct bpf_map *map;

	if (!second || !configure(program, second, settings) ||
	    !share_maps(second, program->skeleton))
		return error_os(errno, "prepare the BPF iterator");
	bpf_object__for_each_program(each, second->obj)
		if (bpf_program__set_autoload(each, each == second->progs.tally_sleepers))
			return error_os(errno, "prepare the BPF iterator");
	second->rodata->settings.sleepers = true;
	*second->bss = *program->skeleton->bss;
	if (profiler_bpf__load(second) ||
	    !(second->links.tally_sleepers = bpf_program__attach(second->progs.tally_sleepers)))
		return error_hint(error_os(errno, "load the BPF iterator, so --off-cpu and --wall "
						  "miss the threads that are asleep already"),
				  "it needs Linux 5.18, and --verbose shows any other reason");
	bpf_object__for_each_map(map, second->obj)
		program->map_bytes += is_own_map(second, map) ? bytes_of(map) : 0;
	program->sleepers = bpf_link__fd(second->links.tally_sleepers);
	program->sleepers_controls = &second->bss->controls;
	return NULL;
}

struct error *program_watch_switches(struct program *program, bool on)
{
	struct bpf_link **link = &program->skeleton->links.tally_switch;

	bpf_link__destroy(take(link));
	if (on && !(*link = bpf_program__attach(program->skeleton->progs.tally_switch)))
		return error_hint(error_os(errno, "attach to the scheduler's tracepoint"),
				  "--off-cpu and --wall need a kernel with CONFIG_BPF_EVENTS");
	return NULL;
}

void program_free(struct program *program)
{
	profiler_bpf__destroy(program->second);
	if (program->seen)
		munmap(program->seen, program->seen_slots * sizeof(__u64));
	if (program->target_pids)
		munmap(program->target_pids, TARGET_WORDS * sizeof(__u64));
	profiler_bpf__destroy(program->skeleton);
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
