/* The parts of the BPF program that only a run with probes has. */
#include <bpf/bpf.h>

#include "program/object.h"

#define ENTRY_NAME(NAME, name) [ENTRY_##NAME] = #name,

static const char *const entry_names[ENTRY_COUNT] = { PROBE_ENTRIES(ENTRY_NAME) };

bool object_choose(struct bpf_program *chosen, const struct program_settings *settings)
{
	return !bpf_program__set_autoload(chosen, true) &&
	       (!settings->many_uprobes || bpf_program__type(chosen) != BPF_PROG_TYPE_KPROBE ||
		!bpf_program__set_expected_attach_type(chosen, ATTACH_MANY_UPROBES));
}

/* Each would take a descriptor. */
static bool leave_out_maps(struct profiler_bpf *object)
{
	struct bpf_map *const maps[] = { object->maps.probe_program, object->maps.probe_sites,
					 object->maps.probe_budgets, object->maps.scratch_slots,
					 object->maps.calls,	     object->maps.entry_stacks,
					 object->maps.blocks };

	for (size_t i = 0; i < COUNT_OF(maps); i++)
		if (bpf_map__set_autocreate(maps[i], false))
			return false;
	return true;
}

bool object_configure_probes(struct profiler_bpf *object, const struct program_settings *settings)
{
	const struct bpf_settings *bpf = &settings->bpf;
	bool times_kernel = bpf->source == PROBE_KPROBE && bpf->weight == WEIGH_TIME;
	const struct {
		struct bpf_map *map;
		uint32_t entries;
	} sizes[] = {
		{ object->maps.scratches, bpf->slots },
		{ object->maps.cpu_caches, bpf->slots },
		{ object->maps.outgoings, bpf->slots },
		{ object->maps.copies, bpf->slots },
		{ object->maps.runtime_scratches, bpf->slots },
		{ object->maps.kept_frames, bpf->slots },
		{ object->maps.trails, bpf->slots },
		{ object->maps.probe_sites, MAX_PROBE_SITES },
		{ object->maps.calls, bpf->weight >= WEIGH_TIME ? MAX_OPEN_CALLS : 1 },
		{ object->maps.entry_stacks, times_kernel ? MAX_OPEN_CALLS / 8 : 1 },
		{ object->maps.blocks, bpf->weight == WEIGH_HELD ? MAX_BLOCKS : 1 },
	};

	if (!bpf->source)
		return leave_out_maps(object);
	if (bpf_map__set_value_size(object->maps.trails, TRAILS_BYTES))
		return false;
	for (size_t i = 0; i < COUNT_OF(sizes); i++)
		if (bpf_map__set_max_entries(sizes[i].map, sizes[i].entries))
			return false;
	for (int entry = 0; entry < ENTRY_COUNT; entry++)
		if (settings->entries >> entry & 1 &&
		    !object_choose(
			    bpf_object__find_program_by_name(object->obj, entry_names[entry]),
			    settings))
			return false;
	return true;
}

void object_lend_entries(struct program *program)
{
	for (int entry = 0; entry < ENTRY_COUNT; entry++)
		program->entries[entry] =
			program->settings.entries >> entry & 1 ?
				bpf_program__fd(bpf_object__find_program_by_name(
					program->skeleton->obj, entry_names[entry])) :
				-1;
}

struct error *program_set_sites(const struct program *program, const struct probe_site *sites,
				size_t count)
{
	int map = bpf_map__fd(program->skeleton->maps.probe_sites);

	for (uint32_t number = 0; number < count; number++)
		if (bpf_map_update_elem(map, &number, &sites[number], BPF_ANY))
			return error_os(errno, "tell the BPF program of its probes");
	return NULL;
}

struct error *program_probe_only(const struct program *program, const u32_vec *cpus)
{
	size_t count = MAX(libbpf_num_possible_cpus(), 1);
	autofree uint64_t *budgets = calloc(count, sizeof(*budgets));

	if (!budgets)
		return error_nomem();
	for (size_t cpu = 0; cpus->len && cpu < count; cpu++)
		budgets[cpu] = CPU_LEFT_OUT;
	vec_each(cpu, cpus)
		if (*cpu < count)
			budgets[*cpu] = 0;
	if (bpf_map_update_elem(bpf_map__fd(program->skeleton->maps.probe_budgets),
				&(uint32_t){ 0 }, budgets, BPF_ANY))
		return error_os(errno, "tell the BPF program of its CPUs");
	return NULL;
}

uint64_t program_missed_hits(const struct program *program)
{
	uint64_t missed = 0;

	for (int entry = 0; entry < ENTRY_COUNT; entry++) {
		struct bpf_prog_info info = { 0 };

		if (program->entries[entry] >= 0 && entry != ENTRY_FORK && entry != ENTRY_EXEC &&
		    !bpf_obj_get_info_by_fd(program->entries[entry], &info,
					    &(uint32_t){ sizeof(info) }))
			missed += info.recursion_misses;
	}
	return missed;
}
