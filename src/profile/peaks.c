/*
 * Windows of several widths slide over the load. A timer's samples are far more even than chance
 * events, and a server's work far less, so the noise at each width is measured and not assumed.
 */
#include "profile/peaks.h"

#include <math.h>

#include "base/dict.h"

#define NARROWEST 5 /* slices; work that repeats faster than that is a steady load */
#define LEAST_WINDOWS (LEAST_SLICES_FOR_SPIKES / NARROWEST)
#define FALSE_ALARMS 0.001 /* the chance of one, at each width */
#define TRIES_PER_WINDOW 3 /* sliding by its own width, it has about so many chances to be high */
#define OUTLYING 2.8	   /* standard deviations */
#define MOST_REPEATS 64
#define NOTABLE_SHARE 0.25 /* a spike is at least so much above the usual load, */
#define NOTABLE_CORES 0.5  /* or else so much */

/* All in samples. */
struct search {
	double *load; /* of each slice; a spike that has been found is levelled */
	double *sums; /* of the window that begins at each slice */
	double *sorted;
	bool *busy;
	uint32_t count, width, windows;
	double core;	       /* what one adds to a slice, or infinity */
	double mean, variance; /* of the usual windows */
	double least_variance; /* for each slice in one */
};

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

bool peaks_find(struct peaks *peaks)
{
	autofree double *sums = calloc(peaks->count, sizeof(*sums));
	autofree double *sorted = calloc(peaks->count, sizeof(*sorted));
	struct search search = { .load = peaks->load,
				 .sums = sums,
				 .sorted = sorted,
				 .busy = peaks->busy,
				 .count = peaks->count,
				 .core = peaks->core };
	uint32_t wanted = peaks->limit_width;

	if (!sums || !sorted)
		return false;
	memset(peaks->busy, 0, peaks->count * sizeof(*peaks->busy));
	peaks->limit_width = 0;
	for (search.width = NARROWEST; search.width <= peaks->count / LEAST_WINDOWS;
	     search.width += search.width / 2) {
		search_width(&search);
		if (peaks->limit_width >= wanted)
			continue;
		peaks->limit = threshold_for(&search, 1);
		peaks->limit_width = search.width;
	}
	return true;
}
