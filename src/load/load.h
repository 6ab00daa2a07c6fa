/* Files of any readable format to a profile. */
#pragma once

#include "binary/job.h"
#include "format/format.h"
#include "load/churn.h"
#include "load/selection.h"
#include "profile/merge.h"

struct load_options {
	const char *event;  /* NULL for each input's first */
	uint64_t frequency; /* of inputs that do not know theirs, or 0 */
	const struct naming_options *naming;
	warn_fn *warn;
	enum trim trim;
	bool slices;		/* give the samples of dumps SLICE_LABEL */
	uint64_t slice;		/* the length of profile/slices.h's, or 0 for each input's own */
	bool likes_time;	/* a single perf.data gets slices even without that */
	const char *needs_time; /* the option that fails without slices, or NULL */
	enum root_kind root;
	const string_vec *keys;	   /* the only labels that a merge keeps, or NULL for all */
	size_t whole;		   /* so many of the last files keep all even so */
	const struct churn *churn; /* or NULL */
	bool needs_labels; /* other than the process, which is all that folded stacks have */
	void (*progress)(size_t done, size_t files); /* or NULL */
};

/* Sets @profile, which is zeroed or initialised, to the inputs' sum. "-" is standard input. */
struct error *load_profiles(const char *const *paths, size_t count,
			    const struct load_options *options, struct profile *profile);
/* The same for files that are chosen already. It notes in each dump the time that it covers. */
struct error *load_selection(selection *files, const struct load_options *options,
			     struct profile *profile);

typedef struct error *visit_fn(void *context, const struct selected *file, struct profile *profile);
/* Gives @visit each file by itself, in order. A dump that cannot be read is only warned of. */
struct error *load_each(selection *files, const struct load_options *options, visit_fn *visit,
			void *context);
