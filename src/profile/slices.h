/*
 * Time within one profile. Its @slice_ns is not 0 then, and each sample has a label that says how
 * many milliseconds after the profile's start its slice began.
 */
#pragma once

#include "base/moment.h"
#include "profile/profile.h"

#define OFFSET_LABEL "offset"
#define DEFAULT_SLICE (20 * MILLISECOND)
#define MOST_SLICES 1000000

/* Whole milliseconds that a second is a multiple of, so that the heat map has rows. */
bool slice_is_valid(uint64_t ns);
/* The set @labels, in that slice in place of any other. A slice past the end is the last. */
uint32_t slices_label(struct profile *profile, uint32_t labels, uint32_t slice);
/* The slice of a set of labels, or DICT_NONE. */
uint32_t slices_find(const struct profile *profile, uint32_t labels);
/* How many there are. Without a duration they end with the last sample. */
uint32_t slices_count(const struct profile *profile);
/* Sets @slice_ns of a profile that has been read, unless its labels do not bear that out. */
void slices_adopt(struct profile *profile, uint64_t ns);

/* Takes the time out, and adds up the samples that then are alike. */
struct error *slices_drop(struct profile *profile);
/* Both need a profile with slices. @name is for the messages. */
struct error *slices_widen(struct profile *profile, const char *name, uint64_t ns);
/* Keeps the slices that begin within @offsets. The first of them becomes the profile's start. */
struct error *slices_keep(struct profile *profile, const char *name, struct time_range offsets);
