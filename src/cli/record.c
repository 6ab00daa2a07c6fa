/* stacktally record, and the sampling of top: what all modes of a run have in common. */
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>

#include "cli/arguments.h"
#include "cli/print.h"
#include "cli/relay.h"
#include "cli/remote.h"
#include "cli/run.h"
#include "cli/signals.h"

#define PROGRESS_INTERVAL (250 * MILLISECOND)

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
		if (!relay_signal_is_terminals(&signal) || signal.ssi_signo != SIGINT)
			child_signal(&run->child, (int)signal.ssi_signo);
	}
}

static struct error *prepare(struct run *run)
{
	struct options *options = run->options;
	bool apart = false;

	TRY(arguments_for_sampling(options));
	if (!options->wire)
		TRY(relay_fork(&apart));
	if (run->mode->open)
		TRY(run->mode->open(run));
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
	TRY(signals_catch((int[]){ SIGCHLD, run->mode->signal, 0 }, &run->signals));
	if (run->mode->prepare)
		TRY(run->mode->prepare(run));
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
	    ((run->options->duration || run->mode->has_intervals) &&
	     run->options->sampler.cgroups.len))
		return true;
	print_note("the run ends here, as every target has ended");
	return false;
}

static struct error *sample(struct run *run)
{
	uint64_t deadline = run->options->duration ? now_ns() + run->options->duration : UINT64_MAX;
	uint64_t next_progress = 0;

	if (run->mode->start)
		run->mode->start(run);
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
		TRY(run->mode->work(run, deadline));
	}
	return NULL;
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

static struct error *write_stats(struct run *run)
{
	if (!run->stats.path)
		return NULL;
	outputs_follow(&run->stats);
	TRY(summary_write_json(&run->summary, run->stats.stream));
	return outfile_commit(&run->stats);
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
	if (error && !run->mode->has_backlog && !profile_has_samples(&run->profile))
		return error;
	run->summary = (struct summary){ .stats = sampler_stats(run->sampler),
					 .event = &run->options->sampler.event,
					 .profile = &run->profile };
	later = run->mode->settle(run);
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

static const struct mode *mode_of(const struct options *options)
{
	if (options->live)
		return &live_mode;
	if (options->agent.dir)
		return &continuous_mode;
	return options->wire ? &served_mode : &file_mode;
}

int record_run(struct options *options)
{
	scoped(run_free) struct run run = { .mode = mode_of(options),
					    .options = options,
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
	if (run.mode->deliver)
		status |= run.mode->deliver(&run);
	status |= print_error(write_stats(&run));
	if (run.mode->tell)
		status |= run.mode->tell(&run);
	sampler_close(&run.sampler);
	status |= print_error(signals_allow_giving_up(false));
	own = wait_for_child(&run);
	return status ? status : own;
}
