#include "profile/apportion.h"

#include "profile/profile.h"

typedef unsigned __int128 wide;

bool apportion(struct dict *totals, uint64_t samples, double *shifted)
{
	struct amount all = { .count = samples }, heavy, given = { 0 };
	autovec u64_vec sorted = { 0 };
	uint64_t light = 0; /* the largest weight that is worth less than a sample */

	for (uint32_t id = 0; id < dict_count(totals); id++) {
		all.weight += dict_total(totals, id);
		if (dict_total(totals, id) && !vec_push(&sorted, dict_total(totals, id)))
			return false;
	}
	vec_sort_by_key(&sorted);
	/* Each that is raised to 1 leaves less for the others, which may make the next one light.
	 */
	heavy = all;
	vec_each(weight, &sorted) {
		if (!heavy.count || (wide)*weight * heavy.count >= heavy.weight)
			break;
		light = *weight;
		heavy.count--;
		heavy.weight -= light;
	}
	*shifted = (percent_of(heavy.weight, all.weight) - percent_of(heavy.count, samples)) / 100;
	for (uint32_t id = 0; id < dict_count(totals); id++) {
		uint64_t *total = dict_value(totals, id), before = given.count;

		if (*total <= light || !heavy.weight) {
			*total = !!*total;
			continue;
		}
		given.weight += *total;
		given.count = ((wide)given.weight * heavy.count + heavy.weight / 2) / heavy.weight;
		*total = given.count - before;
	}
	return true;
}
