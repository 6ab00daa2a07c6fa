/* Files of any readable format to a profile. */
#pragma once

#include "binary/job.h"
#include "format/format.h"
#include "load/selection.h"
#include "profile/merge.h"

struct load_options {
	const char *event;  /* NULL for each input's first */
	uint64_t frequency; /* of inputs that do not know theirs, or 0 */
	const struct naming_options *naming;
	warn_fn *warn;
	enum trim trim;
	bool slices; /* give the samples of dumps SLICE_LABEL */
	enum root_kind root;
};

/* Sets @profile, which is zeroed or initialised, to the inputs' sum. "-" is standard input. */
struct error *load_profiles(const char *const *paths, size_t count,
			    const struct load_options *options, struct profile *profile);
/* The same for files that are chosen already. It notes in each dump the time that it covers. */
struct error *load_selection(selection *files, const struct load_options *options,
			     struct profile *profile);
