/*
 * Windows of several widths slide over the load. A timer's samples are far more even than chance
 * events, and a server's work far less, so the noise at each width is measured and not assumed.
 */
#include "profile/spikes.h"

#include <math.h>

#include "profile/merge.h"
#include "profile/slices.h"

#define NARROWEST 5 /* slices; work that repeats faster than that is a steady load */
#define LEAST_WINDOWS (LEAST_SLICES_FOR_SPIKES / NARROWEST)
#define FALSE_ALARMS 0.001 /* the chance of one, at each width */
#define TRIES_PER_WINDOW 3 /* sliding by its own width, it has about so many chances to be high */
#define OUTLYING 2.8	   /* standard deviations */
#define MOST_REPEATS 64
#define NOTABLE_SHARE 0.25 /* a spike is at least so much above the usual load, */
#define NOTABLE_CORES 0.5  /* or else so much */
#define TYPICAL_SPIKE (200 * MILLISECOND)

/* All in samples. */
struct search {
	double *load; /* of each slice; a spike that has been found is levelled */
	double *sums; /* of the window that begins at each slice */
	double *sorted;
	bool *busy;
	uint32_t count, width, windows;
	double grain;	       /* the weight of a sample */
	double core;	       /* what one adds to a slice, or infinity */
	double mean, variance; /* of the usual windows */
	double least_variance; /* for each slice in one */
};

static void search_free(struct search *search)
{
	free(search->load);
	free(search->sums);
	free(search->sorted);
	free(search->busy);
}

static int compare_sums(const void *left, const void *right)
{
	return COMPARE(*(const double *)left, *(const double *)right);
}

/*
 * What a usual window exceeds as seldom as a normal variable does @sigmas. Counts lean to the
 * right, and for binomial, Poisson and burstier ones alike that follows from variance over mean.
 */
static double ceiling(const struct search *search, double sigmas)
{
	double deviation = sqrt(MAX(search->variance, 1));
	double lean = search->mean > 0 ? 2 * search->variance / search->mean - 1 : 0;

	return search->mean + sigmas * deviation +
	       MIN(MAX(lean, 0), deviation) * (sigmas * sigmas - 1) / 6 + 0.5;
}

/* Leaves out the windows that stand out, and with a high one all that overlap it. */
static void refine_noise(struct search *search)
{
	double reach = ceiling(search, OUTLYING) - search->mean, sum = 0, squares = 0, taken = 0;
	uint32_t clear_from = 0;

	for (uint32_t ahead = 0; ahead < search->count; ahead++) {
		uint32_t at = ahead + 1 - search->width;
		double away;

		if (ahead < search->windows && search->sums[ahead] > search->mean + reach)
			clear_from = ahead + search->width;
		if (at >= search->windows || at < clear_from)
			continue;
		away = search->sums[at] - search->mean;
		if (away < -reach)
			continue;
		sum += away;
		squares += away * away;
		taken++;
	}
	if (taken < search->width)
		return;
	search->mean += sum / taken;
	search->variance = MAX(squares / taken - pow(sum / taken, 2), 0);
}

/* The quartiles are a start that spikes hardly move. */
static void measure_noise(struct search *search)
{
	const double *sorted = search->sorted;
	uint32_t last = search->windows - 1;

	memcpy(search->sorted, search->sums, search->windows * sizeof(*sorted));
	qsort(search->sorted, search->windows, sizeof(*sorted), compare_sums);
	search->mean = sorted[last / 2];
	search->variance = pow((sorted[last - last / 4] - sorted[last / 4]) / 1.349, 2);
	for (int round = 0; round < 3; round++)
		refine_noise(search);
	/* A few wide windows can be alike by chance. */
	if (search->width == NARROWEST)
		search->least_variance = search->variance / NARROWEST;
	search->variance = MAX(search->variance, search->least_variance * search->width);
}

/* Chance gives several spikes far more seldom than one, so each of them needs less evidence. */
static double threshold_for(const struct search *search, uint32_t repeats)
{
	double allowed = FALSE_ALARMS * repeats * MIN(repeats * repeats, 64);
	double sigmas, apart = (double)search->count / search->width;
	int hundredths = 300;

	while (erfc(hundredths / 100.0 / M_SQRT2) / 2 * TRIES_PER_WINDOW * apart > allowed)
		hundredths++;
	sigmas = hundredths / 100.0;
	/* Few windows tell the noise only roughly, as in Student's t. */
	sigmas += (pow(sigmas, 3) + sigmas) / (4 * apart);
	return MAX(ceiling(search, sigmas),
		   search->mean + MIN(NOTABLE_SHARE * search->mean,
				      NOTABLE_CORES * search->core * search->width));
}

/* The highest of the next windows that exceed @threshold and overlap, or DICT_NONE. */
static uint32_t next_peak(const struct search *search, double threshold, uint32_t *at)
{
	uint32_t peak = DICT_NONE, last = 0;

	for (; *at < search->windows && (peak == DICT_NONE || *at < last + search->width); ++*at) {
		if (search->sums[*at] <= threshold)
			continue;
		last = *at;
		if (peak == DICT_NONE || search->sums[last] > search->sums[peak])
			peak = last;
	}
	return peak;
}

static double choose_threshold(const struct search *search)
{
	for (uint32_t repeats = MOST_REPEATS;; repeats /= 2) {
		double threshold = threshold_for(search, repeats);
		uint32_t found = 0, at = 0;

		while (next_peak(search, threshold, &at) != DICT_NONE)
			found++;
		if (found >= repeats || repeats == 1)
			return threshold;
	}
}

/* The slice up to which, going by @step, the load has been furthest above @level. */
static uint32_t edge_from(const struct search *search, uint32_t from, int step, double level,
			  double slack)
{
	double gain = 0, best = 0;
	uint32_t edge = from;

	for (uint32_t at = from + step; at < search->count && gain > best - slack; at += step) {
		gain += search->load[at] - level;
		if (gain > best) {
			best = gain;
			edge = at;
		}
	}
	return edge;
}

/* A spike reaches as far as the load is nearer to its height than to the usual. */
static void mark_spike(struct search *search, uint32_t window)
{
	double usual = search->mean / search->width;
	double level = (search->sums[window] / search->width + usual) / 2;
	double slack = (search->sums[window] - search->mean) / 2;
	uint32_t top = window, first, last;

	for (uint32_t at = window; at < window + search->width; at++)
		if (search->load[at] > search->load[top])
			top = at;
	if (search->load[top] <= level) /* it was part of the one before */
		return;
	first = edge_from(search, top, -1, level, slack);
	last = edge_from(search, top, 1, level, slack);
	for (uint32_t at = first; at <= last; at++) {
		search->busy[at] = true;
		search->load[at] = usual;
	}
}

static void search_width(struct search *search)
{
	double sum = 0, threshold;

	search->windows = search->count - search->width + 1;
	for (uint32_t at = 0; at < search->count; at++) {
		sum += search->load[at];
		if (at + 1 < search->width)
			continue;
		search->sums[at + 1 - search->width] = sum;
		sum -= search->load[at + 1 - search->width];
	}
	measure_noise(search);
	threshold = choose_threshold(search);
	for (uint32_t at = 0, peak; (peak = next_peak(search, threshold, &at)) != DICT_NONE;)
		mark_spike(search, peak);
}

/* DICT_NONE for a sample that has been dropped, or is of an idle CPU. */
static uint32_t slice_of(const struct profile *profile, uint32_t sample)
{
	uint32_t labels = profile_sample(profile, sample)->labels;
	const char *process = profile_label(profile, labels, "process");

	if (!profile_amount(profile, sample)->count || (process && !strcmp(process, "swapper")))
		return DICT_NONE;
	return slices_find(profile, labels);
}

/* Where weights differ, a sample is worth their mean as weighted by weight. */
static void measure_load(struct search *search, const struct profile *profile, uint64_t *weights)
{
	enum basis basis = basis_of(profile);
	double variance = 0, total = 0, grain;

	for (uint32_t id = 0; id < dict_count(&profile->samples); id++) {
		const struct amount *amount = profile_amount(profile, id);
		uint32_t slice = slice_of(profile, id);

		if (slice == DICT_NONE)
			continue;
		weights[slice] += amount->weight;
		total += (double)amount->weight;
		variance += chance_of(profile, basis, *amount).variance;
	}
	grain = total > 0 && isfinite(variance) ? MAX(variance / total, 1) : 1;
	for (uint32_t at = 0; at < search->count; at++)
		search->load[at] = (double)weights[at] / grain;
	search->grain = grain;
	search->core = profile_is_cpu_time(profile) ? (double)profile->slice_ns / grain : INFINITY;
}

static struct error *split(struct spikes *spikes, const struct profile *profile,
			   const struct search *search)
{
	uint64_t ns = profile->slice_ns;
	uint64_t duration = profile->duration_ns ? profile->duration_ns : search->count * ns;

	for (int i = BEFORE; i <= AFTER; i++) {
		struct profile *side = &spikes->sides[i];

		profile_init_like(side, profile);
		TRY(profile_copy_samples(side, profile, &(struct copy_options){ 0 }));
		for (uint32_t id = 0; id < dict_count(&side->samples); id++) {
			uint32_t slice = slice_of(side, id);

			if (slice == DICT_NONE || search->busy[slice] != (i == AFTER))
				*profile_amount(side, id) = (struct amount){ 0 };
		}
		TRY(slices_drop(side));
		side->duration_ns = 0;
	}
	for (uint32_t at = 0; at < search->count; at++)
		spikes->sides[search->busy[at]].duration_ns +=
			at + 1 < search->count ? ns : duration - at * ns;
	return NULL;
}

struct error *spikes_find(struct spikes *spikes, const struct profile *profile)
{
	uint32_t count = slices_count(profile);
	autofree uint64_t *weights = calloc(count, sizeof(*weights));
	scoped(search_free) struct search search = { .load = calloc(count, sizeof(double)),
						     .sums = calloc(count, sizeof(double)),
						     .sorted = calloc(count, sizeof(double)),
						     .busy = calloc(count, sizeof(bool)),
						     .count = count };

	*spikes = (struct spikes){ 0 };
	if (!weights || !search.load || !search.sums || !search.sorted || !search.busy)
		return error_nomem();
	measure_load(&search, profile, weights);
	for (search.width = NARROWEST; search.width <= count / LEAST_WINDOWS;
	     search.width += search.width / 2) {
		search_width(&search);
		if (spikes->limit_ns >= TYPICAL_SPIKE)
			continue;
		spikes->limit = (uint64_t)MIN(threshold_for(&search, 1) * search.grain, 1e18);
		spikes->limit_ns = search.width * profile->slice_ns;
	}
	for (uint32_t at = 0; at < count; at++) {
		if (!search.busy[at])
			continue;
		if ((!at || !search.busy[at - 1]) &&
		    !vec_push(&spikes->all, (struct spike){ .first = at }))
			return error_nomem();
		vec_last(&spikes->all)->end = at + 1;
		vec_last(&spikes->all)->weight += weights[at];
	}
	return split(spikes, profile, &search);
}

void spikes_free(struct spikes *spikes)
{
	vec_free(&spikes->all);
	profile_free(&spikes->sides[BEFORE]);
	profile_free(&spikes->sides[AFTER]);
}
