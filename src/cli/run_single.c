/* The modes whose profile goes to files here, or over the wire to record --host or to top. */
#include "cli/print.h"
#include "cli/run.h"
#include "profile/provenance.h"

#define LIVE_FORGET_AFTER (300 * SECOND)

/* Only then are its samples the cost of the command's work. */
static bool is_whole_run(const struct run *run)
{
	return run->child.ended && !run->child.terminated && !run->interrupted &&
	       !run->session.error && !run->options->live && !options_name_targets(run->options);
}

static struct error *take_last(void *context, struct profile *profile, bool last)
{
	struct run *run = context;

	/* An empty profile is not worth the file that it would replace. */
	if (!last || (run->session.error && !profile_has_samples(profile)))
		return NULL;
	provenance_note(profile, run->options->operands);
	if (is_whole_run(run))
		profile_add_comment(profile, WHOLE_RUN_COMMENT);
	run->summary.written = profile_total(profile).count;
	TRY(summary_take(&run->summary));
	/* Over the wire, the other side has the filters. */
	if (!run->options->wire)
		TRY(filter_apply(&run->options->filter, &run->options->write.view, profile));
	run->summary.filtered = run->summary.written - profile_total(profile).count;
	run->summary.written -= run->summary.filtered;
	run->has_result = true;
	return NULL;
}

static struct error *open_files(struct run *run)
{
	return outputs_open(&run->outputs, run->options);
}

static int write_files(struct run *run)
{
	return outputs_write(&run->outputs, &run->session.profile, &run->options->write);
}

static int tell(struct run *run)
{
	summary_print(&run->summary);
	return EXIT_DONE;
}

const struct mode file_mode = {
	.open = open_files, .sink.receive = take_last, .deliver = write_files, .tell = tell
};

static struct error *write_summary(FILE *out, const void *summary)
{
	return summary_write_json(summary, out);
}

static int send_home(struct run *run)
{
	struct error *error = wire_send_profile(run->options->wire, &run->session.profile);

	return print_error(error ? error :
				   wire_send_written(run->options->wire, WIRE_STATS, write_summary,
						     &run->summary));
}

const struct mode served_mode = { .sink.receive = take_last, .deliver = send_home, .tell = tell };

static struct error *prepare_live(struct run *run)
{
	run->options->sampler.naming.no_inline = !run->options->top.inlined;
	run->options->sampler.forget_after = LIVE_FORGET_AFTER;
	return NULL;
}

static void start_live(struct run *run)
{
	run->next_table = now_ns() + run->options->live;
}

/* A table is worth having only while it is new, so none waits behind another. */
static struct error *poll_live(void *context, uint64_t *wake)
{
	struct run *run = context;

	/* What is left at the end is not worth a table of its own. */
	if (session_backlog(&run->session) ||
	    run->next_table + run->options->live / 10 > run->session.deadline)
		return NULL;
	*wake = MIN(*wake, run->next_table);
	return now_ns() < run->next_table ? NULL : session_cut(&run->session, 0);
}

static struct error *take_live(void *context, struct profile *profile, bool last)
{
	struct run *run = context;

	if (last)
		return take_last(run, profile, last);
	if (run->summary.stats->outside_namespace && !run->told_of_namespace)
		print_note("only this PID namespace's processes are shown; run in the host's to "
			   "see the others");
	run->told_of_namespace = run->summary.stats->outside_namespace;
	provenance_note(profile, run->options->operands);
	while (run->next_table <= now_ns())
		run->next_table += run->options->live;
	return wire_send_profile(run->options->wire, profile);
}

const struct mode live_mode = { .prepare = prepare_live,
				.start = start_live,
				.sink = { poll_live, take_live },
				.deliver = send_home };
