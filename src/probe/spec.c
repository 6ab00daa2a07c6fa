#include "probe/spec.h"

#include "abi/arch.h"
#include "base/text.h"
#include "host/event.h"
#include "probe/binary.h"

#define MAX_USDT_ARGUMENTS 12

static const struct {
	const char *prefix;
	enum probe_source source;
} kinds[] = {
	{ "kprobe:", PROBE_KPROBE },
	{ "uprobe:", PROBE_UPROBE },
	{ "usdt:", PROBE_USDT },
	{ "tracepoint:", PROBE_TRACEPOINT }, /* as bpftrace has it */
};

static void identify(struct probe_spec *spec, const char *event)
{
	spec->target = event;
	for (size_t i = 0; i < COUNT_OF(kinds) && !spec->source; i++)
		if (starts_with(event, kinds[i].prefix))
			*spec = (struct probe_spec){ .source = kinds[i].source,
						     .target = event + strlen(kinds[i].prefix) };
	if (!spec->source && strchr(event, ':') && !event_is_perfs(event))
		spec->source = PROBE_TRACEPOINT;
	if (spec->source <= PROBE_TRACEPOINT &&
	    (!strcmp(spec->target, "syscalls") || starts_with(spec->target, "syscalls:")))
		spec->source = PROBE_SYSCALL;
}

static struct error *parse_argument(struct probe_spec *spec, const char *weight)
{
	uint64_t most = spec->source == PROBE_USDT ? MAX_USDT_ARGUMENTS : ARGUMENT_REGISTERS,
		 number;

	if (!starts_with(weight, "arg") || !parse_number(weight + strlen("arg"), most, &number) ||
	    !number)
		return error_usage("bad value '%.60s' for --weight; give %sarg1 to arg%u", weight,
				   spec->source == PROBE_USDT ? "" : "time, or ",
				   (unsigned int)most);
	spec->argument = number;
	return NULL;
}

static struct error *parse_weight(struct probe_spec *spec, const char *event, const char *weight)
{
	bool at_exit = starts_with(spec->target, "syscalls:sys_exit");

	if (!spec->source)
		return error_usage(
			"--weight is for the hits of a probe, and %.60s is sampled; give "
			"one with -e, such as -e syscalls",
			event);
	spec->weight = strcmp(weight, "time") ? WEIGH_VALUE : WEIGH_TIME;
	/* Some tracepoints have a field of that name. */
	if (spec->source == PROBE_TRACEPOINT ||
	    (spec->source == PROBE_SYSCALL && spec->weight == WEIGH_VALUE &&
	     (at_exit || !starts_with(weight, "arg") || !strpbrk(weight, DIGITS)))) {
		spec->weight = WEIGH_VALUE;
		spec->field = weight;
		return NULL;
	}
	if (spec->weight == WEIGH_TIME && spec->source == PROBE_USDT)
		return error_usage("--weight time needs a call that returns, and a USDT probe is a "
				   "point; probe its function with -e uprobe:BINARY:FUNCTION");
	return spec->weight == WEIGH_TIME ? NULL : parse_argument(spec, weight);
}

struct error *probe_spec_parse(struct probe_spec *spec, const char *event, const char *weight)
{
	autofree char *binary = NULL, *pattern = NULL;

	*spec = (struct probe_spec){ 0 };
	identify(spec, event);
	if (spec->source == PROBE_KPROBE && !*spec->target)
		return error_usage(
			"-e kprobe: lacks its function; give one, as in kprobe:vfs_read");
	if (probes_binaries(spec))
		TRY(probe_split(spec->target, spec->source == PROBE_USDT, &binary, &pattern));
	return weight ? parse_weight(spec, event, weight) : NULL;
}
