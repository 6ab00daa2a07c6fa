/* stacktally check */
#include <sys/utsname.h>

#include "base/text.h"
#include "binary/jit_job.h"
#include "cli/options.h"
#include "cli/print.h"
#include "host/cgroup.h"
#include "host/cpus.h"
#include "host/open.h"
#include "host/probe.h"
#include "host/proc.h"
#include "resolve/binaries.h"
#include "runtime/runtime.h"

#define READ_TIME_LIMIT (5 * SECOND) /* for all the binaries of a process */

enum health {
	FINE,
	LIMITED,
	BROKEN
};

static const char *const verdict_names[] = { "ok", "warn", "fail" };

struct report {
	bool json, broken;
	struct buffer text;
};

/* Takes @error, whose message is a cause and, after its first semicolon, the remedy. */
static bool add(struct report *report, const char *name, struct error *error, enum health failure,
		const char *fine)
{
	autofree char *detail = strdup(error ? error->message : fine);
	enum health verdict = error ? failure : FINE;
	char *remedy = error && detail ? strstr(detail, "; ") : NULL;
	struct buffer *text = &report->text;

	error_free(error);
	report->broken |= verdict == BROKEN;
	text->failed |= !detail;
	if (!detail)
		return false;
	if (remedy) {
		*remedy = '\0';
		remedy += 2;
	}
	if (report->json) {
		buffer_printf(text, "%s\n  {\"name\": \"%s\", \"status\": \"%s\", \"detail\": ",
			      text->len ? "," : "", name, verdict_names[verdict]);
		text_json(text, detail);
		buffer_text(text, ", \"remedy\": ");
		text_json(text, remedy ? remedy : "");
		buffer_byte(text, '}');
		return verdict == FINE;
	}
	buffer_printf(text, "%-4s  %-12s", verdict_names[verdict], name);
	text_clean(text, detail);
	if (remedy) {
		buffer_printf(text, "\n%18sremedy: ", "");
		text_clean(text, remedy);
	}
	buffer_byte(text, '\n');
	return verdict == FINE;
}

static struct error *try_event(void)
{
	autovec u32_vec cpus = { 0 };
	autoclose int fd = -1;
	struct event event;

	TRY(cpus_select(&(u32_vec){ 0 }, NULL, &cpus));
	TRY(event_parse(&event, DEFAULT_EVENT, 0, 0));
	TRY(event_settle(&event, cpus.at[0], NULL));
	return event_open(&event, cpus.at[0], &fd);
}

static void check_cgroups(struct report *report)
{
	struct cgroup_layout layout;
	struct error *error = cgroup_layout(&layout);
	char fine[PATH_MAX + 32];

	if (!error && !*layout.v2)
		error = error_new("%s, so --cgroup and --container cannot work; mount -t cgroup2 "
				  "none /sys/fs/cgroup/unified",
				  layout.v1 ? "only cgroup v1 is mounted" :
					      "no cgroups are mounted");
	snprintf(fine, sizeof(fine), "%sv2 at %s", layout.v1 ? "hybrid, with " : "", layout.v2);
	add(report, "cgroups", error, LIMITED, fine);
}

static void check_program(struct report *report, const struct options *options)
{
	struct error *waits = probe_typed_hooks();
	struct error *error =
		sampler_probe(options->sampler.btf, options->verbose ? print_verbose : NULL,
			      waits ? NULL : &waits);

	if (add(report, "BPF", error, BROKEN, "the verifier accepts the program"))
		add(report, "off-CPU", waits, LIMITED, "waits are measured, also those under way");
	else
		error_free(waits);
}

static void check_host(struct report *report, const struct options *options)
{
	struct utsname host = { 0 };
	char kernel[sizeof(host.release) + sizeof(host.machine) + 16];
	bool ready, privileged;

	uname(&host);
	snprintf(kernel, sizeof(kernel), "Linux %s on %s", host.release, host.machine);
	add(report, "kernel", probe_kernel(options->sampler.allow_unsafe_kernel), BROKEN, kernel);
	ready = add(report, "descriptors", probe_descriptors(), BROKEN, "enough may be open");
	ready &= add(report, "BTF", probe_btf(options->sampler.btf), BROKEN,
		     options->sampler.btf ? "the file describes a kernel's types" :
					    "the kernel describes its types");
	privileged = add(report, "privileges", probe_privileges(), BROKEN,
			 "enough to load BPF programs");
	ready &= add(report, "lockdown", probe_lockdown(), BROKEN,
		     "does not forbid BPF to read the kernel");
	add(report, "proc", proc_check(), BROKEN, "shows this PID namespace");
	if (ready && privileged)
		check_program(report, options);
	if (privileged) {
		add(report, "events", try_event(), BROKEN, DEFAULT_EVENT " opens");
		add(report, "files", probe_file_access(), LIMITED,
		    "every process's binaries can be opened");
	}
	add(report, "PMU",
	    event_have_pmu() ?
		    NULL :
		    error_new("no hardware events can be opened, which the default, " DEFAULT_EVENT
			      ", does not need; for cycles or cache-misses, %s",
			      privileged ? "give the virtual machine a PMU" : "run as root"),
	    LIMITED, "hardware events work");
	add(report, "kallsyms", probe_kernel_symbols(), LIMITED, "kernel frames get names");
	check_cgroups(report);
}

static struct error *count_binary(void *context, uint32_t pid, const struct code_mapping *mapping)
{
	autoclose int path = proc_open_mapped(pid, mapping->start, mapping->end);
	size_t *count = context;

	if (path < 0)
		return error_hint(
			error_os(errno, "open %s through /proc/%u/map_files", mapping->path, pid),
			"run as root");
	++*count;
	return NULL;
}

static void check_runtime(struct report *report, uint32_t pid)
{
	struct jit_traits traits = jit_examine(pid);
	bool lacks = false;
	char fine[64];

	for (size_t i = 0; i < LACK_COUNT; i++)
		if (traits.lacks[i])
			lacks |= !add(report, "runtime",
				      error_new("PID %u %s", pid, jit_lack_texts[i]), LIMITED, "");
	snprintf(fine, sizeof(fine), "PID %u is Node, with the flags that it needs", pid);
	if (traits.node && !lacks)
		add(report, "runtime", NULL, LIMITED, fine);
}

static struct error *sight_binary(void *context, uint32_t pid, const struct code_mapping *mapping)
{
	struct sighting sighting = { .id = hash_mix(mapping->device, mapping->inode) | FILE_REAL,
				     .vouched = true };
	int path = descriptor_if_spare(proc_open_mapped(pid, mapping->start, mapping->end));

	snprintf(sighting.path, sizeof(sighting.path), "%s", mapping->path);
	return path < 0 ? NULL : binaries_sight(context, &sighting, path, -1);
}

static void add_interpreter(struct report *report, uint32_t pid, const struct runtime_info *info)
{
	const struct runtime *runtime = runtime_of(info->kind);
	char fine[96];

	if (!runtime)
		return;
	snprintf(fine, sizeof(fine), "PID %u runs %s %.15s, whose functions get names", pid,
		 runtime->name, info->version);
	add(report, "runtime",
	    info->walkable ?
		    NULL :
		    error_new("PID %u runs %s %.15s, of which only native frames are shown; use %s "
			      "%s",
			      pid, runtime->name, info->version, runtime->name, runtime->versions),
	    LIMITED, fine);
}

/* An interpreter is known by its symbols, which only the worker may read. */
static void check_interpreters(struct report *report, uint32_t pid)
{
	const struct naming_options options = { 0 };
	struct binaries binaries;
	struct error *error = binaries_init(&binaries, &options, NULL);

	if (!error)
		error = proc_each_code(pid, sight_binary, &binaries);
	if (!error)
		error = jobs_finish(&binaries.jobs, now_ns() + READ_TIME_LIMIT);
	if (error)
		add(report, "runtime", error, LIMITED, "");
	for (uint32_t i = 0; i < table_count(&binaries.files); i++)
		add_interpreter(report, pid,
				&((struct binary *)table_value(&binaries.files, i))->runtime);
	binaries_free(&binaries);
}

static void check_process(struct report *report, uint32_t pid)
{
	autoclose int folder = proc_open(pid, "");
	struct process process = { 0 };
	struct error *error = NULL;
	size_t count = 0;
	char fine[96];

	if (folder < 0 || !proc_stat(folder, &process)) {
		add(report, "process",
		    error_new("no process with id %u is running; look it up with ps -e, in this "
			      "PID namespace",
			      pid),
		    BROKEN, "");
		return;
	}
	error = proc_each_code(pid, count_binary, &count);
	if (!error && !count && process.state == 'Z')
		error = error_new("the first thread of process %u has ended, and its mappings with "
				  "it; record can still profile the others",
				  pid);
	else if (!error && !count && !process.kernel_thread)
		error = error_new("the mappings of process %u cannot be read; run as root", pid);
	snprintf(fine, sizeof(fine), "%u: all its %zu binaries can be opened", pid, count);
	add(report, "process", error, LIMITED, fine);
	check_runtime(report, pid);
	check_interpreters(report, pid);
}

int check_run(struct options *options)
{
	struct report report = { .json = options->json };
	bool failed;

	check_host(&report, options);
	vec_each(pid, &options->sampler.pids)
		check_process(&report, *pid);
	buffer_string(&report.text);
	failed = report.text.failed;
	if (!failed && report.json)
		printf("{\"ok\": %s, \"checks\": [%s\n]}\n", report.broken ? "false" : "true",
		       report.text.at);
	else if (!failed)
		printf("%s\n%s\n", report.text.at,
		       report.broken ? "stacktally cannot record until what fails is mended." :
				       "stacktally can record here.");
	vec_free(&report.text);
	if (failed)
		return print_error(error_nomem());
	return report.broken ? EXIT_FAILED : EXIT_DONE;
}
