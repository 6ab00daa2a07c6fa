/* The BPF object, which is loaded more than once in a run. It is for this folder only. */
#pragma once

#include "abi/abi.h"
#include "profiler.skel.h"
#include "program/program.h"

/* The descriptor that a copy is to use for @map of the program's, or -1 if it makes its own. */
typedef int lend_fn(const struct program *program, const struct bpf_map *map);

/*
 * It is yet to be loaded, and has no program chosen. @types is a descriptor of the kernel's BTF, or
 * -1 to let libbpf look. NULL and errno on failure.
 */
struct profiler_bpf *object_open(int types);
/* Another, with the settings of @program's and the walkers of @runtimes. */
struct profiler_bpf *object_copy(const struct program *program, uint32_t runtimes, lend_fn *lend);
void object_close(struct profiler_bpf **object);
/* For a load that has failed with the errno value @code. */
makes_error struct error *object_explain(int code, const struct program_settings *settings);
/* The memory that one of its maps takes. */
uint64_t object_map_bytes(const struct bpf_map *map);

/* In probes.c. The first two are for before the load, and are false with errno on failure. */
must_check bool object_configure_probes(struct profiler_bpf *object,
					const struct program_settings *settings);
must_check bool object_choose(struct bpf_program *chosen, const struct program_settings *settings);
void object_lend_entries(struct program *program);
