#include "format/timeline.h"

#include <inttypes.h>

#include "base/moment.h"
#include "base/text.h"
#include "profile/units.h"

#define PROCESS_WIDTH 16
#define KEY_WIDTH 28
#define ID_WIDTH 12
#define FUNCTION_WIDTH 120

static size_t width_of(const char *key)
{
	static const char *const narrow[] = {
		"process", "thread", "pid", "tid", "container", "pod"
	};

	for (size_t i = 0; i < COUNT_OF(narrow); i++)
		if (!strcmp(key, narrow[i]))
			return PROCESS_WIDTH;
	return KEY_WIDTH;
}

static size_t group_width(const struct timeline *timeline)
{
	size_t width = 0;

	vec_each(key, timeline->keys)
		width += !!width + width_of(*key);
	return width;
}

struct error *timeline_head(struct timeline *timeline, const struct profile *profile,
			    uint64_t start)
{
	const struct unit *unit = profile ? unit_of(profile) : NULL;
	autovec struct buffer title = { 0 };
	int host_width = timeline->host_width;
	char time[MOMENT_SIZE];

	if (timeline->has_head)
		return NULL;
	timeline->has_head = true;
	fprintf(timeline->out, "%-*s  %-*s%7s %9s%s", (int)strlen(moment_print(start, time)),
		"Start", host_width ? host_width + 1 : 0, host_width ? "Host" : "", "Seconds",
		unit ? unit->title : "Samples", unit ? "" : "   Cores");
	vec_each(key, timeline->keys) {
		buffer_text(&title, title.len ? " " : "Top ");
		text_clean(&title, *key);
	}
	if (title.len)
		fprintf(timeline->out, "  %6s %-*s", "Share", (int)group_width(timeline),
			buffer_string(&title));
	fprintf(timeline->out, "  %6s %s\n", "Self", "Top function");
	return title.failed ? error_nomem() : NULL;
}

static void print_top(FILE *out, const struct dict *weights, uint64_t total, size_t width,
		      bool padded)
{
	autovec struct buffer name = { 0 };
	uint32_t top = 0;

	for (uint32_t id = 1; id < dict_count(weights); id++)
		if (dict_total(weights, id) > dict_total(weights, top))
			top = id;
	text_clean(&name, dict_count(weights) ? dict_key(weights, top) : "-");
	if (dict_count(weights) && total)
		fprintf(out, "  %5.1f%%", percent_of(dict_total(weights, top), total));
	else
		fprintf(out, "  %6s", "-");
	fprintf(out, " %-*.*s", padded ? (int)width : 0, text_fit(buffer_string(&name), width),
		buffer_string(&name));
}

/* A path's end says most, as in a cgroup's. */
static void add_value(struct buffer *name, const char *key, const char *value)
{
	size_t len = strlen(value), width = width_of(key);
	bool is_id = !strcmp(key, "container") || !strcmp(key, "pod");

	if (name->len)
		buffer_byte(name, ' ');
	if (*value == '/' && len > width && (value[len - width + 3] & 0xc0) != 0x80)
		buffer_printf(name, "...%s", value + len - width + 3);
	else
		buffer_add(name, value, is_id ? MIN(len, ID_WIDTH) : len);
}

static bool tally_groups(const struct timeline *timeline, const struct profile *profile,
			 const uint64_t *by_labels, struct dict *groups)
{
	autovec struct buffer name = { 0 };

	for (uint32_t id = 0; id < dict_count(&profile->label_sets); id++) {
		if (!by_labels[id])
			continue;
		name.len = 0;
		vec_each(key, timeline->keys)
			add_value(&name, *key, profile_group(profile, id, *key));
		dict_tally(groups, name.at, name.len, by_labels[id]);
	}
	return !name.failed && !groups->failed;
}

/* A function's key begins with its name. */
static bool tally(const struct timeline *timeline, const struct profile *profile,
		  struct dict *groups, struct dict *functions)
{
	autofree uint64_t *by_labels =
		calloc(dict_count(&profile->label_sets) + 1, sizeof(*by_labels));
	autovec struct buffer key = { 0 };

	for (uint32_t id = 0; by_labels && id < dict_count(&profile->samples); id++) {
		const struct profile_sample *sample = profile_sample(profile, id);
		const char *process = profile_label(profile, sample->labels, "process");
		uint64_t weight = profile_amount(profile, id)->weight;
		size_t depth;
		const uint32_t *stack = profile_stack(profile, sample->stack, &depth);
		struct identity leaf;

		if (!weight || (process && !strcmp(process, "swapper")))
			continue;
		by_labels[sample->labels] += weight;
		if (!depth)
			continue;
		leaf = profile_identity(profile, profile_location(profile, *stack, NULL), 0);
		key.len = 0;
		buffer_cstring(&key, profile_string(profile, leaf.name));
		buffer_add(&key, &leaf, sizeof(leaf));
		dict_tally(functions, key.at, key.len, weight);
	}
	return by_labels && !key.failed && !functions->failed &&
	       tally_groups(timeline, profile, by_labels, groups);
}

struct error *timeline_row(struct timeline *timeline, const struct profile *profile, uint64_t start,
			   const char *host)
{
	scoped(dict_free) struct dict groups = DICT_OF(uint64_t), functions = DICT_OF(uint64_t);
	char time[MOMENT_SIZE], seconds[24] = "-", cores[24] = "-", spelt[SPELT_SIZE];
	const struct unit *unit = unit_of(profile);
	struct amount total = profile_total(profile);
	uint64_t busy = profile_busy_weight(profile);
	int host_width = timeline->host_width;
	FILE *out = timeline->out;

	TRY(timeline_head(timeline, profile, start));
	if (!tally(timeline, profile, &groups, &functions))
		return error_nomem();
	if (profile->duration_ns)
		snprintf(seconds, sizeof(seconds), "%.1f", (double)profile->duration_ns / SECOND);
	if (profile_cores(profile, 0) >= 0)
		snprintf(cores, sizeof(cores), "%.2f", profile_cores(profile, (double)busy));
	fprintf(out, "%s  %-*s%7s %9s", moment_print(start, time), host_width ? host_width + 1 : 0,
		host_width ? host : "", seconds,
		unit_spell_cell(unit, unit ? total.weight : total.count, spelt));
	if (!unit)
		fprintf(out, " %7s", cores);
	if (timeline->keys->len)
		print_top(out, &groups, busy, group_width(timeline), true);
	print_top(out, &functions, busy, FUNCTION_WIDTH, false);
	fputc('\n', out);
	return NULL;
}
