#include "program/object.h"

#include <bpf/bpf.h>
#include <sys/resource.h>

#include "host/probe.h"
#include "host/proc.h"
#include "program/link.h"

struct lender {
	const struct program *program;
	lend_fn *lend;
};

static int lend_by_name(const void *context, const char *name)
{
	const struct lender *lender = context;
	const struct bpf_map *map =
		bpf_object__find_map_by_name(lender->program->skeleton->obj, name);

	return map ? lender->lend(lender->program, map) : -1;
}

/* libbpf has done with the bytes once it has opened them. */
static int open_linked(struct bpf_object_skeleton *skeleton, int types, uint32_t runtimes,
		       const struct lender *lender)
{
	char path[32];
	LIBBPF_OPTS(bpf_object_open_opts, options, .btf_custom_path = types < 0 ? NULL : path);
	autofree char *elf = malloc(skeleton->data_sz);
	void *original = (void *)skeleton->data;
	int code;

	if (!elf)
		return -ENOMEM;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", types);
	skeleton->data = memcpy(elf, original, skeleton->data_sz);
	link_only_walkers(elf, runtimes);
	if (!lender || lender->program->settings.bpf.slots <= 1)
		link_zero_for(elf, "held_slot");
	if (!lender || !lender->program->settings.bpf.source)
		link_zero_for(elf, "extend_trail");
	if (lender)
		link_maps(elf, lend_by_name, lender);
	code = bpf_object__open_skeleton(skeleton, &options);
	skeleton->data = original;
	return code;
}

/* The code has the lent maps already, but for those of the variables, which libbpf relocates. */
static int borrow_maps(struct profiler_bpf *copy, const struct lender *lender)
{
	struct bpf_map *map, *theirs = NULL;

	bpf_object__for_each_map(map, copy->obj) {
		int fd, code;

		theirs = bpf_object__next_map(lender->program->skeleton->obj, theirs);
		fd = lender->lend(lender->program, theirs);
		if (fd < 0 && bpf_map__autocreate(theirs))
			continue;
		code = bpf_map__is_internal(map) ? bpf_map__reuse_fd(map, fd) :
						   bpf_map__set_autocreate(map, false);
		if (code)
			return code;
	}
	return 0;
}

static struct profiler_bpf *open_object(int types, uint32_t runtimes, const struct lender *lender)
{
	struct profiler_bpf *object = calloc(1, sizeof(*object));
	int code = object ? profiler_bpf__create_skeleton(object) : -ENOMEM;
	struct bpf_program *each = NULL;

	if (!code)
		code = open_linked(object->skeleton, types, runtimes, lender);
	if (!code && lender)
		code = borrow_maps(object, lender);
	while (!code && (each = bpf_object__next_program(object->obj, each)))
		code = bpf_program__set_autoload(each, false);
	if (!code)
		return object;
	object_close(&object);
	errno = -code;
	return NULL;
}

struct profiler_bpf *object_open(int types)
{
	return open_object(types, 0, NULL);
}

struct profiler_bpf *object_copy(const struct program *program, uint32_t runtimes, lend_fn *lend)
{
	struct profiler_bpf *copy =
		open_object(program->types, runtimes, &(struct lender){ program, lend });

	if (copy) {
		copy->rodata->settings = program->skeleton->rodata->settings;
		copy->rodata->settings.runtimes = runtimes;
	}
	return copy;
}

void object_close(struct profiler_bpf **object)
{
	profiler_bpf__destroy(take(object));
}

/* A denial of bpf(2) as such would refuse a request with no map type in it too. */
static bool memlock_may_refuse(void)
{
	autoclose int fd = bpf_map_create(BPF_MAP_TYPE_UNSPEC, NULL, 0, 0, 0, NULL);
	struct rlimit limit;

	return fd < 0 && errno == EINVAL && kernel_version() < KERNEL(5, 11, 0) &&
	       !getrlimit(RLIMIT_MEMLOCK, &limit) && limit.rlim_cur != RLIM_INFINITY;
}

struct error *object_explain(int code, const struct program_settings *settings)
{
	struct error *error;

	/* The verifier refuses a typed load at a wrong offset. */
	if ((code == EINVAL || code == EACCES) && settings->btf)
		return error_hint(
			error_os(code,
				 "load the BPF program with the types in %s, which may be another "
				 "kernel's",
				 settings->btf),
			"give those of this very kernel; --verbose shows any other reason");
	error = error_os(code, "load the BPF program");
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

/* Older kernels give only an estimate, and none for a ring. */
uint64_t object_map_bytes(const struct bpf_map *map)
{
	uint64_t entries = bpf_map__max_entries(map), bytes = proc_locked_bytes(bpf_map__fd(map));

	if (bpf_map__type(map) == BPF_MAP_TYPE_RINGBUF)
		return MAX(bytes, entries);
	if (bpf_map__type(map) == BPF_MAP_TYPE_PERCPU_ARRAY)
		entries *= MAX(libbpf_num_possible_cpus(), 1);
	return MAX(bytes, entries * bpf_map__value_size(map));
}
