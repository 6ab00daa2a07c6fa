/* Fills a listing with source text and instructions, through the worker. */
#pragma once

#include "binary/job.h"
#include "profile/listing.h"

struct annotate_options {
	const struct naming_options *naming;
	const string_vec *source_dirs;
	uint64_t reach; /* bytes of a long function that are kept around each sample */
};

/*
 * For the functions that want them. A file that cannot be had is no error: the listing says why.
 * Forks, so no other thread may be at work.
 */
struct error *annotate(struct listing *listing, const struct annotate_options *options);
