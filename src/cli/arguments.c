#include "cli/arguments.h"

#include "base/text.h"
#include "cli/config.h"
#include "cli/labels.h"
#include "cli/print.h"
#include "profile/slices.h"

struct error *arguments_read(struct options *options, const struct command *command, char **args)
{
	TRY(options_parse(options, command, args));
	if (options->config)
		TRY(config_read(options, command));
	if (options->agent.formats.len > 1 && !options->agent.dir)
		return error_usage(
			"-f takes several formats only with --dir; give each its own -o FILE");
#ifdef STATIC_BUILD
	if (agent_pushes(&options->agent) || options->sampler.naming.debuginfod)
		return error_usage(
			"--push, --otlp and --debuginfod load libraries, which this static "
			"build cannot; use the packaged stacktally");
#endif
	if (!options->remote.host && (options->remote.sudo || options->remote.path))
		return error_usage(
			"--sudo and --remote-path are for another host; add --host USER@SERVER");
	if (options->user && options->kernel)
		return error_usage(
			"-U and -K together would keep no frames; give one, or neither for both");
	if (!options->grouped && options->root != ROOT_FUNCTION &&
	    !vec_push(&options->write.view.group_by, "process"))
		return error_nomem();
	return NULL;
}

static struct error *check_continuous(const struct options *options)
{
	const struct agent_settings *agent = &options->agent;

	if (!agent->dir &&
	    (agent->interval || agent->keep || agent->max_size || agent->max_memory ||
	     agent->max_cpu > 0 || agent->exec || agent->metrics_file || agent_pushes(agent) ||
	     agent->push.labels.len || agent->push.tenant || agent->push.credentials ||
	     agent->push.authorities))
		return error_usage("the options of continuous mode need a folder for the dumps; "
				   "add --dir DIR");
	if (agent->dir && options->outputs.len)
		return error_usage("--dir writes dumps in place of -o; choose their formats with "
				   "-f, and merge them with stacktally report");
	if (agent->dir && options->write.view.weights)
		return error_usage(
			"--weights would make dumps whose counts are read back as samples; "
			"give it to stacktally report");
	TRY(agent_check(agent));
	if (agent->max_cpu > 0 && !options->sampler.event.frequency)
		return error_usage("--max-cpu lowers a frequency, and -c gives none; use -F");
	if (agent_pushes(agent) && agent->interval > MAX_PUSH_AGE / 2)
		return error_usage(
			"what began over an hour ago is not sent; with --push or --otlp, "
			"give an --interval of 30m or less");
	if (!agent_pushes(agent) && (agent->push.labels.len || agent->push.tenant ||
				     agent->push.credentials || agent->push.authorities))
		return error_usage("--label and the --push-* options are for what is pushed; add "
				   "--push URL or --otlp URL");
	if (!agent->push.url && push_label(&agent->push, SERVICE_NAME))
		return error_usage("--label " SERVICE_NAME
				   " is for --push, and --otlp sends each service under its own "
				   "name; leave it out");
	return NULL;
}

static struct error *check_waits(const struct sampler_settings *settings)
{
	const char *option = settings->wall ? "--wall" : "--off-cpu";

	if (settings->wakers && !measures_waits(settings))
		return error_usage("--wakers says who ended a wait; add --off-cpu or --wall");
	if (!measures_waits(settings))
		return settings->min_block ? error_usage("--min-block leaves out short waits; add "
							 "--off-cpu or --wall") :
					     NULL;
	if (settings->off_cpu && settings->wall)
		return error_usage("--wall includes what --off-cpu measures; give one of them");
	if (settings->slice)
		return error_usage("--slice gives each sample one moment, and a wait of %s lasts "
				   "through many; give one of them",
				   option);
	if (settings->cpus.len || settings->idle)
		return error_usage("%s measures threads that are on no CPU; leave out %s", option,
				   settings->idle ? "--idle" : "-C");
	if (!event_is_clock(&settings->event))
		return error_usage("%s measures time, which %s does not count; leave out -e",
				   option, settings->event.name);
	return NULL;
}

static const char *option_of_probe(const struct options *options)
{
	return options->leaks ? "--leaks" : options->alloc ? "--alloc" : options->event;
}

static struct error *choose_event(struct options *options)
{
	const char *name = options->event ? options->event : DEFAULT_EVENT;
	struct sampler_settings *settings = &options->sampler;

	if (options->alloc + options->leaks + (options->event || options->weight) > 1)
		return error_usage("%s chooses what is counted, and so does %s; give one of them",
				   option_of_probe(options),
				   options->event  ? "-e" :
				   options->weight ? "--weight" :
						     "--alloc");
	TRY(probe_spec_parse(&settings->probe, name, options->weight));
	if (options->alloc || options->leaks) {
		name = options->leaks ? "inuse_space" : "alloc_space";
		settings->probe.source = PROBE_UPROBE;
		settings->probe.weight = options->leaks ? WEIGH_HELD : WEIGH_ALLOCATED;
	}
	settings->probe.least_weight = options->count;
	return settings->probe.source ?
		       event_of_probe(&settings->event, name) :
		       event_parse(&settings->event, name, options->frequency, options->count);
}

static struct error *check_probes(const struct options *options, bool targeted)
{
	const struct sampler_settings *settings = &options->sampler;
	const char *option = option_of_probe(options);

	if (options->frequency || options->agent.max_cpu > 0)
		return error_usage("%s is counted at every hit, and has no rate for %s; -c N takes "
				   "fewer stacks",
				   option, options->frequency ? "-F" : "--max-cpu");
	if (measures_waits(settings))
		return error_usage("%s and %s count different things; give one of them", option,
				   settings->wall ? "--wall" : "--off-cpu");
	if (options->kernel && probes_binaries(&settings->probe))
		return error_usage("%s is hit in user code, which -K leaves out; give one of them",
				   option);
	if (probes_allocators(&settings->probe) && !targeted)
		return error_usage("%s would slow every process on the host; choose some with -p, "
				   "--cgroup or a command",
				   option);
	if (options->leaks && (options->live || options->agent.dir))
		return error_usage(
			"--leaks knows only at the end of a run what is still held, so it "
			"has no intervals; use record -d TIME, or --alloc");
	return NULL;
}

static struct error *check_slices(const struct options *options)
{
	uint64_t length = options->agent.dir ? options->agent.interval : options->duration;

	if (options->sampler.slice && length / options->sampler.slice >= MOST_SLICES)
		return error_usage(
			"the profile would have more than the limit of %d slices; give a "
			"longer --slice, or a shorter %s",
			MOST_SLICES, options->agent.dir ? "--interval" : "-d");
	return NULL;
}

static void note(const char *message)
{
	print_note("%s", message);
}

/* With perf, sleep is how one says for how long. */
static void point_to_duration(const struct options *options)
{
	const struct sampler_settings *settings = &options->sampler;
	char *const *command = options->operands;
	uint64_t time;

	if (*command && !strcmp(base_name(*command), "sleep") && command[1] && !command[2] &&
	    parse_duration(command[1], &time) && !options->whole_host && !lists_targets(settings) &&
	    !measures_waits(settings) && !settings->probe.source)
		print_note("this samples only sleep itself; for the whole host, give -d %s in its "
			   "place",
			   command[1]);
}

struct error *arguments_for_sampling(struct options *options)
{
	struct sampler_settings *settings = &options->sampler;
	bool targeted = lists_targets(settings) || (*options->operands && !options->whole_host);

	if (options->frequency && options->count)
		return error_usage("-F and -c both set the rate; give one of them");
	if (settings->idle && targeted)
		return error_usage("--idle counts a CPU's time, which belongs to no target; use it "
				   "for the whole host, or with -C");
	settings->user_frames = !options->kernel;
	settings->kernel_frames = !options->user;
	settings->warn = print_warning;
	settings->note = note;
	settings->verbose = options->verbose ? print_verbose : NULL;
	if (!settings->user_frames && (settings->jvm_attach || settings->runtime_internals))
		return error_usage("%s is for user frames, which -K leaves out; give one of them",
				   settings->jvm_attach ? "--jvm-attach" : "--runtime-internals");
	TRY(choose_event(options));
	if (settings->probe.source)
		TRY(check_probes(options, targeted));
	TRY(check_continuous(options));
	TRY(check_waits(settings));
	TRY(check_slices(options));
	point_to_duration(options);
	return labels_check(options, NULL, 0);
}
