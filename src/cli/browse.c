#include "cli/browse.h"

#include "annotate/annotate.h"
#include "base/text.h"
#include "cli/inputs.h"
#include "cli/labels.h"
#include "cli/option_table.h"
#include "cli/print.h"
#include "format/in_memory.h"

#define MOST_WITH_PIDS 120 /* files; with more, the processes that come and go are too many */

static bool is_for_files(const struct option_spec *spec)
{
	static const char *const own[] = { "sort", "batch", "inline" };

	for (size_t i = 0; i < COUNT_OF(own); i++)
		if (!strcmp(spec->name, own[i]))
			return true;
	return option_named(command_named("report"), spec->name);
}

struct error *browse_check(const struct options *options)
{
	if (!options->browsing)
		return options->since || options->until ?
			       error_usage("--since and --until choose among stored dumps; name "
					   "their folder") :
			       NULL;
	if (options->remote.host)
		return error_usage("top browses only this host's files; fetch the profile with "
				   "report --host %s -o FILE.pb.gz",
				   options->remote.host);
	for (const struct option_spec *spec = option_table; spec->help; spec++)
		if (spec->name && option_was_given(options, spec) && !is_for_files(spec))
			return error_usage(
				"--%s is for sampling, and %s is a stored profile; leave out "
				"one of them, or put -- before a command",
				spec->name, *options->operands);
	return NULL;
}

struct error *browse_load(struct options *options, struct profile *profile)
{
	scoped(selection_free) selection files = { 0 };
	struct load_options loading = inputs_loading(options);
	size_t count = 0;

	while (options->operands[count])
		count++;
	TRY(inputs_select(options->operands, count, options->since, options->until, &files));
	loading.whole = files.len <= MOST_WITH_PIDS ? files.len : 0;
	TRY(inputs_load_keys(
		options, loading,
		(const char *[]){ "container", "container_name", "pod", "pod_name", "host", NULL },
		&files, profile));
	inputs_describe("", &files);
	TRY(labels_check(options, profile, 1));
	return filter_apply(&options->filter, &options->write.view, profile);
}

static struct error *write_listing(FILE *out, const void *listing)
{
	return listing_write_text(out, listing);
}

struct error *browse_list(void *context, const struct profile *profile, const struct row *row,
			  bool code, struct buffer *text)
{
	const struct options *options = context;
	const struct annotate_options annotating = { &options->sampler.naming,
						     &options->write.listing.source_dirs,
						     UINT32_MAX };
	scoped(listing_free) struct listing listing = { 0 };

	TRY(listing_build(&listing, profile, &(struct view_options){ 0 }));
	vec_each(place, &listing.places) {
		struct listed_function *function = &listing.functions[(*place)->frame];
		const struct view_frame *frame = view_frame(&listing.view, (*place)->frame);
		size_t lines = 0;

		if ((*place)->location != DICT_NONE)
			profile_location(profile, (*place)->location, &lines);
		while (lines--) {
			struct row own = row_of(profile, listing_location(&listing, *place), lines);

			if (!row_is(&own, row) || frame->first_line != row->line)
				continue;
			/* A location may have several functions, and a frame's name is clean. */
			text->len = 0;
			text_clean(text, row->name);
			*(code ? &function->wants_code : &function->wants_source) |=
				!strcmp(frame->name, buffer_string(text));
		}
	}
	if (text->failed)
		return error_nomem();
	vec_free(text);
	TRY(annotate(&listing, &annotating));
	return write_to_memory(write_listing, &listing, text);
}
