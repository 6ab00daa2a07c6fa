/* stacktally check */
#include <sys/utsname.h>

#include "base/text.h"
#include "catalogue/binaries.h"
#include "cli/options.h"
#include "cli/print.h"
#include "host/cgroup.h"
#include "host/cpus.h"
#include "host/open.h"
#include "host/probe.h"
#include "host/proc.h"
#include "runtime/jit/jit_flags.h"
#include "session/session.h"

#define READ_TIME_LIMIT (5 * SECOND) /* for all the binaries of a process */
#define TRIAL_SAMPLES 8
#define TRIAL_STEP (20 * MILLISECOND) /* of CPU time */
#define TRIAL_STEPS 100

enum health {
	FINE,
	LIMITED,
	BROKEN
};

static const char *const verdict_names[] = { "ok", "warn", "fail" };

struct report {
	struct buffer text; /* first, for autovec */
	bool json, broken;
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

/* What loading the BPF program and opening an event have shown. */
struct trial {
	struct error *btf, *privileges, *program, *walkers[RUNTIME_KINDS], *waits, *event;
	bool loaded, opened;
};

static bool has_code(const struct error *error, int code)
{
	return error && error->code == code;
}

/* Wrong types and missing privileges show only now, and are reported as what they are. */
static struct trial try_kernel(const struct options *options, bool ready)
{
	const char *btf = options->sampler.btf;
	struct trial trial = { .btf = probe_btf(btf), .privileges = probe_privileges() };

	if (trial.privileges)
		return trial;
	trial.event = try_event();
	trial.opened = true;
	if (ready && !trial.btf) {
		trial.waits = probe_typed_hooks();
		trial.program = sampler_probe(btf, options->verbose ? print_verbose : NULL,
					      trial.walkers, trial.waits ? NULL : &trial.waits);
		if (btf && (has_code(trial.program, EINVAL) || has_code(trial.program, EACCES)))
			trial.btf = take(&trial.program);
		else if (has_code(trial.program, EPERM))
			trial.privileges = take(&trial.program);
		else
			trial.loaded = true;
	}
	if (!trial.privileges && (has_code(trial.event, EACCES) || has_code(trial.event, EPERM))) {
		trial.privileges = take(&trial.event);
		trial.opened = false;
	}
	return trial;
}

static bool wants_samples(void *session)
{
	uint64_t until = clock_ns(CLOCK_THREAD_CPUTIME_ID) + TRIAL_STEP;
	static int steps;

	while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < until)
		continue;
	return steps++ < TRIAL_STEPS &&
	       sampler_stats(((struct session *)session)->sampler)->samples < TRIAL_SAMPLES;
}

static struct error *stay_awake(void *session, uint64_t *wake)
{
	(void)session;
	*wake = 0;
	return NULL;
}

/* All that record does, from opening the events to naming the frames, on our own process. */
static struct error *try_recording(const struct options *options)
{
	struct sampler_settings settings = {
		.pids = { &(uint32_t){ getpid() }, 1, 1 },
		.user_frames = true,
		.kernel_frames = true,
		.allow_unsafe_kernel = options->sampler.allow_unsafe_kernel,
		.btf = options->sampler.btf,
		.naming.names_only = true,
	};
	scoped(session_close) struct session session = { .settings = &settings,
							 .sink.poll = stay_awake,
							 .context = &session };
	const struct sampler_stats *stats;

	TRY(event_parse(&settings.event, DEFAULT_EVENT, 0, 0));
	TRY(session_open(&session));
	TRY(session_start(&session, 0));
	session_run(&session, -1, wants_samples);
	TRY(session_finish(&session));
	stats = sampler_stats(session.sampler);
	if (stats->stops[STOP_COMPLETE])
		return NULL;
	return error_new("a recording of stacktally itself gave no %s; the summary of stacktally "
			 "record -d 1s tells why",
			 stats->samples ? "whole stack" : "sample");
}

static void check_host(struct report *report, const struct options *options)
{
	struct error *descriptors = probe_descriptors(), *lockdown = probe_lockdown();
	struct trial trial = try_kernel(options, !descriptors && !lockdown);
	struct utsname host = { 0 };
	char kernel[sizeof(host.release) + sizeof(host.machine) + 16];
	bool privileged;

	uname(&host);
	snprintf(kernel, sizeof(kernel), "Linux %s on %s", host.release, host.machine);
	add(report, "kernel", probe_kernel(options->sampler.allow_unsafe_kernel), BROKEN, kernel);
	add(report, "descriptors", descriptors, BROKEN, "enough may be open");
	if (options->sampler.btf && !trial.btf && !trial.loaded)
		add(report, "BTF",
		    error_new("%s has a kernel's types, but whether this one's cannot be tried; "
			      "mend what fails first",
			      options->sampler.btf),
		    LIMITED, "");
	else
		add(report, "BTF", trial.btf, BROKEN,
		    options->sampler.btf ? "the file describes this kernel's types" :
					   "the kernel describes its types");
	privileged = add(report, "privileges", trial.privileges, BROKEN,
			 "enough to load BPF programs and open perf events");
	add(report, "lockdown", lockdown, BROKEN, "does not forbid BPF to read the kernel");
	add(report, "proc", proc_check(), BROKEN, "shows this PID namespace");
	if (trial.loaded &&
	    add(report, "BPF", trial.program, BROKEN, "the verifier accepts the program"))
		add(report, "off-CPU", take(&trial.waits), LIMITED,
		    "waits are measured, also those under way");
	error_free(trial.waits);
	for (size_t i = 0; i < RUNTIME_KINDS; i++)
		if (trial.walkers[i])
			add(report, "walker", trial.walkers[i], LIMITED, "");
	if (trial.opened)
		add(report, "events", trial.event, BROKEN, DEFAULT_EVENT " opens");
	if (privileged)
		add(report, "files", probe_file_access(), LIMITED,
		    "every process's binaries can be opened");
	add(report, "PMU",
	    event_have_pmu() ?
		    NULL :
		    error_new("no hardware events can be opened, which the default, " DEFAULT_EVENT
			      ", does not need; for cycles or cache-misses, %s",
			      privileged ? "give the virtual machine a PMU" : "run as root"),
	    LIMITED, "hardware events work");
	add(report, "kallsyms", probe_kernel_symbols(), LIMITED, "kernel frames get names");
	check_cgroups(report);
	if (!report->broken)
		add(report, "recording", try_recording(options), BROKEN,
		    "stacktally has profiled itself, with whole stacks");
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

static void add_jit(struct report *report, uint32_t pid, bool node, bool walked)
{
	struct jit_traits traits = jit_inspect(pid, node);
	bool lacks = false;
	char fine[64];

	for (size_t i = 0; !walked && i < LACK_COUNT; i++)
		if (traits.lacks[i])
			lacks |= !add(report, "runtime", error_new("PID %u %s", pid, lack_texts[i]),
				      LIMITED, "");
	snprintf(fine, sizeof(fine), "PID %u is Node, with the flags that it needs", pid);
	if (traits.node && !walked && !lacks)
		add(report, "runtime", NULL, LIMITED, fine);
}

static struct error *load_binary(void *context, uint32_t pid, const struct code_mapping *mapping)
{
	struct mapped_file mapped = { .id = hash_mix(mapping->device, mapping->inode) | FILE_REAL,
				      .pids = { pid },
				      .vouched = true };
	int path = descriptor_if_spare(proc_open_code(pid, mapping));

	snprintf(mapped.path, sizeof(mapped.path), "%s", mapping->path);
	return path < 0 ? NULL : binaries_load(context, &mapped, path, -1);
}

static void add_runtime(struct report *report, uint32_t pid, const struct runtime_info *info)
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
		    error_new("PID %u runs %s %.15s, of which only native frames are shown; use %s",
			      pid, runtime->name, info->version, runtime->versions),
	    LIMITED, fine);
}

/* A runtime is known by its symbols, which only the worker may read. */
static void check_runtimes(struct report *report, uint32_t pid)
{
	const struct naming_options options = { 0 };
	struct binaries binaries;
	struct error *error = binaries_init(&binaries, &options, NULL);
	bool node = false, walked = false;

	if (!error)
		error = proc_each_code(pid, load_binary, &binaries);
	if (!error)
		error = jobs_finish(&binaries.jobs, now_ns() + READ_TIME_LIMIT);
	if (error)
		add(report, "runtime", error, LIMITED, "");
	for (uint32_t i = 0; i < dict_count(&binaries.files); i++) {
		const struct binary *binary = dict_value(&binaries.files, i);

		node |= binary->runtime.kind == RUNTIME_V8;
		walked |= binary->runtime.walkable && runtime_of(binary->runtime.kind)->name_code;
		add_runtime(report, pid, &binary->runtime);
	}
	add_jit(report, pid, node, walked);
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
	check_runtimes(report, pid);
}

int check_run(struct options *options)
{
	autovec struct report report = { .json = options->json };

	check_host(&report, options);
	vec_each(pid, &options->sampler.pids)
		check_process(&report, *pid);
	buffer_string(&report.text);
	if (report.text.failed)
		return print_error(error_nomem());
	if (report.json)
		printf("{\"ok\": %s, \"checks\": [%s\n]}\n", report.broken ? "false" : "true",
		       report.text.at);
	else
		printf("%s\n%s\n", report.text.at,
		       report.broken ? "stacktally cannot record until what fails is mended." :
				       "stacktally can record here.");
	return report.broken ? EXIT_FAILED : EXIT_DONE;
}
