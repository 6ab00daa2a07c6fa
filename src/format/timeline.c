#include "format/timeline.h"

#include <inttypes.h>

#include "base/moment.h"
#include "base/text.h"
#include "profile/units.h"

#define PROCESS_WIDTH 16
#define FUNCTION_WIDTH 120

void timeline_head(FILE *out, const struct profile *profile, uint64_t start, int host_width)
{
	const struct unit *unit = profile ? unit_of(profile) : NULL;
	char time[MOMENT_SIZE];

	fprintf(out, "%-*s  %-*s%7s %9s%s  %6s %-*s  %6s %s\n",
		(int)strlen(moment_print(start, time)), "Start", host_width ? host_width + 1 : 0,
		host_width ? "Host" : "", "Seconds", unit ? unit->title : "Samples",
		unit ? "" : "   Cores", "Share", PROCESS_WIDTH, "Top process", "Self",
		"Top function");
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

static void tally(const struct profile *profile, struct dict *processes, struct dict *functions)
{
	for (uint32_t id = 0; id < dict_count(&profile->samples); id++) {
		const struct profile_sample *sample = profile_sample(profile, id);
		const char *process = profile_label(profile, sample->labels, "process"), *function;
		uint64_t weight = profile_amount(profile, id)->weight;
		size_t depth;
		const uint32_t *stack = profile_stack(profile, sample->stack, &depth);

		if (!weight || (process && !strcmp(process, "swapper")))
			continue;
		if (process)
			dict_tally(processes, process, strlen(process), weight);
		if (!depth)
			continue;
		function = profile_function_name(
			profile, profile_location(profile, *stack, NULL)->lines->function);
		dict_tally(functions, function, strlen(function), weight);
	}
}

struct error *timeline_row(FILE *out, const struct profile *profile, uint64_t start,
			   const char *host, int host_width)
{
	scoped(dict_free) struct dict processes = DICT_OF(uint64_t), functions = DICT_OF(uint64_t);
	char time[MOMENT_SIZE], seconds[24] = "-", cores[24] = "-", spelt[SPELT_SIZE];
	const struct unit *unit = unit_of(profile);
	struct amount total = profile_total(profile);
	uint64_t busy = profile_busy_weight(profile);

	tally(profile, &processes, &functions);
	if (processes.failed || functions.failed)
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
	print_top(out, &processes, busy, PROCESS_WIDTH, true);
	print_top(out, &functions, busy, FUNCTION_WIDTH, false);
	fputc('\n', out);
	return NULL;
}
