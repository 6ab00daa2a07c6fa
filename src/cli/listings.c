#include "cli/listings.h"

#include "annotate/annotate.h"
#include "profile/pattern.h"

#define PAGE_SOURCES 1000
#define PAGE_CODES 200
#define PAGE_REACH 192
#define FULL_REACH UINT32_MAX
#define SELF_WEIGHT 8 /* a function's own samples say more of its lines than its callees' do */

static void mark(struct listed_function *function, bool code)
{
	*(code ? &function->wants_code : &function->wants_source) = true;
}

static struct error *mark_matches(struct listing *listing, const char *option, const char *text,
				  bool code)
{
	scoped(patterns_free) pattern_vec patterns = { 0 };
	bool any = false;

	if (!text)
		return NULL;
	TRY(patterns_add(&patterns, text));
	if (!listing)
		return NULL;
	patterns_settle(&patterns, &listing->view);
	for (uint32_t id = 0; id < dict_count(&listing->view.frames); id++) {
		const struct view_frame *frame = view_frame(&listing->view, id);

		if ((frame->kind == FRAME_GROUP && !frame->may_be_code) ||
		    !patterns_match(&patterns, frame))
			continue;
		mark(&listing->functions[id], code);
		any = true;
	}
	return any ? NULL :
		     error_new("no function with samples matches --%s '%.200s'; report -f text "
			       "names the heaviest",
			       option, text);
}

static struct error *mark_named(struct listing *listing, const struct listing_options *options)
{
	TRY(mark_matches(listing, "source", options->source, false));
	return mark_matches(listing, "disasm", options->disasm, true);
}

struct error *listings_check(const struct listing_options *options)
{
	return mark_named(NULL, options);
}

static struct error *mark_heaviest(struct listing *listing, bool code, size_t limit)
{
	autovec ranking ranks = { 0 };

	for (uint32_t id = 0; id < dict_count(&listing->view.frames); id++) {
		struct listed_function *function = &listing->functions[id];
		uint64_t weight = (code ? function->own : function->cost.self) +
				  function->cost.total / SELF_WEIGHT;

		if ((code ? function->has_code && function->object : function->has_lines) &&
		    !vec_push(&ranks, (struct ranked){ ~weight, id }))
			return error_nomem();
	}
	vec_sort_by_key(&ranks);
	for (size_t i = 0; i < MIN(ranks.len, limit); i++)
		mark(&listing->functions[ranks.at[i].id], code);
	return NULL;
}

struct error *listings_gather(struct listing *listing, const struct profile *profile,
			      const struct write_options *options,
			      const struct naming_options *naming, bool for_page)
{
	const struct annotate_options annotating = { naming, &options->listing.source_dirs,
						     for_page ? PAGE_REACH : FULL_REACH };

	TRY(listing_build(listing, profile, &options->view));
	TRY(mark_named(listing, &options->listing));
	if (for_page) {
		TRY(mark_heaviest(listing, false, PAGE_SOURCES));
		TRY(mark_heaviest(listing, true, PAGE_CODES));
	}
	return annotate(listing, &annotating);
}
