/* Two profiles compared, function by function, with the error that sampling leaves. */
#pragma once

#include "profile/chance.h"
#include "profile/filter.h"
#include "profile/units.h"

enum side {
	BEFORE,
	AFTER,
};

enum measure {
	MEASURE_UNSAID,
	MEASURE_CORES,
	MEASURE_SHARE,
	MEASURE_TIME, /* seconds in all, or the bytes or hits of probes */
	MEASURE_COUNT,
};

extern const char *const measure_names[MEASURE_COUNT];

/* In cores, in seconds, or as a share of 1. */
struct change {
	double of[2];
	double variances[2]; /* of the weights that those were */
	double error;	     /* the standard deviation of the difference */
};

struct diff_row {
	const struct view_frame *frame;
	struct change self, total;
};

/* The largest change of self first. */
typedef VEC(struct diff_row) diff_rows;

/* The stacks that begin with one frame, and the functions in them. */
struct diff_group {
	struct diff_row all;
	diff_rows rows;
};

struct diff_side {
	const char *name;
	const struct unit *unit; /* or NULL */
	enum basis basis;
	uint64_t samples, weight, duration_ns;
	double variance; /* of @weight */
	double total;	 /* in cores or seconds, or 1 */
	double scale;	 /* from a weight to that */
	double sample;	 /* what one sample is worth of it */
	uint64_t period;
};

struct diff {
	struct profile both; /* it has a type and a unit only if both sides are waits */
	struct view view;
	struct diff_side sides[2];
	enum measure measure; /* never unsaid */
	bool in_cores;	      /* that is MEASURE_CORES */
	const char *unit_of_totals;
	double before_factor;	/* makes BEFORE's counts comparable with AFTER's */
	uint64_t (*weights)[2]; /* for each path of @view */
	double (*variances)[2]; /* of those */
	struct diff_row all;
	diff_rows rows;
	const char *by;		       /* the key of @groups, or NULL */
	VEC(struct diff_group) groups; /* the largest change first */
	double sigmas;		       /* a change of more errors than this is no chance */
};

struct diff_options {
	enum measure measure;
	bool by_group; /* that of the first key in @view */
	const struct view_options *view;
	const struct filter *filter;
};

/* Call diff_free() in any case. */
struct error *diff_build(struct diff *diff, const struct profile profiles[2],
			 const char *const names[2], const struct diff_options *options);
void diff_free(struct diff *diff);

enum verdict_kind {
	VERDICT_PASSED,
	VERDICT_UNSURE, /* growth above the limit is neither shown nor ruled out */
	VERDICT_REGRESSED,
};

/* @growth and @margin are shares of BEFORE's total. @row is NULL if there is nothing to judge. */
struct verdict {
	enum verdict_kind kind;
	const struct diff_row *row;
	double growth, margin;
	const struct diff_group *group; /* that @row is of, or NULL */
};

/* Whether any function's self or total grew by more than @limit of BEFORE's total. */
struct verdict diff_judge(const struct diff *diff, double limit);

/* "cores", "s", "MiB", "hits", or NULL for shares. */
static inline const char *diff_unit(const struct diff *diff)
{
	return diff->in_cores		     ? "cores" :
	       diff->measure == MEASURE_TIME ? diff->unit_of_totals :
					       NULL;
}

static inline double change_of(const struct change *change)
{
	return change->of[AFTER] - change->of[BEFORE];
}

static inline bool diff_is_real(const struct diff *diff, const struct change *change)
{
	return __builtin_fabs(change_of(change)) > diff->sigmas * change->error;
}
