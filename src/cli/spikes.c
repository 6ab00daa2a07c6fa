#include "cli/spikes.h"

#include <inttypes.h>

#include "base/sort.h"
#include "cli/print.h"
#include "profile/slices.h"
#include "profile/spikes.h"

#define LISTED 5

static void put_rate(struct buffer *text, const struct profile *profile, uint64_t weight,
		     uint64_t ns)
{
	uint64_t rate = (uint64_t)MIN((double)weight * SECOND / (double)MAX(ns, 1), 1e18);
	char spelt[SPELT_SIZE];

	if (profile_is_cpu_time(profile))
		buffer_printf(text, "%.2f cores", (double)rate / SECOND);
	else if (unit_of(profile))
		buffer_printf(text, "%s a second", unit_spell(unit_of(profile), rate, spelt));
	else
		buffer_printf(text, "%" PRIu64 " events a second", rate);
}

static void put_side(struct buffer *text, const struct profile *side)
{
	put_rate(text, side, profile_total(side).weight, side->duration_ns);
}

/* Only if most of the steps from one to the next agree within a tenth. */
static void put_period(struct buffer *text, const struct spikes *spikes, uint64_t slice)
{
	autovec u64_vec steps = { 0 };
	uint64_t usual;
	size_t near = 0;

	for (size_t i = 1; i < spikes->all.len; i++)
		text->failed |= !vec_push(&steps, (uint64_t)spikes->all.at[i].first -
							  spikes->all.at[i - 1].first);
	if (steps.len < 2)
		return;
	vec_sort_by_key(&steps);
	usual = steps.at[steps.len / 2];
	vec_each(step, &steps)
		near += MAX(*step, usual) - MIN(*step, usual) <= usual / 10;
	if (3 * near >= 2 * steps.len)
		buffer_printf(text, ", about every %.1f s", (double)(usual * slice) / SECOND);
}

/* The heaviest, in the order of time, each as the options that select it. */
static void put_list(struct buffer *text, const struct spikes *spikes,
		     const struct profile *profile, uint64_t left_out, uint64_t most)
{
	autovec ranking chosen = { 0 };
	char since[MOMENT_SIZE], until[MOMENT_SIZE];
	uint64_t ns = profile->slice_ns, start = roundup(left_out, ns);

	for (uint32_t i = 0; i < spikes->all.len; i++)
		text->failed |= !vec_push(&chosen, (struct ranked){ ~spikes->all.at[i].weight, i });
	vec_sort_by_key(&chosen);
	chosen.len = MIN(chosen.len, most);
	vec_each(each, &chosen)
		each->key = each->id;
	vec_sort_by_key(&chosen);
	vec_each(each, &chosen) {
		const struct spike *spike = &spikes->all.at[each->id];

		buffer_printf(text, "  --since %-9s --until %-9s ",
			      offset_print(start + spike->first * ns, since),
			      offset_print(start + spike->end * ns, until));
		put_rate(text, profile, spike->weight, (spike->end - spike->first) * ns);
		buffer_byte(text, '\n');
	}
	if (spikes->all.len > chosen.len)
		buffer_printf(text, "  %zu more; --top shows them\n", spikes->all.len - chosen.len);
}

static void put_headline(struct buffer *text, const struct spikes *spikes, uint64_t slice)
{
	const struct profile *rest = &spikes->sides[BEFORE], *busy = &spikes->sides[AFTER];
	size_t count = spikes->all.len;

	if (!count) {
		buffer_printf(text, "no spikes in %.1f s: nothing stands out from the usual ",
			      (double)rest->duration_ns / SECOND);
		put_side(text, rest);
		return;
	}
	buffer_printf(text, "%zu spike%s of %s%.2f s", count, count == 1 ? "" : "s",
		      count == 1 ? "" : "about ",
		      (double)busy->duration_ns / SECOND / (double)count);
	put_period(text, spikes, slice);
	buffer_text(text, ": ");
	put_side(text, busy);
	buffer_text(text, " against ");
	put_side(text, rest);
	if (spikes->function.len)
		buffer_printf(text, ", when %.*s runs", (int)spikes->function.len,
			      spikes->function.at);
}

/* Finding none does not show that there are none. */
static void put_limits(struct buffer *text, const struct spikes *spikes,
		       const struct profile *profile)
{
	if (!profile_total(&spikes->sides[BEFORE]).weight)
		return;
	buffer_printf(text, "  A single spike of %.2f s would have had to exceed ",
		      (double)spikes->limit_ns / SECOND);
	put_rate(text, profile, spikes->limit, spikes->limit_ns);
	buffer_text(text,
		    ".\n  More samples, or a longer run with more spikes, can show lower ones.\n"
		    "  For a single function, add --focus FUNCTION.\n");
}

/* The sides last differently long, so totals serve only where the rest has nothing to share. */
static enum measure measure_for(const struct spikes *spikes)
{
	const struct profile *rest = &spikes->sides[BEFORE];

	if (profile_is_cpu_time(rest))
		return MEASURE_CORES;
	return profile_total(rest).weight ? MEASURE_SHARE : MEASURE_TIME;
}

static bool is_text(const struct output *output)
{
	return output->format->write_diff == diff_write_text;
}

/* Text begins with what was found. For the other formats it goes to the terminal. */
static struct error *announce(struct outputs *outputs, const struct spikes *spikes,
			      const struct profile *profile, uint64_t rows)
{
	autovec struct buffer headline = { 0 }, list = { 0 };
	bool told = false;

	put_headline(&headline, spikes, profile->slice_ns);
	if (spikes->all.len)
		put_list(&list, spikes, profile, outputs->since, rows ? rows : LISTED);
	else
		put_limits(&list, spikes, profile);
	if (headline.failed || list.failed)
		return error_nomem();
	vec_each(output, &outputs->all) {
		if (!is_text(output))
			continue;
		fprintf(output->file.stream, "%s\n%s%s", buffer_string(&headline),
			buffer_string(&list), spikes->all.len ? "\n" : "");
		told |= !strcmp(output->file.path, "-");
	}
	if (!told)
		print_note("%s", buffer_string(&headline));
	return NULL;
}

static struct error *end_without_diff(struct outputs *outputs)
{
	vec_each(output, &outputs->all) {
		if (is_text(output))
			TRY(outfile_commit(&output->file));
		else
			warn_with(print_warning, "there is nothing to compare, so no %s is written",
				  output->format->name);
	}
	return NULL;
}

static struct error *compare(struct outputs *outputs, const struct profile *profile,
			     const struct write_options *options, struct diff *diff, bool *found)
{
	scoped(spikes_free) struct spikes spikes = { 0 };

	if (slices_count(profile) < LEAST_SLICES_FOR_SPIKES)
		return error_new("the profile has %" PRIu32 " slices, and it takes %d to tell what "
				 "is usual; record for longer, or with a shorter --slice",
				 slices_count(profile), LEAST_SLICES_FOR_SPIKES);
	TRY(spikes_find(&spikes, profile));
	*found = spikes.all.len;
	if (*found)
		TRY(diff_build(diff, spikes.sides,
			       (const char *const[]){ "the rest", "the spikes" },
			       &(struct diff_options){ measure_for(&spikes), false, &options->view,
						       &(struct filter){ .top = 0 } }));
	TRY(announce(outputs, &spikes, profile, options->rows));
	return *found ? NULL : end_without_diff(outputs);
}

int spikes_write(struct outputs *outputs, const struct profile *profile,
		 const struct write_options *options)
{
	scoped(diff_free) struct diff diff = { 0 };
	bool found = false;
	struct error *error = compare(outputs, profile, options, &diff, &found);

	return error || !found ? print_error(error) : outputs_write_diff(outputs, &diff, options);
}
