#include "host/containers.h"

#define FIRST_PAUSE (50 * MILLISECOND) /* which doubles */
#define EAGER_TRIES 7
#define LATER_PAUSE (60 * SECOND)

struct known {
	struct container container;
	struct container_names names;
	uint64_t asked, next_try;
	uint32_t tries;
	bool whole;
};

/* The id and the pod, which are padded with zeroes. */
#define KEY_BYTES offsetof(struct container, unit)

static bool is_sought(const struct known *known)
{
	return !known->whole && known->tries < EAGER_TRIES;
}

static void look(struct known *known, uint64_t now)
{
	known->whole = engines_find_names(&known->container, &known->names);
	known->tries++;
	known->next_try =
		now + (is_sought(known) ? FIRST_PAUSE << (known->tries - 1) : LATER_PAUSE);
}

const struct container_names *containers_names(struct containers *containers,
					       const struct container *container)
{
	static const struct container_names none;
	struct known *known;

	if (!*container->id && !*container->pod)
		return &none;
	containers->known.value_size = sizeof(*known);
	known = dict_put(&containers->known, container, KEY_BYTES);
	if (!known)
		return &none;
	known->asked = now_ns();
	if (!known->whole && known->asked >= known->next_try) {
		known->container = *container;
		look(known, known->asked);
		containers->sought += is_sought(known);
	}
	return &known->names;
}

bool containers_seek(const struct containers *containers, const struct container *container)
{
	const struct known *known = dict_get(&containers->known, container, KEY_BYTES);

	return known && is_sought(known);
}

struct error *containers_poll(struct containers *containers, uint64_t now)
{
	size_t sought = 0;

	for (uint32_t id = 0; containers->sought && id < dict_count(&containers->known); id++) {
		struct known *known = dict_value(&containers->known, id);

		if (is_sought(known) && now >= known->next_try)
			look(known, now);
		sought += is_sought(known);
	}
	containers->sought = sought;
	return containers->known.failed ? error_nomem() : NULL;
}

static bool is_recent(void *since, const void *key, void *known)
{
	(void)key;
	return ((const struct known *)known)->asked >= *(const uint64_t *)since;
}

void containers_evict(struct containers *containers, uint64_t since)
{
	for (uint32_t id = 0; id < dict_count(&containers->known); id++)
		if (!is_recent(&since, NULL, dict_value(&containers->known, id))) {
			dict_retain(&containers->known, is_recent, &since);
			return;
		}
}

void containers_free(struct containers *containers)
{
	dict_free(&containers->known);
}
