/* stacktally record */
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>

#include "cli/child.h"
#include "cli/labels.h"
#include "cli/outputs.h"
#include "cli/print.h"
#include "cli/remote.h"
#include "cli/session.h"
#include "cli/signals.h"
#include "cli/summary.h"
#include "profile/provenance.h"

#define PROGRESS_INTERVAL (250 * MILLISECOND)
#define LIVE_FORGET_AFTER (300 * SECOND)

struct run {
	struct options *options;
	struct outputs outputs;
	struct outfile stats;
	struct child child;
	struct sampler *sampler;
	struct agent agent; /* has no settings unless there is a --dir */
	struct sampler_stats totals;
	struct profile profile;
	struct summary summary;
	uint64_t next_live; /* when top is to get its next interval */
	int signals;
	bool sampling; /* from here on an error must not cost the samples */
	bool interrupted, dump_now, told_of_namespace;
};

static void run_free(struct run *run)
{
	sampler_close(&run->sampler);
	agent_close(&run->agent);
	child_free(&run->child);
	outputs_close(&run->outputs);
	outfile_close(&run->stats);
	profile_free(&run->profile);
	vec_free(&run->summary.objects);
	close_fd(&run->signals);
}

static struct error *settle_continuous(struct options *options)
{
	struct agent_settings *agent = &options->agent;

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
	agent->write = &options->write;
	agent->filter = &options->filter;
	agent->warn = print_warning;
	return NULL;
}

static struct error *settle_options(struct options *options)
{
	struct sampler_settings *settings = &options->sampler;
	bool targeted = settings->pids.len || settings->tids.len || settings->cgroups.len ||
			settings->containers.len || *options->operands;

	if (options->frequency && options->count)
		return error_usage("-F and -c both set the rate; give one of them");
	if (settings->idle && targeted)
		return error_usage("--idle counts a CPU's time, which belongs to no target; use it "
				   "for the whole host, or with -C");
	TRY(settle_continuous(options));
	settings->user_frames = !options->kernel;
	settings->kernel_frames = !options->user;
	if (options->live) {
		settings->naming.no_inline = !options->top.inlined;
		settings->forget_after = LIVE_FORGET_AFTER;
	}
	settings->warn = print_warning;
	settings->verbose = options->verbose ? print_verbose : NULL;
	return event_parse(&settings->event, options->event ? options->event : DEFAULT_EVENT,
			   options->frequency, options->count);
}

static void take_signals(struct run *run)
{
	struct signalfd_siginfo signal;

	while (read(run->signals, &signal, sizeof(signal)) == sizeof(signal)) {
		run->dump_now |= signal.ssi_signo == SIGUSR1;
		if (signal.ssi_signo == SIGCHLD || signal.ssi_signo == SIGUSR1)
			continue;
		run->interrupted = true;
		signals_note_ending();
		/* A terminal's Ctrl-C has reached the command already. */
		if (!session_signal_is_terminals(&signal) || signal.ssi_signo != SIGINT)
			child_signal(&run->child, (int)signal.ssi_signo);
	}
}

static struct error *prepare(struct run *run)
{
	struct options *options = run->options;
	bool apart = false;

	TRY(settle_options(options));
	if (!options->wire)
		TRY(session_fork(&apart));
	TRY(labels_check(options, NULL, 0));
	if (!options->agent.dir && !options->wire)
		TRY(outputs_open(&run->outputs, options));
	if (options->stats) {
		TRY(outfile_open(&run->stats, options->stats));
		TRY(outputs_check_apart(&run->outputs, &run->stats));
	}
	/* Forked first, so that it inherits our limits and signals as we were given them. */
	if (*options->operands) {
		TRY(child_fork(&run->child, options->operands,
			       run->outputs.standard ||
				       (options->stats && !strcmp(options->stats, "-"))));
		options->sampler.command = run->child.pid;
		options->sampler.command_path = run->child.path;
	}
	if (apart && setsid() < 0)
		return error_os(errno, "start a session");
	TRY(signals_catch((int[]){ SIGCHLD, options->agent.dir ? SIGUSR1 : 0, 0 }, &run->signals));
	if (options->agent.dir)
		TRY(agent_open(&run->agent, &options->agent, &options->sampler));
	return sampler_open(&options->sampler, &run->sampler);
}

static void show_progress(const struct run *run)
{
	const struct sampler_stats *stats = sampler_stats(run->sampler);
	char of[32] = "", line[128];

	if (run->options->duration)
		snprintf(of, sizeof(of), " of %g", (double)run->options->duration / SECOND);
	snprintf(line, sizeof(line),
		 "sampling: %" PRIu64 "%s s, %" PRIu64 " %s; Ctrl-C ends and writes",
		 (uint64_t)(stats->duration_ns / SECOND), of, stats->samples,
		 stats->in_microseconds ? "microseconds" : "samples");
	print_progress(line);
}

static bool should_go_on(struct run *run, uint64_t deadline)
{
	take_signals(run);
	if (run->interrupted || now_ns() >= deadline)
		return false;
	if (run->child.pid)
		return !child_poll(&run->child);
	/* A cgroup comes back when its service is restarted. */
	if (sampler_targets_remain(run->sampler) ||
	    ((run->options->duration || run->agent.settings || run->options->live) &&
	     run->options->sampler.cgroups.len))
		return true;
	print_note("the run ends here, as every target has ended");
	return false;
}

static struct error *work_live(struct run *run, uint64_t deadline)
{
	scoped(profile_free) struct profile profile = { 0 };

	/* What is left at the end is not worth a table of its own. */
	if (now_ns() < run->next_live || run->next_live + run->options->live / 10 > deadline)
		return sampler_run(run->sampler, run->signals,
				   now_ns() < run->next_live ? MIN(deadline, run->next_live) :
							       deadline);
	profile_init(&profile);
	TRY(sampler_cut(run->sampler, 0, &profile));
	if (sampler_stats(run->sampler)->outside_namespace && !run->told_of_namespace)
		print_note("only this PID namespace's processes are shown; run in the host's to "
			   "see the others");
	run->told_of_namespace = sampler_stats(run->sampler)->outside_namespace;
	provenance_note(&profile, run->options->operands);
	while (run->next_live <= now_ns())
		run->next_live += run->options->live;
	return wire_send_profile(run->options->wire, &profile);
}

static struct error *work(struct run *run, uint64_t deadline)
{
	if (run->options->live)
		return work_live(run, deadline);
	if (!run->agent.settings)
		return sampler_run(run->sampler, run->signals, deadline);
	TRY(agent_step(&run->agent, run->dump_now));
	run->dump_now = false;
	return sampler_run(run->sampler, run->signals, MIN(deadline, agent_deadline(&run->agent)));
}

static struct error *sample(struct run *run)
{
	uint64_t deadline = run->options->duration ? now_ns() + run->options->duration : UINT64_MAX;
	uint64_t next_progress = 0;

	if (run->agent.settings)
		agent_start(&run->agent, run->sampler);
	run->next_live = now_ns() + run->options->live;
	if (run->options->wire)
		TRY(wire_send(run->options->wire, WIRE_STARTED, NULL, 0));
	if (run->options->verbose)
		print_note("sampling %s on %u CPUs", run->options->sampler.event.name,
			   sampler_stats(run->sampler)->cpus);
	if (run->child.pid)
		TRY(child_release(&run->child));
	run->sampling = true;
	while (should_go_on(run, deadline)) {
		/* The terminal is the command's, if there is one. */
		if (!run->child.pid && now_ns() >= next_progress) {
			show_progress(run);
			next_progress = now_ns() + PROGRESS_INTERVAL;
		}
		TRY(work(run, deadline));
	}
	return NULL;
}

static struct error *finish_dumps(struct run *run)
{
	struct agent *agent = &run->agent;
	struct error *error = agent_finish(agent, &run->profile);

	run->totals = agent_stats(agent);
	run->summary.stats = &run->totals;
	run->summary.written = agent->kept - agent->store.dropped_samples;
	run->summary.filtered = agent->filtered;
	run->summary.unnamed = agent->unnamed;
	return error;
}

static struct error *check_dumps(const struct agent *agent)
{
	if (!agent->store.failing)
		return NULL;
	if (agent->store.rescued)
		return error_new("%s cannot be written, so %" PRIu64
				 " dumps were saved in %s and %" PRIu64
				 " were dropped; move them back once it can",
				 agent->settings->dir, agent->store.rescued, agent->store.rescue,
				 agent->store.dropped_dumps);
	return error_new("%s cannot be written, so %" PRIu64
			 " dumps were dropped; see the warning above",
			 agent->settings->dir, agent->store.dropped_dumps);
}

static struct error *name_samples(struct run *run)
{
	struct error *error = signals_allow_giving_up(true);

	if (!run->child.pid)
		print_progress("naming the frames");
	error_keep(&error, sampler_finish(run->sampler, &run->profile));
	print_progress(NULL);
	return error;
}

static struct error *settle_profile(struct run *run)
{
	struct summary *summary = &run->summary;
	uint64_t before;

	summary->stats = sampler_stats(run->sampler);
	summary->event = &run->options->sampler.event;
	summary->profile = &run->profile;
	if (run->agent.settings)
		return finish_dumps(run);
	provenance_note(&run->profile, run->options->operands);
	TRY(summary_take(summary));
	before = profile_total(&run->profile).count;
	summary->written = before;
	if (run->options->wire) /* the other side has the filters */
		return NULL;
	TRY(filter_apply(&run->options->filter, &run->options->write.view, &run->profile));
	summary->written = profile_total(&run->profile).count;
	summary->filtered = before - summary->written;
	return NULL;
}

static struct error *write_stats(struct run *run)
{
	if (!run->stats.path)
		return NULL;
	outputs_follow(&run->stats);
	TRY(summary_write_json(&run->summary, run->stats.stream));
	return outfile_commit(&run->stats);
}

static struct error *write_summary(FILE *out, const void *summary)
{
	return summary_write_json(summary, out);
}

static struct error *send_home(struct run *run)
{
	if (!run->options->wire)
		return NULL;
	TRY(wire_send_profile(run->options->wire, &run->profile));
	return wire_send_written(run->options->wire, WIRE_STATS, write_summary, &run->summary);
}

/* A command that outlasts the run is asked to end, as under timeout(1). */
static struct error *stop_child(struct run *run)
{
	return run->child.pid && !run->interrupted && !child_poll(&run->child) ?
		       child_terminate(&run->child, run->sampler) :
		       NULL;
}

/* Gives the error that has ended the run, if any. @usable says whether there is a profile. */
static struct error *make_profile(struct run *run, bool *usable)
{
	struct error *error = sample(run), *later;

	error_keep(&error, sampler_stop(run->sampler));
	error_keep(&error, stop_child(run));
	if (!run->sampling)
		return error;
	error_keep(&error, name_samples(run));
	/* An empty profile is not worth the file that it would replace. */
	if (error && !run->agent.settings && !profile_has_samples(&run->profile))
		return error;
	later = settle_profile(run);
	*usable = !later;
	error_keep(&error, later);
	return error && *usable && !run->agent.store.failing ?
		       error_hint(error, "the run ends here, with the samples so far") :
		       error;
}

static int wait_for_child(struct run *run)
{
	struct pollfd signals = { .fd = run->signals, .events = POLLIN };

	if (!run->child.pid)
		return EXIT_DONE;
	for (int seconds = 0; !child_poll(&run->child); take_signals(run))
		if (!poll(&signals, 1, 1000) && ++seconds == 2)
			print_note("the profile is written; waiting for %s (PID %d) to end",
				   run->child.name, run->child.pid);
	return child_exit_status(&run->child);
}

int record_run(struct options *options)
{
	scoped(run_free) struct run run = { .options = options,
					    .outputs.precious = true,
					    .signals = -1 };
	struct error *error;
	bool usable = false;
	int status, own;

	if (options->remote.host)
		return remote_run(options, "record");
	profile_init(&run.profile);
	error = prepare(&run);
	if (!error)
		error = sampler_start(run.sampler);
	if (!error)
		error = make_profile(&run, &usable);
	status = print_error(error);
	if (!usable)
		return status;
	status |= outputs_write(&run.outputs, &run.profile, &options->write);
	status |= print_error(write_stats(&run));
	status |= print_error(send_home(&run));
	if (!options->live)
		summary_print(&run.summary);
	status |= print_error(check_dumps(&run.agent));
	sampler_close(&run.sampler);
	status |= print_error(signals_allow_giving_up(false));
	own = wait_for_child(&run);
	return status ? status : own;
}
