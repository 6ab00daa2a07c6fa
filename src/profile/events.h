/* The choice of one event from a recording of several. They are never summed. */
#pragma once

#include "profile/profile.h"

/* All zeroes but for @wanted. */
struct event_choice {
	const char *wanted; /* NULL for the first */
	struct dict seen;   /* names to their counts of samples */
	uint32_t chosen;    /* an id in @seen, plus one */
	bool weighed;	    /* the chosen one's samples have periods */
};

/* Makes an event known, in order of preference, and gives its id. */
uint32_t choice_add(struct event_choice *choice, const char *name, size_t len);
/* Counts a sample, and says whether it is of the chosen event. @period may be 0. */
bool choice_takes(struct event_choice *choice, uint32_t id, uint64_t period);
/* Gives @profile its unit and period, and tells of the events that were left out. */
struct error *choice_finish(const struct event_choice *choice, const char *input, warn_fn *warn,
			    struct profile *profile);
void choice_free(struct event_choice *choice);
/* Whether @wanted is the event @name, with or without its modifiers and PMU. */
bool event_is_named(const char *name, const char *wanted);
/* The type of its weights: "cpu" for the clocks. @type has room for @size bytes. */
void event_type_name(const char *name, char *type, size_t size);
