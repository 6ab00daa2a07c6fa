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
	session_close(&run->session);
	agent_close(&run->agent);
	child_free(&run->child);
	outputs_close(&run->outputs);
	outfile_close(&run->stats);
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

	run->session = (struct session){ .settings = &options->sampler,
					 .sink = run->mode->sink,
					 .context = run };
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
	}
	if (*options->operands && !options->whole_host) {
		options->sampler.command = run->child.pid;
		options->sampler.command_path = run->child.path;
	}
	if (apart && setsid() < 0)
		return error_os(errno, "start a session");
	TRY(signals_catch((int[]){ SIGCHLD, run->mode->signal, 0 }, &run->signals));
	if (run->mode->prepare)
		TRY(run->mode->prepare(run));
	return session_open(&run->session);
}

static void show_progress(struct run *run)
{
	const struct sampler_stats *stats = sampler_stats(run->session.sampler);
	char of[32] = "", line[128];

	if (run->options->duration)
		snprintf(of, sizeof(of), " of %g", (double)run->options->duration / SECOND);
	snprintf(line, sizeof(line),
		 "sampling: %" PRIu64 "%s s, %" PRIu64 " %s; Ctrl-C ends and writes",
		 (uint64_t)(stats->duration_ns / SECOND), of, stats->samples,
		 stats->in_microseconds ? "microseconds" : "samples");
	print_progress(line);
	run->next_progress = now_ns() + PROGRESS_INTERVAL;
}

static bool goes_on(void *context)
{
	struct run *run = context;
	const struct options *options = run->options;

	take_signals(run);
	if (run->interrupted || now_ns() >= run->session.deadline)
		return false;
	/* The terminal is the command's, if there is one. */
	if (run->child.pid)
		return !child_poll(&run->child);
	/* A cgroup comes back when its service is restarted. */
	if (!sampler_targets_remain(run->session.sampler) &&
	    !((options->duration || run->mode->sink.poll) && options->sampler.cgroups.len)) {
		print_note("the run ends here, as every target has ended");
		return false;
	}
	if (now_ns() >= run->next_progress)
		show_progress(run);
	return true;
}

static struct error *start(struct run *run)
{
	const struct options *options = run->options;

	TRY(session_start(&run->session, options->duration));
	run->summary = (struct summary){ .stats = sampler_stats(run->session.sampler),
					 .event = &options->sampler.event,
					 .probe = &options->sampler.probe,
					 .profile = &run->session.profile };
	if (run->mode->start)
		run->mode->start(run);
	if (options->wire)
		TRY(wire_send(options->wire, WIRE_STARTED, NULL, 0));
	if (options->verbose)
		print_note("sampling %s on %u CPUs", options->sampler.event.name,
			   run->summary.stats->cpus);
	return run->child.pid ? child_release(&run->child) : NULL;
}

/* From here on an error must not cost the samples. Gives the one that has ended the run, if any. */
static struct error *sample(struct run *run)
{
	struct error **first = &run->session.error, *error;

	session_run(&run->session, run->signals, goes_on);
	/* A command that outlasts the run is asked to end, as under timeout(1). */
	if (run->child.pid && !run->interrupted && !child_poll(&run->child))
		error_keep(first, child_terminate(&run->child, run->session.sampler));
	error_keep(first, signals_allow_giving_up(true));
	if (!run->child.pid)
		print_progress("naming the frames");
	error = session_finish(&run->session);
	print_progress(NULL);
	return error && run->has_result && !run->agent.store.failing ?
		       error_hint(error, "the run ends here, with the samples so far") :
		       error;
}

static struct error *write_stats(struct run *run)
{
	if (!run->stats.path)
		return NULL;
	outputs_follow(&run->stats);
	TRY(summary_write_json(&run->summary, run->stats.stream));
	return outfile_commit(&run->stats);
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
	int status, own;

	if (options->remote.host)
		return remote_run(options, "record");
	error = prepare(&run);
	if (!error)
		error = start(&run);
	if (!error)
		error = sample(&run);
	status = print_error(error);
	if (!run.has_result)
		return status;
	if (run.mode->deliver)
		status |= run.mode->deliver(&run);
	status |= print_error(write_stats(&run));
	if (run.mode->tell)
		status |= run.mode->tell(&run);
	session_close(&run.session);
	status |= print_error(signals_allow_giving_up(false));
	own = wait_for_child(&run);
	return status ? status : own;
}
