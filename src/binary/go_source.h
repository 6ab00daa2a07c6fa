/* Inline frames, files and lines, from the tables that a Go program keeps when it is stripped. */
#pragma once

#include "binary/source.h"

/* Fills in those of @source->places that have no scope yet. The strings are @image's. */
void go_source_locate(struct source *source, struct image *image);
/* Adds where that may change its answer. */
void go_source_bounds(struct image *image, bool names_only, struct bounds *bounds);
