/* How to speak of weights that are not numbers of samples: bytes, time, hits. */
#pragma once

#include "profile/profile.h"

#define SPELT_SIZE 40

struct unit {
	const char *noun;      /* for a number of them, in the plural */
	const char *title;     /* of a column */
	const char *counted;   /* what a count of folded stacks or a call graph is */
	uint32_t period;       /* the weight of such a count */
	uint32_t step;	       /* from one of @scales to the next */
	const char *scales[6]; /* none for a plain number */
};

/* NULL for samples, for waits, and for a unit that is not known. */
const struct unit *unit_of(const struct profile *profile);
/* The same for formats that scripts read. Those give an imported profile's weights as they are. */
const struct unit *unit_of_counts(const struct profile *profile);
/* The weight that such formats count as one. */
uint64_t unit_period(const struct profile *profile);

/* "1.50 MiB", "12.0 ms" or "3000 hits". Without @unit, the plain number. Gives @text. */
const char *unit_spell(const struct unit *unit, uint64_t weight, char text[SPELT_SIZE]);
/* For a column under the unit's title: without the noun. */
const char *unit_spell_cell(const struct unit *unit, uint64_t weight, char text[SPELT_SIZE]);

bool profile_is_heap(const struct profile *profile);
/* Of --off-cpu or --wall. Its counts are microseconds too, and its events are the samples. */
bool profile_is_waits(const struct profile *profile);
/* What the profile's lost ones are, in the plural. */
const char *profile_lost_noun(const struct profile *profile);
