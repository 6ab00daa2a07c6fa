/* The modes whose profile goes to files here, or over the wire to record --host or to top. */
#include "cli/print.h"
#include "cli/run.h"
#include "profile/provenance.h"

#define LIVE_FORGET_AFTER (300 * SECOND)

static struct error *work(struct run *run, uint64_t deadline)
{
	return sampler_run(run->sampler, run->signals, deadline);
}

static struct error *settle(struct run *run)
{
	provenance_note(&run->profile, run->options->operands);
	run->summary.written = profile_total(&run->profile).count;
	return summary_take(&run->summary);
}

static struct error *open_files(struct run *run)
{
	return outputs_open(&run->outputs, run->options);
}

/* Over the wire, the other side has the filters. */
static struct error *settle_and_filter(struct run *run)
{
	struct summary *summary = &run->summary;

	TRY(settle(run));
	TRY(filter_apply(&run->options->filter, &run->options->write.view, &run->profile));
	summary->filtered = summary->written - profile_total(&run->profile).count;
	summary->written -= summary->filtered;
	return NULL;
}

static int write_files(struct run *run)
{
	return outputs_write(&run->outputs, &run->profile, &run->options->write);
}

static int tell(struct run *run)
{
	summary_print(&run->summary);
	return EXIT_DONE;
}

const struct mode file_mode = { .open = open_files,
				.work = work,
				.settle = settle_and_filter,
				.deliver = write_files,
				.tell = tell };

static struct error *write_summary(FILE *out, const void *summary)
{
	return summary_write_json(summary, out);
}

static int send_home(struct run *run)
{
	struct error *error = wire_send_profile(run->options->wire, &run->profile);

	return print_error(error ? error :
				   wire_send_written(run->options->wire, WIRE_STATS, write_summary,
						     &run->summary));
}

const struct mode served_mode = {
	.work = work, .settle = settle, .deliver = send_home, .tell = tell
};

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

static struct error *work_live(struct run *run, uint64_t deadline)
{
	scoped(profile_free) struct profile profile = { 0 };

	/* What is left at the end is not worth a table of its own. */
	if (now_ns() < run->next_table || run->next_table + run->options->live / 10 > deadline)
		return sampler_run(run->sampler, run->signals,
				   now_ns() < run->next_table ? MIN(deadline, run->next_table) :
								deadline);
	profile_init(&profile);
	TRY(sampler_cut(run->sampler, 0, &profile));
	if (sampler_stats(run->sampler)->outside_namespace && !run->told_of_namespace)
		print_note("only this PID namespace's processes are shown; run in the host's to "
			   "see the others");
	run->told_of_namespace = sampler_stats(run->sampler)->outside_namespace;
	provenance_note(&profile, run->options->operands);
	while (run->next_table <= now_ns())
		run->next_table += run->options->live;
	return wire_send_profile(run->options->wire, &profile);
}

const struct mode live_mode = { .has_intervals = true,
				.prepare = prepare_live,
				.start = start_live,
				.work = work_live,
				.settle = settle,
				.deliver = send_home };
