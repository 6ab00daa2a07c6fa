/* Several profiles made one. */
#pragma once

#include "profile/profile.h"

/* The value that a label is to have, or NULL to leave it out. */
typedef const char *rename_fn(const void *context, const char *key, const char *value);

struct copy_options {
	const uint32_t *locations; /* for each of the source's, one to take or DICT_NONE; or NULL */
	const char *key, *value;   /* a label to add to every sample, or NULL */
	const string_vec *keys;	   /* the only labels to keep, or NULL for all */
	uint32_t first, end;	   /* the ids of the samples to take; an @end of 0 takes all */
	rename_fn *rename;	   /* or NULL */
	const void *context;	   /* for that */
};

/* Initialises @to as a profile of the same unit and time as @from, with no samples. */
void profile_init_like(struct profile *to, const struct profile *from);
/* Adds the samples of @from that no filter has dropped, and its comments. Nothing else. */
struct error *profile_copy_samples(struct profile *to, const struct profile *from,
				   const struct copy_options *options);
/* Makes @profile anew, with @locations as struct copy_options has them. */
struct error *profile_replace_locations(struct profile *profile, const uint32_t *locations);

enum trim {
	TRIM_INLINED = 1,
	TRIM_USER = 2,
	TRIM_KERNEL = 4,
};

/* Takes those kinds of frame out of every stack. */
struct error *profile_trim(struct profile *profile, enum trim what);

/* Whether its samples could be of anything at any rate, as those of folded stacks could. */
bool profile_is_bare(const struct profile *profile);
/* Makes a profile whose weights are counts one of CPU time, with @period nanoseconds a sample. */
struct error *profile_set_rate(struct profile *profile, uint64_t period);
/* Fails unless the two measure the same. The names are for the message. */
struct error *profiles_agree(const struct profile *a, const char *name_a, const struct profile *b,
			     const char *name_b);

struct span_of_time {
	uint64_t start, end;
};

/* All zeroes has merged nothing. */
struct merger {
	struct profile sum;
	const char *first; /* the name of the input that set the unit */
	VEC(struct span_of_time) spans;
	size_t inputs;
	bool timeless; /* some input has no start or no duration */
};

/* May take what @profile holds; the caller still frees it. @name is borrowed. */
struct error *merger_add(struct merger *merger, struct profile *profile, const char *name,
			 const struct copy_options *copying);
/* Moves the sum to @profile. Time that inputs share, as those of two hosts do, counts once. */
void merger_finish(struct merger *merger, struct profile *profile);
void merger_free(struct merger *merger);
