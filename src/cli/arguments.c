#include "cli/arguments.h"

#include "cli/config.h"
#include "cli/labels.h"
#include "cli/print.h"

struct error *arguments_read(struct options *options, const struct command *command, char **args)
{
	TRY(options_parse(options, command, args));
	if (options->config)
		TRY(config_read(options, command));
	if (options->agent.formats.len > 1 && !options->agent.dir)
		return error_usage(
			"-f takes several formats only with --dir; give each its own -o FILE");
#ifdef STATIC_BUILD
	if (options->agent.push.url || options->sampler.naming.debuginfod)
		return error_usage("--push and --debuginfod load libraries, which this static "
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
	     agent->max_cpu > 0 || agent->exec || agent->metrics_file || agent->push.url ||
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
	if (agent->push.url && agent->interval > MAX_PUSH_AGE / 2)
		return error_usage("Pyroscope refuses what began over an hour ago; with --push, "
				   "give an --interval of 30m or less");
	if (!agent->push.url && (agent->push.labels.len || agent->push.tenant ||
				 agent->push.credentials || agent->push.authorities))
		return error_usage(
			"--label and the --push-* options are for what is pushed; add --push URL");
	return NULL;
}

static struct error *check_waits(const struct sampler_settings *settings)
{
	const char *option = settings->wall ? "--wall" : "--off-cpu";

	if (!measures_waits(settings))
		return settings->min_block ? error_usage("--min-block leaves out short waits; add "
							 "--off-cpu or --wall") :
					     NULL;
	if (settings->off_cpu && settings->wall)
		return error_usage("--wall includes what --off-cpu measures; give one of them");
	if (settings->cpus.len || settings->idle)
		return error_usage("%s measures threads that are on no CPU; leave out %s", option,
				   settings->idle ? "--idle" : "-C");
	if (!event_is_clock(&settings->event))
		return error_usage("%s measures time, which %s does not count; leave out -e",
				   option, settings->event.name);
	return NULL;
}

struct error *arguments_for_sampling(struct options *options)
{
	struct sampler_settings *settings = &options->sampler;
	bool targeted = settings->pids.len || settings->tids.len || settings->cgroups.len ||
			settings->containers.len || *options->operands;

	if (options->frequency && options->count)
		return error_usage("-F and -c both set the rate; give one of them");
	if (settings->idle && targeted)
		return error_usage("--idle counts a CPU's time, which belongs to no target; use it "
				   "for the whole host, or with -C");
	settings->user_frames = !options->kernel;
	settings->kernel_frames = !options->user;
	settings->warn = print_warning;
	settings->verbose = options->verbose ? print_verbose : NULL;
	if (!settings->user_frames && (settings->jvm_attach || settings->runtime_internals))
		return error_usage("%s is for user frames, which -K leaves out; give one of them",
				   settings->jvm_attach ? "--jvm-attach" : "--runtime-internals");
	TRY(event_parse(&settings->event, options->event ? options->event : DEFAULT_EVENT,
			options->frequency, options->count));
	TRY(check_continuous(options));
	TRY(check_waits(settings));
	return labels_check(options, NULL, 0);
}
