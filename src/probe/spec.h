/* What -e, --weight, --alloc and --leaks ask to be counted, where that is no perf event. */
#pragma once

#include "abi/probe.h"
#include "base/error.h"

struct probe_spec {
	enum probe_source source; /* PROBE_NONE for a perf event */
	enum probe_weight weight;
	const char *target; /* what follows kprobe:, uprobe: or usdt:; all of a tracepoint's name */
	const char *field;  /* with WEIGH_VALUE there is this, or an @argument from 1 */
	uint32_t argument;
	uint64_t least_weight; /* below which hits are always thinned */
};

/* @event and @weight, which may be NULL, are borrowed. Nothing is looked up yet. */
struct error *probe_spec_parse(struct probe_spec *spec, const char *event, const char *weight);

static inline bool probes_allocators(const struct probe_spec *spec)
{
	return spec->weight >= WEIGH_ALLOCATED;
}

static inline bool probes_binaries(const struct probe_spec *spec)
{
	return spec->source >= PROBE_UPROBE;
}
