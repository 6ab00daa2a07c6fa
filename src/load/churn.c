#include "load/churn.h"

#include "load/glance.h"

#define GLANCES 240    /* for each host */
#define LEAST_STRIDE 4 /* dumps for each glance; with fewer, it does not pay */
#define MAX_PASSING 256

struct sighting {
	uint64_t first; /* the start of the dump */
	bool again;
};

static struct error *note(void *context, const struct selected *file, struct profile *profile)
{
	struct churn *churn = context;

	for (struct churn_label *label = churn->of; label < churn->of + CHURN_KEYS; label++)
		for (uint32_t set = 0; set < dict_count(&profile->label_sets); set++) {
			const char *value = profile_label(profile, set, label->key);
			struct sighting *seen =
				value ? dict_put(&label->sightings, value, strlen(value)) : NULL;

			if (value && !seen)
				return error_nomem();
			if (seen && !seen->first)
				seen->first = file->dump.start;
			else if (seen)
				seen->again |= seen->first != file->dump.start;
		}
	return NULL;
}

/* Every so many of each host's dumps. */
static bool choose(const selection *files, u32_vec *indices, size_t *stride)
{
	scoped(dict_free) struct dict hosts = DICT_OF(uint64_t);

	vec_each(file, files)
		if (!dict_put(&hosts, file->dump.host, strlen(file->dump.host)))
			return false;
	*stride = MAX(files->len / MAX(dict_count(&hosts), 1) / GLANCES, LEAST_STRIDE);
	vec_each(file, files) {
		uint64_t *count = dict_put(&hosts, file->dump.host, strlen(file->dump.host));

		if (!count || (!((*count)++ % *stride) && !vec_push(indices, file - files->at)))
			return false;
	}
	return true;
}

struct error *churn_find(struct churn *churn, const selection *files, const char *event)
{
	autovec u32_vec indices = { 0 };
	size_t stride;

	*churn = (struct churn){ {
		[CHURN_CONTAINER] = { "container", SHORT_LIVED, DICT_OF(struct sighting), false },
		[CHURN_SERVICE] = { SERVICE_KEY, NULL, DICT_OF(struct sighting), false },
	} };
	/* Other files come first. */
	if (files->len < (size_t)GLANCES * LEAST_STRIDE || !files->at->dump.format)
		return NULL;
	if (!choose(files, &indices, &stride))
		return error_nomem();
	TRY(glance_at(files, &indices, event, note, churn));
	for (struct churn_label *label = churn->of; label < churn->of + CHURN_KEYS; label++) {
		size_t once = 0;

		for (uint32_t id = 0; id < dict_count(&label->sightings); id++)
			once += !((const struct sighting *)dict_value(&label->sightings, id))
					 ->again;
		/* Each that was seen once stands for up to @stride. */
		label->merged = once * stride > MAX_PASSING;
	}
	return NULL;
}

const char *churn_rename(const void *context, const char *key, const char *value)
{
	const struct churn *churn = context;

	for (const struct churn_label *label = churn->of; label < churn->of + CHURN_KEYS; label++)
		if (label->merged && !strcmp(label->key, key)) {
			const struct sighting *seen =
				dict_get(&label->sightings, value, strlen(value));

			return seen && seen->again ? value : label->instead;
		}
	return value;
}

void churn_free(struct churn *churn)
{
	for (size_t i = 0; i < CHURN_KEYS; i++)
		dict_free(&churn->of[i].sightings);
}
