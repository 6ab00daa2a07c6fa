/* The field numbers of pprof's profile.proto, and what our files agree on beyond it. */
#pragma once

#include "format/protobuf.h"

/* clang-format off */
enum {
	PROFILE_SAMPLE_TYPE = 1, PROFILE_SAMPLE, PROFILE_MAPPING, PROFILE_LOCATION, PROFILE_FUNCTION,
	PROFILE_STRING, PROFILE_DROP, PROFILE_KEEP, PROFILE_TIME, PROFILE_DURATION,
	PROFILE_PERIOD_TYPE, PROFILE_PERIOD, PROFILE_COMMENT, PROFILE_DEFAULT_TYPE, PROFILE_FIELDS = 16,
};
enum { TYPE_NAME = 1, TYPE_UNIT };
enum { SAMPLE_LOCATION = 1, SAMPLE_VALUE, SAMPLE_LABEL };
enum { LABEL_KEY = 1, LABEL_TEXT, LABEL_NUMBER, LABEL_UNIT };
enum {
	MAPPING_ID = 1, MAPPING_START, MAPPING_LIMIT, MAPPING_OFFSET, MAPPING_PATH, MAPPING_BUILD_ID,
	MAPPING_HAS_FUNCTIONS, MAPPING_HAS_FILES, MAPPING_HAS_LINES, MAPPING_HAS_INLINE,
};
enum { LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_ADDRESS, LOCATION_LINE };
enum { LINE_FUNCTION = 1, LINE_NUMBER };
enum { FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_SYSTEM_NAME, FUNCTION_FILE, FUNCTION_FIRST_LINE };
/* clang-format on */

/* To pprof, a mapping from 0 to this limit holds the addresses that the file's symbols have. */
#define LIMIT_OF_OWN_ADDRESSES UINT64_MAX
#define LIMIT_OF_OFFSETS (UINT64_C(1) << 63)

/* Fields of our own, which others skip. A column of samples would be CPU time to Pyroscope. */
#define LOCATION_IS_RUNTIME 1000 /* it is a function of an interpreted language */
#define PROFILE_IS_COUNTED 1000	 /* we have recorded it, and the next two are no estimates */
#define SAMPLE_TAKEN 1000	 /* the number of samples, where no column has it */
#define SAMPLE_SQUARES 1001	 /* the bits of that double in struct amount */

#define HITS_TYPE "hits"

#define LOST_COMMENT "samples lost: "
#define SLICES_COMMENT "milliseconds in a slice: "
