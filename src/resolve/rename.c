#include "resolve/rename.h"

#include <stdio.h>

#include "binary/symfile.h"
#include "profile/merge.h"
#include "resolve/sites.h"

/* With no segments in its symfile, a binary's offsets are taken for addresses. */
static struct error *enter_object(struct binaries *binaries, const struct profile *profile,
				  uint32_t id)
{
	const struct profile_object *object = profile_object(profile, id);
	const char *build_id = profile_string(profile, object->build_id);
	struct symfile symfile = { .link = { build_id, "", 0 } };
	autovec struct buffer bytes = { 0 };
	struct mapped_file mapped = { 0 };
	struct binary *binary;

	if (object->by_offset || strlen(build_id) < 4 ||
	    build_id[strspn(build_id, "0123456789abcdef")])
		return NULL;
	snprintf(mapped.path, sizeof(mapped.path), "%s", profile_string(profile, object->path));
	binary = binaries_enter(binaries, FILE_REAL | id, &mapped);
	symfile_write(&symfile, &bytes);
	if (!binary || bytes.failed)
		return error_nomem();
	binary->state = BINARY_LOADED;
	binary->build_id = build_id;
	binary->symfile = cursor_over(blobs_keep(&binaries->bytes, bytes.at, bytes.len), bytes.len);
	return binaries->bytes.failed ? error_nomem() : NULL;
}

static bool has_line(const struct profile *profile, uint32_t id)
{
	size_t count;

	return profile_location(profile, id, &count)->lines->line;
}

static struct frame frame_of(const struct profile *profile, uint32_t id)
{
	size_t count;
	const struct profile_location *location = profile_location(profile, id, &count);

	return (struct frame){ FILE_REAL | location->object, location->address };
}

/* Sets each of @better to a location that tells more than that one does, or else to itself. */
static struct error *find_better(struct binaries *binaries, struct profile *profile,
				 uint32_t *better, bool *any)
{
	uint32_t count = dict_count(&profile->locations);
	autofree uint32_t *found = calloc(count + 1, sizeof(*found));
	scoped(dict_free) struct dict frames = { 0 };

	for (uint32_t id = 0; id < dict_count(&profile->objects); id++)
		TRY(enter_object(binaries, profile, id));
	for (uint32_t id = 0; id < count; id++) {
		struct frame frame = frame_of(profile, id);

		better[id] = binaries_find(binaries, frame.file) && !has_line(profile, id) ?
				     dict_add(&frames, &frame, sizeof(frame)) :
				     DICT_NONE;
	}
	if (!found || frames.failed)
		return error_nomem();
	TRY(sites_resolve(binaries, NULL, &frames, profile, found));
	for (uint32_t id = 0; id < count; id++) {
		uint32_t new = better[id] == DICT_NONE ? id : found[better[id]];

		better[id] =
			!profile_is_unnamed(profile, new) && (profile_is_unnamed(profile, id) ||
							      has_line(profile, new)) ?
				new :
				id;
		*any |= better[id] != id;
	}
	return NULL;
}

struct error *profile_rename(struct profile *profile, const struct naming_options *options,
			     warn_fn *warn)
{
	autofree uint32_t *better = calloc(dict_count(&profile->locations) + 1, sizeof(*better));
	scoped(binaries_free) struct binaries binaries = { 0 };
	bool any = false;

	if (!better)
		return error_nomem();
	TRY(binaries_init(&binaries, options, warn));
	TRY(find_better(&binaries, profile, better, &any));
	if (!any && !options->for_listings)
		warn_with(warn, "no debug file was found that adds a name or a line; each must "
				"have the build id of a binary in the profile");
	return any ? profile_replace_locations(profile, better) : NULL;
}
