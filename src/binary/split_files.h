/* The search for the .dwo or the .dwp that has a skeleton's unit. Only the unit's id decides. */
#pragma once

#include "base/dict.h"
#include "binary/debug_file.h"
#include "binary/split_unit.h"

/* Set the first two members, and zero the rest. */
struct split_files {
	const struct parser *parser;
	const struct file_request *linked; /* where the file with the skeletons was found */
	VEC(struct image) packages;
	struct dict loose; /* a unit's id to the number of its file in PLACE_LOOSE */
	struct image object;
	bool sought_packages, sought_loose;
	bool failed; /* out of memory */
};

/* Close @unit before the next call, which may unmap its file. */
must_check bool split_files_find(struct split_files *files, const struct skeleton *skeleton,
				 struct split_unit *unit);
void split_files_free(struct split_files *files);
