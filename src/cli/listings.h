/* Which functions an output shows line by line, and the gathering of their source and code. */
#pragma once

#include "cli/options.h"

static inline bool listings_asked(const struct listing_options *options)
{
	return options->source || options->disasm;
}

/* Fails if --source or --disasm is no regular expression. */
struct error *listings_check(const struct listing_options *options);
/*
 * Those that --source and --disasm name, in full, and for a page the heaviest too. Call
 * listing_free() in any case.
 */
struct error *listings_gather(struct listing *listing, const struct profile *profile,
			      const struct write_options *options,
			      const struct naming_options *naming, bool for_page);
