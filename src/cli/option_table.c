#include "cli/option_table.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/text.h"
#include "binary/loose_files.h"
#include "cli/labels.h"
#include "host/cpus.h"
#include "profile/slices.h"

static struct error *bad_value(const struct option_spec *spec, const char *value,
			       const char *expected)
{
	return error_usage("bad value '%.80s' for --%s; give %s", value, spec->name, expected);
}

static struct error *set_flag(const struct option_spec *spec, void *field, char *value)
{
	(void)spec, (void)value;
	*(bool *)field = true;
	return NULL;
}

static struct error *ignore(const struct option_spec *spec, void *field, char *value)
{
	(void)spec, (void)field, (void)value;
	return NULL;
}

/* A command must not be taken for the mode. */
static struct error *check_call_graph(const struct option_spec *spec, void *field, char *value)
{
	const char *mode = strsep(&value, ",");

	(void)field;
	return !strcmp(mode, "fp") || !strcmp(mode, "dwarf") || !strcmp(mode, "lbr") ?
		       NULL :
		       bad_value(spec, mode, "fp, dwarf or lbr, or leave the option out");
}

static struct error *set_text(const struct option_spec *spec, void *field, char *value)
{
	*(const char **)field = value;
	return *value ? NULL : error_usage("--%s is empty; give its %s", spec->name, spec->value);
}

static struct error *add_text(const struct option_spec *spec, void *field, char *value)
{
	const char *text;

	TRY(set_text(spec, &text, value));
	return vec_push((string_vec *)field, text) ? NULL : error_nomem();
}

static struct error *add_folder(const struct option_spec *spec, void *field, char *value)
{
	struct stat status;

	if (stat(value, &status) || (errno = ENOTDIR, !S_ISDIR(status.st_mode)))
		return error_hint(error_os(errno, "use --%s %s", spec->name, value),
				  "give a folder that exists");
	return add_text(spec, field, value);
}

static struct error *check_elf(const struct option_spec *spec, const char *path)
{
	autoclose int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

	if (fd >= 0 && (errno = 0, has_elf_magic(fd)))
		return NULL;
	if (errno)
		return error_hint(error_os(errno, "use --%s %s", spec->name, path),
				  "give a debug file that you can read");
	return error_new("cannot use --%s %s: it is no ELF file; if it is a package or is "
			 "compressed, unpack it and give that",
			 spec->name, path);
}

static struct error *add_file_or_folder(const struct option_spec *spec, void *field, char *value)
{
	struct stat status;

	if (stat(value, &status) ||
	    (errno = ENOTDIR, !S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode)))
		return error_hint(error_os(errno, "use --%s %s", spec->name, value),
				  "give a folder that exists, or a debug file");
	if (S_ISREG(status.st_mode))
		TRY(check_elf(spec, value));
	return add_text(spec, field, value);
}

static struct error *set_number(const struct option_spec *spec, void *field, char *value)
{
	if (!parse_number(value, INT64_MAX, field) || !*(uint64_t *)field)
		return bad_value(spec, value, "a whole number above 0");
	return NULL;
}

static struct error *set_frequency(const struct option_spec *spec, void *field, char *value)
{
	if (strcmp(value, "max") != 0)
		return set_number(spec, field, value);
	*(uint64_t *)field = MAX_FREQUENCY;
	return NULL;
}

static struct error *set_percent(const struct option_spec *spec, void *field, char *value)
{
	return parse_percent(value, field) ?
		       NULL :
		       bad_value(spec, value, "a percentage such as 5% or 0.5%");
}

static struct error *set_duration(const struct option_spec *spec, void *field, char *value)
{
	return parse_duration(value, field) ?
		       NULL :
		       bad_value(spec, value, "a duration such as 30, 30s, 500ms, 5m or 1h");
}

static struct error *set_refresh(const struct option_spec *spec, void *field, char *value)
{
	return parse_duration(value, field) && *(uint64_t *)field >= 100 * MILLISECOND ?
		       NULL :
		       bad_value(spec, value, "a duration of 100ms or more");
}

static struct error *set_slice(const struct option_spec *spec, void *field, char *value)
{
	return parse_duration(value, field) && slice_is_valid(*(uint64_t *)field) ?
		       NULL :
		       bad_value(spec, value,
				 "whole milliseconds that divide a second, such as 5ms, 20ms or "
				 "100ms");
}

static struct error *set_sort(const struct option_spec *spec, void *field, char *value)
{
	for (enum row_order order = 0; order < ORDER_COUNT; order++) {
		*(enum row_order *)field = order;
		if (!strcmp(value, order_names[order]))
			return NULL;
	}
	return bad_value(spec, value, "self, total, address or none");
}

static struct error *set_measure(const struct option_spec *spec, void *field, char *value)
{
	for (enum measure measure = MEASURE_CORES; measure < MEASURE_COUNT; measure++) {
		*(enum measure *)field = measure;
		if (!strcmp(value, measure_names[measure]))
			return NULL;
	}
	return bad_value(spec, value, "cores, share or time");
}

static struct error *set_root(const struct option_spec *spec, void *field, char *value)
{
	bool is_process = !strcmp(value, "process");

	*(enum root_kind *)field = is_process ? ROOT_PROCESS : ROOT_FUNCTION;
	return is_process || !strcmp(value, "function") ?
		       NULL :
		       bad_value(spec, value, "process or function");
}

/* Taken for seconds, "--keep 7" would delete a week of dumps. */
static struct error *set_age(const struct option_spec *spec, void *field, char *value)
{
	return value[strspn(value, "0123456789.")] && parse_duration(value, field) ?
		       NULL :
		       bad_value(spec, value, "a duration with its unit, such as 90m, 12h or 7d");
}

/* A small bare number is most likely meant as megabytes. */
static struct error *set_size(const struct option_spec *spec, void *field, char *value)
{
	return parse_size(value, field) && (value[strspn(value, "0123456789.")] ||
					    *(uint64_t *)field > 4 * KIB) ?
		       NULL :
		       bad_value(spec, value, "a size with its unit, such as 500M or 1G");
}

static struct error *set_cpu_share(const struct option_spec *spec, void *field, char *value)
{
	return parse_percent(value, field) && *(double *)field > 0 ?
		       NULL :
		       bad_value(spec, value, "a share of one CPU above 0, such as 1%");
}

/* pgrep and pidof separate theirs with newlines and spaces. */
static struct error *add_pids(const struct option_spec *spec, void *field, char *value)
{
	u32_vec *pids = field;
	size_t before = pids->len;
	uint64_t pid;

	for (char *item; (item = strsep(&value, ", \n"));) {
		if (!*item)
			continue;
		if (!parse_number(item, INT32_MAX, &pid) || !pid)
			return bad_value(spec, item, "numbers such as 1234,5678");
		if (!vec_push(pids, pid))
			return error_nomem();
	}
	return pids->len > before ? NULL : bad_value(spec, "", "numbers such as 1234,5678");
}

static struct error *add_cpus(const struct option_spec *spec, void *field, char *value)
{
	return parse_ranges(value, MAX_CPU, field) ? NULL :
						     bad_value(spec, value, "CPUs such as 0,2-5");
}

static struct error *bad_format(const struct option_spec *spec, const char *value)
{
	autovec struct buffer names = { 0 };

	for (const struct format *format = formats; format->name; format++)
		buffer_printf(&names, "%s%s",
			      format == formats ? "" :
			      format[1].name	? ", " :
						  " or ",
			      format->name);
	return bad_value(spec, value, buffer_string(&names));
}

static struct error *add_formats(const struct option_spec *spec, void *field, char *value)
{
	struct options *options = field;

	for (char *name; (name = strsep(&value, ","));) {
		bool known = false;

		options->format = format_named(name);
		if (!options->format)
			return bad_format(spec, name);
		vec_each(format, &options->agent.formats)
			known |= *format == options->format;
		if (!known && !vec_push(&options->agent.formats, options->format))
			return error_nomem();
	}
	return NULL;
}

static struct error *add_groups(const struct option_spec *spec, void *field, char *value)
{
	struct options *options = field;

	options->grouped = true;
	if (!strcmp(value, "none"))
		return NULL;
	for (char *key; (key = strsep(&value, ","));) {
		if (!*key)
			return bad_value(spec, key, "none, or some of " LABEL_KEYS);
		TRY(add_text(spec, &options->write.view.group_by, key));
	}
	return NULL;
}

static struct error *add_condition(const struct option_spec *spec, void *field, char *value)
{
	const char *key = strsep(&value, "=");

	if (!value || !*key)
		return bad_value(spec, key, "KEY=GLOB, where KEY is " LABEL_KEYS);
	return vec_push(&((struct filter *)field)->where, (struct condition){ key, value }) ?
		       NULL :
		       error_nomem();
}

static struct error *add_pattern(const struct option_spec *spec, void *field, char *value)
{
	(void)spec;
	return patterns_add(field, value);
}

#define AT(member) offsetof(struct options, member)
#define HEADING(text, which)                        \
	{                                           \
		.commands = (which), .help = (text) \
	}
#define READERS (FOR_REPORT | FOR_DIFF)
#define WRITERS (FOR_RECORD | READERS)
#define OF_ONE (FOR_RECORD | FOR_REPORT)
#define SAMPLERS (FOR_RECORD | FOR_TOP)
#define PROFILERS (WRITERS | FOR_TOP)
#define ALL (PROFILERS | FOR_CHECK | FOR_LIST | FOR_HELPERS)

/* clang-format off */
const struct option_spec option_table[] = {
	HEADING("Targets (without any, the whole host)", SAMPLERS),
	{ "pid", 'p', "PID,...", SAMPLERS | ON_SERVER, add_pids, AT(sampler.pids),
	  "processes, with their threads and new children" },
	{ "tid", 't', "TID,...", SAMPLERS | ON_SERVER, add_pids, AT(sampler.tids),
	  "threads, with the threads and children that they start" },
	{ "cgroup", 0, "PATH", SAMPLERS | ON_SERVER, add_text, AT(sampler.cgroups),
	  "a cgroup (v2) and its descendants" },
	{ "container", 0, "NAME|ID", SAMPLERS | ON_SERVER, add_text, AT(sampler.containers),
	  "a container, by its name or the start of its id" },
	{ "name", 0, "GLOB", SAMPLERS | ON_SERVER, add_text, AT(sampler.names),
	  "processes with such a name, now or later" },
	{ "uid", 0, "USER", SAMPLERS | ON_SERVER, add_text, AT(sampler.users),
	  "those of a user, by name or number" },
	{ "unit", 0, "NAME", SAMPLERS | ON_SERVER, add_text, AT(sampler.units),
	  "those of a systemd unit, such as nginx or 'php*'" },
	{ "pod", 0, "[NAMESPACE/]GLOB", SAMPLERS | ON_SERVER, add_text, AT(sampler.pods),
	  "those of Kubernetes pods, such as 'shop/checkout-*'" },
	{ "all-cpus", 'a', NULL, SAMPLERS | ON_SERVER, set_flag, AT(whole_host),
	  "the default; a command then only says for how long" },
	{ "cpu", 'C', "LIST", SAMPLERS | ON_SERVER, add_cpus, AT(sampler.cpus),
	  "only on these CPUs, as in 0,2-5" },

	HEADING("Sampling", SAMPLERS),
	{ "duration", 'd', "TIME", SAMPLERS | ON_SERVER, set_duration, AT(duration),
	  "30s, 500ms, 5m, 1h; else until a signal or the target's end" },
	{ "frequency", 'F', "HZ", SAMPLERS | ON_SERVER, set_frequency, AT(frequency),
	  "samples a second on each CPU (99), or max" },
	{ "event", 'e', "NAME", SAMPLERS | ON_SERVER, set_text, AT(event),
	  "cpu-clock (default), cycles, page-faults, rNNN, ...; or every hit\n"
	  "of syscalls, SUBSYSTEM:NAME, kprobe:FUNCTION,\n"
	  "uprobe:BINARY:FUNCTION or usdt:BINARY:PROVIDER:NAME" },
	{ "weight", 0, "WHAT", SAMPLERS | ON_SERVER, set_text, AT(weight),
	  "count a probe's hits by time, argN or a tracepoint's field" },
	{ "alloc", 0, NULL, SAMPLERS | ON_SERVER, set_flag, AT(alloc), "bytes allocated, in place of CPU time" },
	{ "leaks", 0, NULL, SAMPLERS | ON_SERVER, set_flag, AT(leaks), "of those, the bytes still held at the end" },
	{ "count", 'c', "N", SAMPLERS | ON_SERVER, set_number, AT(count),
	  "sample every Nth event, in place of -F" },
	{ "call-stacks", 'g', NULL, SAMPLERS, ignore, 0, "accepted, as in perf; stacks are always taken" },
	{ "call-graph", 0, "MODE", SAMPLERS, check_call_graph, 0, "and so are fp, dwarf and lbr, which change nothing" },
	{ "idle", 0, NULL, SAMPLERS | ON_SERVER, set_flag, AT(sampler.idle), "count idle time too" },
	{ "off-cpu", 0, NULL, SAMPLERS | ON_SERVER, set_flag, AT(sampler.off_cpu), "time spent blocked, in microseconds, in place of CPU time" },
	{ "wall", 0, NULL, SAMPLERS | ON_SERVER, set_flag, AT(sampler.wall), "both, in one profile" },
	{ "wakers", 0, NULL, SAMPLERS | ON_SERVER, set_flag, AT(sampler.wakers), "join each wait to the stack that ended it" },
	{ "min-block", 0, "TIME", SAMPLERS | ON_SERVER, set_duration, AT(sampler.min_block), "leave out shorter waits" },
	{ "slice", 0, "TIME", FOR_RECORD | ON_SERVER, set_slice, AT(sampler.slice), "keep each sample's time, in slices such as 20ms" },

	HEADING("The table", FOR_TOP),
	{ "interval", 0, "TIME", FOR_TOP | ON_SERVER, set_refresh, AT(live), "between two tables (1s)" },
	{ "sort", 0, "KEY", FOR_TOP, set_sort, AT(top.sort), "self (default), total, address or none" },
	{ "top", 0, "N", FOR_TOP, set_number, AT(top.rows), "show at most N rows (20 in plain tables)" },
	{ "min-count", 0, "N", FOR_TOP, set_number, AT(top.min_count), "leave out rows with fewer samples" },
	{ "batch", 0, NULL, FOR_TOP, set_flag, AT(top.batch), "plain tables, as in a pipe" },
	{ "source-dir", 0, "DIR", FOR_TOP, add_folder, AT(write.listing.source_dirs), "also look for source files here" },

	HEADING("Continuous mode", FOR_RECORD),
	{ "dir", 0, "DIR", FOR_RECORD, set_text, AT(agent.dir),
	  "write a dump here for each interval; -f takes a list" },
	{ "interval", 0, "TIME", FOR_RECORD, set_duration, AT(agent.interval),
	  "their length, aligned to the clock (60s); SIGUSR1 dumps now" },
	{ "keep", 0, "TIME", FOR_RECORD, set_age, AT(agent.keep), "delete this host's older dumps (7d)" },
	{ "max-size", 0, "SIZE", FOR_RECORD, set_size, AT(agent.max_size), "and the oldest, beyond this size in all (1G)" },
	{ "max-memory", 0, "SIZE", FOR_RECORD, set_size, AT(agent.max_memory), "for the heap and the BPF maps together (512M, or 16M a CPU)" },
	{ "max-cpu", 0, "PERCENT", FOR_RECORD, set_cpu_share, AT(agent.max_cpu), "lower the rate to stay within this much of one CPU" },
	{ "exec", 0, "CMD", FOR_RECORD, set_text, AT(agent.exec), "run CMD FILE for each file written, without a shell" },
	{ "metrics-file", 0, "FILE", FOR_RECORD, set_text, AT(agent.metrics_file), "keep counters here, in Prometheus's text form" },
	{ "push", 0, "URL", FOR_RECORD, set_text, AT(agent.push.url), "send each dump to this Pyroscope server" },
	{ "otlp", 0, "URL", FOR_RECORD, set_text, AT(agent.otlp.url), "send each dump to this OpenTelemetry collector, over HTTP; env takes its variables" },
	{ "label", 0, "KEY=VALUE", FOR_RECORD, add_text, AT(agent.push.labels), "repeatable; label what is sent; service_name={service} splits by service" },
	{ "push-credentials", 0, "FILE", FOR_RECORD, set_text, AT(agent.push.credentials), "holds USER:PASSWORD or a bearer token" },
	{ "push-tenant", 0, "ID", FOR_RECORD, set_text, AT(agent.push.tenant), "for the X-Scope-OrgID header" },
	{ "push-ca", 0, "FILE", FOR_RECORD, set_text, AT(agent.push.authorities), "trust these certificates in place of the system's" },

	HEADING("Input (folded, pprof, perf.data, perf script, bpftrace, .cpuprofile, a dump folder, or -)", READERS),
	{ "event", 'e', "NAME", READERS | ON_SERVER, set_text, AT(event),
	  "the event, sample type or map, where there are several" },
	{ "frequency", 'F', "HZ", READERS | ON_SERVER, set_number, AT(frequency),
	  "the rate of inputs that do not say theirs" },
	{ "first-frame", 0, "KIND", READERS | ON_SERVER, set_root, AT(root),
	  "what folded stacks begin with: process, or function" },

	HEADING("Dump folders (a TIME is 02:00, 2h ago as 2h, 2026-12-25 or 2026-12-25T02:00Z)", READERS | FOR_TOP),
	{ "since", 0, "TIME", FOR_REPORT | FOR_TOP | ON_SERVER, set_text, AT(since), "take the intervals that began at TIME or later" },
	{ "until", 0, "TIME", FOR_REPORT | FOR_TOP | ON_SERVER, set_text, AT(until), "and before TIME" },
	{ "timeline", 0, NULL, FOR_REPORT | ON_SERVER, set_flag, AT(timeline), "list each interval's cores, top --group-by and top function" },
	{ "before", 0, "TIME..TIME", FOR_DIFF, set_text, AT(ranges[BEFORE]), "the first side's range; either end may be left out" },
	{ "after", 0, "TIME..TIME", FOR_DIFF, set_text, AT(ranges[AFTER]), "the second's; with both, one folder will do" },

	HEADING("Time within a perf.data, or a recording with --slice (there a TIME is +3.1s, from its start)", READERS),
	{ "spikes", 0, NULL, FOR_REPORT | ON_SERVER, set_flag, AT(spikes), "compare the busy slices with the rest" },
	{ "slice", 0, "TIME", READERS | ON_SERVER, set_slice, AT(sampler.slice), "the slices' length: as recorded, or 20ms for perf.data" },

	HEADING("Comparison", FOR_DIFF),
	{ "measure", 0, "WHAT", FOR_DIFF, set_measure, AT(measure),
	  "cores, share, or time in all; by default time for two\n"
	  "runs of a command, else cores where they are known" },
	{ "share", 0, NULL, FOR_DIFF, set_flag, AT(by_share), "the same as --measure share" },
	{ "by", 0, "KEY", FOR_DIFF, set_text, AT(by),
	  "rank the values of a label, such as service, and give\n"
	  "the functions of each" },
	{ "fail-above", 0, "PERCENT", FOR_DIFF, set_percent, AT(fail_above),
	  "exit with 3 if a function grew by more than this much of\n"
	  "BEFORE's total, beyond sampling error" },

	HEADING("Names", PROFILERS),
	{ "no-inline", 0, NULL, WRITERS | ON_SERVER, set_flag, AT(sampler.naming.no_inline),
	  "no inlined functions; read no DWARF" },
	{ "jvm-attach", 0, NULL, SAMPLERS | ON_SERVER, set_flag, AT(sampler.jvm_attach), "ask each running JVM for the names of its compiled code" },
	{ "runtime-internals", 0, NULL, SAMPLERS | ON_SERVER, set_flag, AT(sampler.runtime_internals), "keep an interpreter's own functions among those it runs" },
	{ "inline", 0, NULL, FOR_TOP | ON_SERVER, set_flag, AT(top.inlined), "inlined functions too, at the cost of reading DWARF" },
	{ "debug-dir", 0, "DIR", PROFILERS, add_file_or_folder, AT(sampler.naming.debug_dirs),
	  "also look for debug files here; DIR may be one such file" },
	{ "kallsyms", 0, "FILE", PROFILERS | ON_SERVER, set_text, AT(sampler.naming.kallsyms),
	  "the kernel's symbols: a System.map, or a copy of kallsyms" },
	{ "debuginfod", 0, NULL, PROFILERS, set_flag, AT(sampler.naming.debuginfod),
	  "fetch debug files from the servers in DEBUGINFOD_URLS" },

	HEADING("Output", WRITERS),
	{ "output", 'o', "FILE", WRITERS, add_text, AT(outputs),
	  "repeatable; the name gives the format; - is standard output" },
	{ "format", 'f', "FORMAT", WRITERS, add_formats, 0,
	  "for one output, or for those whose name gives none" },
	{ "group-by", 0, "KEY,...", WRITERS | IS_FILTER, add_groups, 0,
	  "the root frames: process (default), service, pid, thread,\n"
	  "tid, unit, cgroup, container, container_name, pod,\n"
	  "pod_name, namespace, host, state; or none" },
	{ "annotate", 0, NULL, WRITERS, set_flag, AT(write.view.annotate),
	  "mark frames: _[k] kernel, _[i] inlined, _[j] JIT" },
	{ "weights", 0, NULL, OF_ONE, set_flag, AT(write.view.weights),
	  "count the events themselves, or nanoseconds, not samples" },
	{ "node-threshold", 0, "PERCENT", OF_ONE, set_percent, AT(write.node_threshold),
	  "dot and tree leave out smaller functions (0.5%)" },
	{ "edge-threshold", 0, "PERCENT", OF_ONE, set_percent, AT(write.edge_threshold),
	  "and dot smaller calls (0.1%)" },
	{ "source", 0, "RE", FOR_REPORT, set_text, AT(write.listing.source),
	  "list the source of matching functions, with each line's share" },
	{ "disasm", 0, "RE", FOR_REPORT, set_text, AT(write.listing.disasm),
	  "and their instructions" },
	{ "source-dir", 0, "DIR", WRITERS, add_folder, AT(write.listing.source_dirs),
	  "also look for source files here" },
	{ "hostname", 0, "NAME", FOR_RECORD | ON_SERVER, set_text, AT(sampler.host), "the host's name in labels and dumps, if not the kernel's" },
	{ "stats", 0, "FILE", FOR_RECORD, set_text, AT(stats), "write the run's counters as JSON" },

	HEADING("Filters", PROFILERS),
	{ "user", 'U', NULL, PROFILERS | ON_SERVER, set_flag, AT(user), "keep only user frames" },
	{ "kernel", 'K', NULL, PROFILERS | ON_SERVER, set_flag, AT(kernel), "keep only kernel frames" },
	{ "where", 0, "KEY=GLOB", PROFILERS | IS_FILTER, add_condition, AT(filter),
	  "keep samples whose label matches; the keys of --group-by" },
	{ "focus", 0, "RE", PROFILERS | IS_FILTER, add_pattern, AT(filter.focus), "keep stacks with a matching frame" },
	{ "ignore", 0, "RE", PROFILERS | IS_FILTER, add_pattern, AT(filter.ignore), "drop stacks with a matching frame" },
	{ "min-count", 0, "N", WRITERS, set_number, AT(filter.min_count), "drop stacks with fewer samples" },
	{ "top", 0, "N", OF_ONE, set_number, AT(filter.top), "keep the N heaviest stacks; in text and tree, N rows" },
	{ "top", 0, "N", FOR_DIFF, set_number, AT(write.rows), "list the N functions that changed most" },

	HEADING("Another host", OF_ONE | FOR_TOP),
	{ "host", 0, "USER@SERVER", OF_ONE | FOR_TOP, set_text, AT(remote.host), "sample or read there, through ssh, and show here" },
	{ "sudo", 0, NULL, OF_ONE | FOR_TOP, set_flag, AT(remote.sudo), "run it there with sudo, which must ask no password" },
	{ "remote-path", 0, "PATH", OF_ONE | FOR_TOP, set_text, AT(remote.path), "stacktally there, if it is not on the PATH" },

	HEADING("General", ALL),
	{ "pid", 'p', "PID,...", FOR_CHECK, add_pids, AT(sampler.pids), "also check these processes' binaries" },
	{ "pid", 'p', "PID,...", FOR_LIST, add_pids, AT(sampler.pids), "the functions and USDT probes of these processes' binaries" },
	{ "debug-dir", 0, "DIR", FOR_LIST, add_file_or_folder, AT(sampler.naming.debug_dirs), "also look for debug files here" },
	{ "debuginfod", 0, NULL, FOR_LIST, set_flag, AT(sampler.naming.debuginfod), "fetch them from the servers in DEBUGINFOD_URLS" },
	{ "json", 0, NULL, FOR_CHECK, set_flag, AT(json), "answer in JSON" },
	{ "allow-unsafe-kernel", 0, NULL, SAMPLERS | FOR_CHECK | ON_SERVER, set_flag, AT(sampler.allow_unsafe_kernel),
	  "run on Linux 5.19-6.1.35 and 6.2-6.3.9, which can freeze" },
	{ "btf", 0, "FILE", SAMPLERS | FOR_CHECK | ON_SERVER, set_text, AT(sampler.btf),
	  "the kernel's types, for one that was built without BTF" },
	{ "config", 0, "FILE", FOR_RECORD, set_text, AT(config), "take options from lines such as: interval = 60s" },
	{ "verbose", 'v', NULL, PROFILERS | FOR_CHECK | ON_SERVER, set_flag, AT(verbose), "say more, the BPF verifier's log included" },
	{ "help", 'h', NULL, ALL, set_flag, AT(help), "show this text" },
	{ 0 },
};
/* clang-format on */

_Static_assert(COUNT_OF(option_table) <= 8 * sizeof(((struct options *)0)->given),
	       "a bit for each");
