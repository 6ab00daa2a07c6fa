/*
 * The programs that take stacks. Verifying a walker takes long, so they have only those of the
 * runtimes that have been met. For one more they are loaded again, from a new copy of the object
 * that shares the maps and variables, and take the place of the old.
 */
#include <bpf/bpf.h>
#include <fcntl.h>

#include "program/object.h"
#include "runtime/runtime.h"

#define RETRY_AFTER (10 * SECOND)

/* These give 0, or an errno value. */
typedef int load_fn(struct program *program, uint32_t runtimes);

/* A sample may interrupt the iterator, so that has its own variables and scratch space. */
static bool is_sleepers_own(const struct profiler_bpf *copy, const struct bpf_map *map)
{
	return bpf_map__is_internal(map) || map == copy->maps.fetched_pages ||
	       map == copy->maps.scratches || map == copy->maps.cpu_caches ||
	       map == copy->maps.runtime_scratches || map == copy->maps.outgoings;
}

static int lend_to_events(const struct program *program, const struct bpf_map *map)
{
	return map == program->skeleton->maps.rodata ? -1 : bpf_map__fd(map);
}

/* Scans follow each other, so a later iterator can have the first one's scratch space. */
static int lend_to_iterator(const struct program *program, const struct bpf_map *map)
{
	if (!is_sleepers_own(program->skeleton, map))
		return bpf_map__fd(map);
	return program->second && map != program->skeleton->maps.rodata ?
		       bpf_object__find_map_fd_by_name(program->second->obj, bpf_map__name(map)) :
		       -1;
}

/* The next two pass over a program that was not loaded. */
static bool keep_entry(int *kept, const struct bpf_program *entry)
{
	if (bpf_program__autoload(entry))
		*kept = fcntl(bpf_program__fd(entry), F_DUPFD_CLOEXEC, 0);
	return !bpf_program__autoload(entry) || *kept >= 0;
}

static bool put_in_place(const struct bpf_map *array, const struct bpf_program *source)
{
	const __u32 slot = 0, fd = bpf_program__fd(source);

	return !bpf_program__autoload(source) ||
	       !bpf_map_update_elem(bpf_map__fd(array), &slot, &fd, BPF_ANY);
}

static int load_probes(struct program *program, uint32_t runtimes)
{
	scoped(object_close) struct profiler_bpf *copy =
		object_copy(program, runtimes, lend_to_events);
	enum probe_source source = program->settings.bpf.source;
	struct bpf_program *walk;

	if (!copy)
		return errno;
	walk = source == PROBE_TRACEPOINT ? copy->progs.tally_walk_tracepoint :
	       source == PROBE_SYSCALL	  ? copy->progs.tally_walk_syscall :
					    copy->progs.tally_walk_probe;
	if (!object_choose(walk, &program->settings) || profiler_bpf__load(copy) ||
	    !put_in_place(program->skeleton->maps.probe_program, walk))
		return errno;
	program->walked = runtimes;
	return 0;
}

/* The entries come with the first, as libbpf reads all the kernel's types for either switch's. */
static int load_samples(struct program *program, uint32_t runtimes)
{
	bool waits = program->settings.waits, samples = !waits || program->settings.bpf.wall;
	bool wakers = program->settings.bpf.wakers,
	     first = waits && program->hooks[HOOK_SWITCH] < 0;
	scoped(object_close) struct profiler_bpf *copy =
		object_copy(program, runtimes, lend_to_events);

	if (!copy || bpf_program__set_autoload(copy->progs.tally_sample, samples) ||
	    bpf_program__set_autoload(copy->progs.tally_switch, waits) ||
	    bpf_program__set_autoload(copy->progs.tally_to_sample,
				      samples && program->sample < 0) ||
	    bpf_program__set_autoload(copy->progs.tally_to_switch, first) ||
	    bpf_program__set_autoload(copy->progs.tally_wakeup, first) ||
	    bpf_program__set_autoload(copy->progs.tally_waking, wakers) ||
	    bpf_program__set_autoload(copy->progs.tally_to_waking, first && wakers) ||
	    profiler_bpf__load(copy) ||
	    !keep_entry(&program->sample, copy->progs.tally_to_sample) ||
	    !keep_entry(&program->hooks[HOOK_WAKING], copy->progs.tally_to_waking) ||
	    !keep_entry(&program->hooks[HOOK_WAKEUP], copy->progs.tally_wakeup) ||
	    !keep_entry(&program->hooks[HOOK_SWITCH], copy->progs.tally_to_switch) ||
	    !put_in_place(program->skeleton->maps.waking_program, copy->progs.tally_waking) ||
	    !put_in_place(program->skeleton->maps.sample_program, copy->progs.tally_sample) ||
	    !put_in_place(program->skeleton->maps.switch_program, copy->progs.tally_switch))
		return errno;
	program->walked = runtimes;
	return 0;
}

static int load_events(struct program *program, uint32_t runtimes)
{
	return (program->settings.bpf.source ? load_probes : load_samples)(program, runtimes);
}

/* NULL and errno on failure. */
static struct profiler_bpf *open_iterator(const struct program *program, uint32_t runtimes)
{
	scoped(object_close) struct profiler_bpf *copy =
		object_copy(program, runtimes, lend_to_iterator);

	if (!copy || bpf_map__set_max_entries(copy->maps.fetched_pages, FETCHED_PAGES))
		return NULL;
	copy->rodata->settings.sleepers = true;
	return take(&copy);
}

static int start_iterator(struct program *program, uint32_t runtimes, bool whole)
{
	scoped(object_close) struct profiler_bpf *copy = open_iterator(program, runtimes);
	struct bpf_program *iterator;
	struct bpf_map *map;

	if (!copy)
		return errno;
	*copy->bss = *program->skeleton->bss;
	iterator = whole ? copy->progs.tally_sleepers : copy->progs.tally_in_kernel;
	if (bpf_program__set_autoload(iterator, true) ||
	    (!whole && bpf_map__set_max_entries(copy->maps.fetched_pages, 1)) ||
	    profiler_bpf__load(copy) ||
	    !(copy->links.tally_sleepers = bpf_program__attach(iterator)))
		return errno;
	bpf_object__for_each_map(map, copy->obj)
		program->map_bytes += is_sleepers_own(copy, map) ? object_map_bytes(map) : 0;
	program->sleepers = bpf_link__fd(copy->links.tally_sleepers);
	program->sleepers_controls = &copy->bss->controls;
	program->sleepers_walked = whole ? runtimes : UINT32_MAX; /* the lesser needs no walker */
	program->second = take(&copy);
	return 0;
}

static int load_first_iterator(struct program *program, uint32_t runtimes)
{
	return start_iterator(program, runtimes, true);
}

static int replace_iterator(struct program *program, uint32_t runtimes)
{
	scoped(object_close) struct profiler_bpf *copy = open_iterator(program, runtimes);

	if (!copy || bpf_program__set_autoload(copy->progs.tally_sleepers, true) ||
	    profiler_bpf__load(copy) ||
	    bpf_link_update(program->sleepers, bpf_program__fd(copy->progs.tally_sleepers), NULL))
		return errno;
	__atomic_store_n(&program->second->bss->newest_runtimes, runtimes, __ATOMIC_SEQ_CST);
	program->sleepers_walked = runtimes;
	return 0;
}

/* If they do not load together, program_add_walkers() finds the one that is at fault. */
static int load_first(struct program *program, load_fn *load)
{
	uint32_t least = program->wanted & 1U << RUNTIME_JIT;
	int code = load(program, program->wanted);

	return code && program->wanted != least ? load(program, least) : code;
}

void program_want_walker(struct program *program, enum runtime_kind kind)
{
	program->wanted |= program->settings.bpf.user_frames << kind;
}

struct error *program_load_sources(struct program *program)
{
	int code = load_first(program, load_events);

	program->has_sources = !code;
	return code ? object_explain(code, &program->settings) : NULL;
}

struct error *program_load_sleepers(struct program *program)
{
	int code = load_first(program, load_first_iterator);

	if (!code)
		return NULL;
	return error_hint(
		error_os(code,
			 "load the BPF iterator, so --off-cpu and --wall %s the threads "
			 "that are asleep already",
			 start_iterator(program, 0, false) ? "miss" : "have no user frames for"),
		"it needs Linux 5.18, and --verbose shows any other reason");
}

/* NULL if it has been told before. */
static struct error *note_refusal(struct program *program, enum runtime_kind kind, int code)
{
	/* The verifier gives EAGAIN when signals keep interrupting it. */
	bool passing = code == ENOMEM || code == EMFILE || code == ENFILE || code == EAGAIN;
	uint32_t bit = 1U << kind;
	struct error *error;

	program->refused |= bit;
	if (passing) {
		program->to_retry |= bit;
		program->retry_at = now_ns() + RETRY_AFTER;
	}
	if (program->told & bit)
		return NULL;
	program->told |= bit;
	error = error_os(code, "load the BPF walker for %s, so %s may lack its frames",
			 runtime_of(kind)->name,
			 program->walked & bit ? "the stacks of sleeping threads" : "stacks");
	return error_hint(error, passing ? "it is tried again, so free some memory or descriptors" :
					   "please report this with the output of --verbose");
}

struct error *program_add_walkers(struct program *program)
{
	if (program->to_retry && now_ns() >= program->retry_at) {
		program->refused &= ~program->to_retry;
		program->to_retry = 0;
	}
	for (int kind = RUNTIME_NONE + 1; program->has_sources && kind < RUNTIME_KINDS; kind++) {
		uint32_t bit = program->wanted & ~program->refused & 1U << kind;
		int code = bit & ~program->walked ? load_events(program, program->walked | bit) : 0;

		if (!code && program->second && (bit & ~program->sleepers_walked))
			code = replace_iterator(program, program->sleepers_walked | bit);
		if (code)
			TRY(note_refusal(program, kind, code));
	}
	return NULL;
}
