#include "load/glance.h"

#define FEW 8

struct error *glance_at(const selection *files, const u32_vec *indices, const char *event,
			visit_fn *visit, void *context)
{
	static const struct naming_options naming;
	const struct load_options quietly = { .event = event, .naming = &naming };
	autovec selection some = *files; /* it borrows their paths */
	struct error *error;

	some.at = NULL;
	some.len = some.cap = 0;
	vec_each(index, indices) {
		if (!vec_push(&some, files->at[*index]))
			return error_nomem();
		vec_last(&some)->listed = true; /* so that a bad one is passed over */
	}
	error = load_each(&some, &quietly, visit, context);
	if (error && error->code != ENOMEM)
		error_free(take(&error));
	return error;
}

static struct error *seek_services(void *context, const struct selected *file,
				   struct profile *profile)
{
	bool *found = context;

	(void)file;
	/* Strings are interned, and a missing service is the process. */
	for (uint32_t set = 0; set < dict_count(&profile->label_sets); set++)
		*found |= profile_label(profile, set, SERVICE_KEY) !=
			  profile_label(profile, set, "process");
	return NULL;
}

struct error *glance_for_services(const selection *files, const char *event, bool *found)
{
	size_t count = MIN(files->len, FEW);
	autovec u32_vec indices = { 0 };

	*found = false;
	for (size_t i = 0; i < count; i++)
		if (!vec_push(&indices, i * (files->len - 1) / MAX(count - 1, 1)))
			return error_nomem();
	return glance_at(files, &indices, event, seek_services, found);
}
