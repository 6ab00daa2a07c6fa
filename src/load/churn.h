/*
 * Containers and services that come and go. Each would have its own copy of its stacks in a merge,
 * so where there are many, only the lasting ones keep their names. Those are chosen beforehand,
 * so that whatever has a name has all its samples.
 */
#pragma once

#include "load/selection.h"

#define SHORT_LIVED "[short-lived]"

enum {
	CHURN_CONTAINER,
	CHURN_SERVICE,
	CHURN_KEYS
};

struct churn {
	struct churn_label {
		const char *key;
		const char *instead; /* NULL to leave the label out */
		struct dict sightings;
		bool merged;
	} of[CHURN_KEYS];
};

/* Call churn_free() in any case. */
struct error *churn_find(struct churn *churn, const selection *files, const char *event);
/* A rename_fn, whose context is a struct churn. */
const char *churn_rename(const void *context, const char *key, const char *value);
void churn_free(struct churn *churn);
