#include "catalogue/name_cache.h"

#define NAMES_LAST (600 * SECOND)

struct place {
	size_t start, size;
};

void name_cache_clear(struct name_cache *cache)
{
	dict_free(&cache->places);
	vec_free(&cache->answers);
	*cache = (struct name_cache){ .max_bytes = cache->max_bytes, .since = cache->since };
}

void name_cache_expire(struct name_cache *cache, uint64_t now)
{
	if (cache->since && now - cache->since < NAMES_LAST)
		return;
	cache->since = now;
	name_cache_clear(cache);
}

struct cursor name_cache_get(const struct name_cache *cache, const struct frame *frame)
{
	const struct place *place = dict_get(&cache->places, frame, sizeof(*frame));

	return place ? cursor_over(cache->answers.at + place->start, place->size) :
		       cursor_over(NULL, 0);
}

void name_cache_put(struct name_cache *cache, const struct frame *frame, struct cursor answer)
{
	struct cursor known = name_cache_get(cache, frame);
	struct place *place;

	if (!cache->max_bytes ||
	    (known.size == answer.size && !memcmp(known.data, answer.data, answer.size)))
		return;
	if (known.size)
		name_cache_clear(cache);
	cache->places.value_size = sizeof(*place);
	place = dict_put(&cache->places, frame, sizeof(*frame));
	if (place)
		*place = (struct place){ cache->answers.len, answer.size };
	buffer_add(&cache->answers, answer.data, answer.size);
	if (!place || cache->answers.failed ||
	    cache->answers.cap + dict_bytes(&cache->places) > cache->max_bytes)
		name_cache_clear(cache);
}
