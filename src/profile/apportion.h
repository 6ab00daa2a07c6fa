/* Shares out a number of samples by weight. */
#pragma once

#include "base/dict.h"

/*
 * Turns the weights in @totals, a DICT_OF(uint64_t), into whole numbers that add up to @samples,
 * which is no less than there are weights. What has any weight gets at least 1. @shifted is set to
 * the share of the whole that this has taken from the others. False when memory runs out.
 */
must_check bool apportion(struct dict *totals, uint64_t samples, double *shifted);
