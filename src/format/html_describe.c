/* The page's JSON: the run, its functions and binaries, and the contexts of its samples. */
#include <inttypes.h>
#include <math.h>

#include "base/text.h"
#include "format/html_data.h"
#include "format/measure.h"
#include "profile/merge.h"
#include "profile/slices.h"

#define MAX_TASKS 50000 /* sets of labels, past which processes and threads are not told apart */

_Static_assert(FRAME_GROUP == 6 && FRAME_INLINED == 5, "src/page/data.js has these numbers");

static void put_text(struct buffer *json, const char *key, const char *text)
{
	buffer_printf(json, "\"%s\":", key);
	text_json(json, text);
	buffer_byte(json, ',');
}

static void put_item(struct buffer *json, const char *text)
{
	json_next(json);
	text_json(json, text ? text : "");
}

static void put_unit(struct buffer *json, const struct unit *unit, const struct view *view)
{
	put_text(json, "unit", unit ? unit->noun : view->unit);
	buffer_printf(json, "\"isWeighed\":%s,\"step\":%" PRIu32 ",\"scales\":[",
		      unit ? "true" : "false", unit ? unit->step : 0);
	for (size_t i = 0; unit && unit->scales[i]; i++)
		put_item(json, unit->scales[i]);
	buffer_text(json, "],");
}

static void put_run(struct buffer *json, const struct profile *profile, const struct view *view,
		    const struct unit *unit)
{
	buffer_byte(json, '{');
	put_unit(json, unit, view);
	put_text(json, "waits", measure_of_waits(profile));
	put_text(json, "lostUnit", profile_lost_noun(profile));
	put_text(json, "event",
		 profile_is_bare(profile) ? "" : profile_string(profile, profile->type));
	buffer_printf(json, "\"sliceLength\":%" PRIu64 ",\"sliceCount\":%" PRIu32 ",",
		      profile->slice_ns, slices_count(profile));
	put_text(json, "periodUnit", profile_string(profile, profile->unit));
	buffer_printf(json,
		      "\"period\":%" PRIu64 ",\"start\":%" PRIu64 ",\"duration\":%" PRIu64
		      ",\"lost\":%" PRIu64 ",\"isCpuTime\":%s,\"comments\":[",
		      view->period, profile->start_ns, profile->duration_ns, profile->lost,
		      profile_cores(profile, 1) > 0 ? "true" : "false");
	vec_each(comment, &profile->comments)
		put_item(json, profile_string(profile, *comment));
	buffer_text(json, "],");
}

/* Its number in @reasons, which begin with "" for none. */
static uint32_t number_reason(struct dict *reasons, const char *why)
{
	return why ? dict_add(reasons, why, strlen(why)) : 0;
}

/* Without @listing a binary has only its path. */
static void put_functions(struct buffer *json, const struct view *view,
			  const struct listing *listing)
{
	scoped(dict_free) struct dict binaries = { 0 }, reasons = { 0 };
	autovec struct buffer binary = { 0 };

	number_reason(&reasons, "");
	buffer_text(json, "\"functions\":[");
	for (uint32_t id = 0; id < dict_count(&view->frames); id++) {
		const struct view_frame *frame = view_frame(view, id);

		binary.len = 0;
		put_item(&binary, frame->object);
		put_item(&binary, listing ? profile_build_id(listing->profile,
							     listing->functions[id].object) :
					    "");
		json_next(json);
		buffer_byte(json, '[');
		put_item(json, frame->name);
		buffer_printf(json, ",%" PRIu32 ",%d", dict_add(&binaries, binary.at, binary.len),
			      frame->may_be_code ? FRAME_USER : frame->kind);
		put_item(json, frame->file);
		buffer_printf(json, ",%" PRIu32, frame->first_line);
		buffer_printf(json, ",%" PRIu32,
			      number_reason(&reasons,
					    listing ? listing_why_no_lines(listing, id) : NULL));
		buffer_printf(
			json, ",%" PRIu32 "]",
			number_reason(&reasons, listing ? listing_why_no_code(listing, id) : NULL));
	}
	buffer_text(json, "],\"reasons\":[");
	for (uint32_t id = 0; id < dict_count(&reasons); id++)
		put_item(json, dict_key(&reasons, id));
	buffer_text(json, "],\"binaries\":[");
	for (uint32_t id = 0; id < dict_count(&binaries); id++)
		buffer_printf(json, "%s[%s]", id ? "," : "", (const char *)dict_key(&binaries, id));
	buffer_text(json, "],");
	json->failed |= binaries.failed || reasons.failed || binary.failed;
}

/* A task has a set of labels for each slice, and for each state of its waits. */
static uint32_t count_tasks(const struct profile *profile)
{
	scoped(dict_free) struct dict tasks = { 0 };

	if (!profile->slice_ns && !profile_has_answers(profile))
		return dict_count(&profile->label_sets);
	for (uint32_t id = 0; id < dict_count(&profile->label_sets); id++) {
		const char *tid = profile_label(profile, id, "tid");

		dict_add(&tasks, &tid, sizeof(tid));
	}
	return tasks.failed ? UINT32_MAX : dict_count(&tasks);
}

static void put_contexts(struct html_data *data, const struct listing *listing,
			 const struct answers *answers)
{
	static const char *const keys[] = { "process",	 "container", "host",	"service", "state",
					    SLICE_LABEL, "pid",	      "thread", "tid" };
	const struct profile *profile = listing->profile;
	size_t wanted = COUNT_OF(keys) - (count_tasks(profile) > MAX_TASKS ? 3 : 0);
	const struct view *view = &listing->view;
	scoped(dict_free) struct dict contexts = { 0 };
	struct buffer *json = &data->json;

	buffer_text(json, "\"contexts\":[");
	for (uint32_t id = 0; id < view->sample_paths.len; id++) {
		struct html_sample sample = { .path = view->sample_paths.at[id],
					      .count = view->sample_counts.at[id] };
		uint32_t known = dict_count(&contexts);
		struct {
			const char *values[COUNT_OF(keys)];
			struct finding finding;
		} context = { 0 };

		if (!sample.count)
			continue;
		sample.slice = slices_find(profile, profile_sample(profile, id)->labels) + 1;
		/* Strings are interned, so their addresses tell them apart. */
		for (size_t i = 0; i < wanted; i++)
			context.values[i] = profile_label(
				profile, profile_sample(profile, id)->labels, keys[i]);
		if (id < answers->findings.len)
			context.finding = answers->findings.at[id];
		sample.context = dict_add(&contexts, &context, sizeof(context));
		json->failed |= contexts.failed || !vec_push(&data->samples, sample);
		if (sample.context != known)
			continue;
		json_next(json);
		buffer_byte(json, '[');
		for (size_t i = 0; i < COUNT_OF(keys); i++)
			put_item(json, context.values[i]);
		html_describe_finding(json, &context.finding);
		buffer_byte(json, ']');
	}
	buffer_text(json, "],");
}

/* What one sample is worth in counts, as a diff would have it, for comparing two ranges. */
static void put_grain(struct buffer *json, const struct listing *listing)
{
	const struct profile *profile = listing->profile;
	enum basis basis = basis_of(profile);
	double variance = 0, weight = (double)MAX(profile_total(profile).weight, 1);

	for (uint32_t id = 0; id < dict_count(&profile->samples); id++)
		variance += chance_of(profile, basis, *profile_amount(profile, id)).variance;
	buffer_printf(json, "\"grain\":%.17g,",
		      isfinite(variance) ?
			      variance / weight / (double)MAX(listing->view.period, 1) :
			      weight);
}

struct error *html_describe(struct html_data *data, const struct listing *listing)
{
	scoped(answers_free) struct answers answers = { 0 };
	struct buffer *json = &data->json;

	if (profile_has_answers(listing->profile))
		TRY(answers_find(&answers, listing->profile));
	put_run(json, listing->profile, &listing->view, measure_unit(listing->profile));
	put_grain(json, listing);
	put_functions(json, &listing->view, listing);
	put_contexts(data, listing, &answers);
	html_describe_places(json, listing);
	buffer_printf(json, "\"answers\":%s,", answers.findings.len ? "true" : "false");
	buffer_text(json, "\"diff\":null}");
	return json->failed ? error_nomem() : NULL;
}

static void put_sides(struct buffer *json, const struct diff *diff)
{
	buffer_text(json, "\"sides\":[");
	for (const struct diff_side *side = diff->sides; side <= &diff->sides[AFTER]; side++) {
		json_next(json);
		buffer_byte(json, '{');
		put_text(json, "name", side->name);
		buffer_printf(json,
			      "\"samples\":%" PRIu64 ",\"weight\":%" PRIu64 ",\"duration\":%" PRIu64
			      ",\"total\":%.17g,\"scale\":%.17g,\"sample\":%.17g}",
			      side->samples, side->weight, side->duration_ns, side->total,
			      side->scale, side->sample);
	}
	buffer_text(json, "],");
}

/* For each function: 1 if its self has changed beyond chance, plus 2 if its total has. */
static void put_significance(struct buffer *json, const struct diff *diff)
{
	scoped(dict_free) struct dict real = DICT_OF(uint64_t);

	vec_each(row, &diff->rows)
		dict_tally(&real, &row->frame, sizeof(row->frame),
			   diff_is_real(diff, &row->self) + 2 * diff_is_real(diff, &row->total));
	buffer_text(json, "\"significant\":[");
	for (uint32_t id = 0; id < dict_count(&diff->view.frames); id++) {
		const struct view_frame *frame = view_frame(&diff->view, id);
		const uint64_t *flags = dict_get(&real, &frame, sizeof(frame));

		buffer_printf(json, "%s%" PRIu64, id ? "," : "", flags ? *flags : 0);
	}
	buffer_byte(json, ']');
	json->failed |= real.failed;
}

struct error *html_describe_diff(struct html_data *data, const struct diff *diff, uint64_t rows)
{
	const struct view *view = &diff->view;
	struct buffer *json = &data->json;

	put_run(json, &diff->both, view,
		diff->sides[BEFORE].unit ? diff->sides[AFTER].unit : measure_unit(&diff->both));
	put_functions(json, view, NULL);
	buffer_text(json, "\"places\":[");
	for (uint32_t id = 0; id < dict_count(&view->frames); id++)
		buffer_printf(json, "%s[%" PRIu32 ",%d,-1,0,-1]", id ? "," : "", id,
			      view_frame(view, id)->kind);
	buffer_printf(json,
		      "],\"contexts\":[],\"files\":[],\"lines\":[],\"answers\":false,"
		      "\"listings\":[],\"grain\":0,\"diff\":{\"rows\":%" PRIu64 ",\"unit\":\"%s\",",
		      rows, diff_unit(diff) ? diff_unit(diff) : "");
	put_sides(json, diff);
	put_significance(json, diff);
	buffer_text(json, "}}");
	for (uint32_t id = 0; id < dict_count(&view->paths); id++)
		for (uint32_t side = BEFORE; side <= AFTER; side++)
			json->failed |= diff->weights[id][side] &&
					!vec_push(&data->samples,
						  (struct html_sample){
							  id, side, diff->weights[id][side], 0 });
	return json->failed ? error_nomem() : NULL;
}
