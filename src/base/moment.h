/* Moments on the wall clock, in nanoseconds since 1970, as people write them. */
#pragma once

#include "base/util.h"

#define MOMENT_SIZE 48
#define MOMENT_FORMS "02:00, 2h (ago), 2026-12-25, 2026-12-25T02:00 or 2026-12-25T02:00Z"
#define OFFSET_FORMS "+3.1s, +200ms or +1m30s"

/* From @since up to, and without, @until. */
struct time_range {
	uint64_t since, until;
};

#define ALL_TIME ((struct time_range){ 0, UINT64_MAX })

static inline bool range_is_bounded(struct time_range range)
{
	return range.since || range.until < UINT64_MAX;
}

/*
 * Either text may be NULL, for no bound. Gives the one that makes no sense, or NULL. A time of day
 * is the last such before @now; as the end of a range, it is the first such after the start.
 */
const char *range_parse(const char *since, const char *until, uint64_t now,
			struct time_range *range);
/* Whether @text, which may be NULL, is a time from a profile's start, such as +3.1s. */
bool is_offset(const char *text);
/* As range_parse(), for two of those. */
const char *offsets_parse(const char *since, const char *until, struct time_range *range);
/* To the millisecond. */
const char *offset_print(uint64_t ns, char text[MOMENT_SIZE]);
/* 20261225T021000Z. Gives what follows it in @text, or NULL. */
const char *stamp_parse(const char *text, uint64_t *moment);
const char *stamp_print(uint64_t moment, char text[MOMENT_SIZE]);
/* 2026-12-25 02:10:00 CET, in local time. */
const char *moment_print(uint64_t moment, char text[MOMENT_SIZE]);
/* 90 s is 1m30s. */
const char *duration_print(uint64_t ns, char text[MOMENT_SIZE]);
