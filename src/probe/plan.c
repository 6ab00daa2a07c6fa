#include "probe/plan.h"

#include <inttypes.h>

#include "abi/arch.h"
#include "base/nearest.h"

static const uint8_t argument_words[] = ARGUMENT_WORDS, go_argument_words[] = GO_ARGUMENT_WORDS;

bool plan_call(const struct planner *planner, struct probed_call call, uprobe_vec *uprobes,
	       uint64_t *ns)
{
	const struct lead *lead = &call.point->lead;
	/* Only by its cookie can the program tell how far a probe was moved. */
	bool emulated = lead->emulated && lead->intact >= call.arguments &&
			(!lead->size || attach_features().cookies);
	struct uprobe uprobe = { .site = call.site,
				 .lead = emulated ? lead->size : 0,
				 .entry = call.entry };

	uprobe.offset = call.point->offset + uprobe.lead;
	*ns += emulated ? planner->costs.emulated : planner->costs.stepped;
	if (!vec_push(uprobes, uprobe))
		return false;
	if (call.way == RETURN_UNSEEN)
		return true;
	if (call.way == RETURN_BY_PROBE) {
		*ns += planner->costs.returned;
		uprobe.entry = ENTRY_RETURNED;
		return vec_push(uprobes, uprobe);
	}
	*ns += RETURNS_ARE_EMULATED ? planner->costs.emulated : planner->costs.stepped;
	vec_each(offset, &call.point->returns)
		if (!vec_push(uprobes, (struct uprobe){ *offset, .site = call.site,
							.entry = ENTRY_RETURNING }))
			return false;
	return true;
}

static struct error *no_match(const struct planner *planner, const struct probed_binary *binary,
			      const char *pattern, const struct points *points)
{
	bool usdt = planner->spec->source == PROBE_USDT;

	return nearest_hint(error_usage("%s has no %s %s", binary->path,
					usdt ? "USDT probe" : "function", pattern),
			    &points->nearest,
			    usdt ? "stacktally list -p PID shows those of a process" :
				   "if it is stripped, give its debug file with --debug-dir");
}

static struct error *plan_usdt(const struct planner *planner, const struct point *point,
			       uprobe_vec *uprobes)
{
	const struct point_argument *argument = &point->argument;
	struct uprobe uprobe = { point->offset, point->semaphore, .entry = ENTRY_HIT };
	struct probe_site site = { 0 };

	if (planner->spec->argument && argument->place == ARGUMENT_UNKNOWN)
		return error_new(
			"the USDT probe %.200s has no arg%u that can be read; choose another, "
			"or leave out --weight",
			point->name, planner->spec->argument);
	if (planner->spec->argument)
		site = (struct probe_site){ .constant = argument->value,
					    .offset = argument->reg,
					    .place = argument->place == ARGUMENT_CONSTANT ?
							     VALUE_CONSTANT :
						     argument->place == ARGUMENT_REGISTER ?
							     VALUE_IN_CONTEXT :
							     VALUE_IN_MEMORY,
					    .size = argument->size,
					    .is_signed = argument->is_signed };
	TRY(probe_sites_add(planner->sites, site, point->name, &uprobe.site));
	return vec_push(uprobes, uprobe) ? NULL : error_nomem();
}

/* Go's have their package in their name, unlike the C functions that are linked with them. */
static bool is_gos(const struct points *points, const struct point *point)
{
	return points->go && strchr(point->name, '.');
}

/*
 * A return probe replaces the return address on the stack. That kills a program that reads its own
 * stack, as Go's runtime or an exception does, and any unknown callee may.
 */
static bool can_be_timed(const struct point *point)
{
	return point->all_returns && !point->lead.loops;
}

static const char *why_untimed(const struct point *point)
{
	return point->all_returns ?
		       "a loop begins at its first instruction" :
		       "it can leave by a jump, and a return probe could crash the program";
}

static struct error *plan_function(const struct planner *planner, const struct points *points,
				   const struct point *point, struct plan *plan)
{
	const struct probe_spec *spec = planner->spec;
	const uint8_t *words = is_gos(points, point) ? go_argument_words : argument_words;
	struct probe_site site = { 0 };
	struct probed_call call = { point, ENTRY_HIT, .arguments = spec->argument };

	if (spec->argument)
		site = site_in_register(words[spec->argument - 1]);
	if (spec->weight == WEIGH_TIME) {
		site.goroutine = is_gos(points, point);
		call.entry = ENTRY_CALL;
		call.way = RETURN_BY_INSTRUCTIONS;
	}
	TRY(probe_sites_add(planner->sites, site, "", &call.site));
	return plan_call(planner, call, &plan->uprobes, &plan->hit_ns) ? NULL : error_nomem();
}

struct error *plan_matches(const struct planner *planner, const struct probed_binary *binary,
			   const char *pattern, struct plan *plan)
{
	const struct probe_spec *spec = planner->spec;
	const struct point_query query = { .usdt = spec->source == PROBE_USDT,
					   .patterns = &pattern,
					   .pattern_count = 1,
					   .argument = spec->argument,
					   .returns = true,
					   .most = MAX_PROBES };
	scoped(points_free) struct points points = { 0 };
	const struct point *untimed = NULL, *looping = NULL;
	size_t left_out = 0;

	TRY(points_find(planner->jobs, binary->fd, binary->path, binary->pid, &query, &points));
	if (!points.matches)
		return no_match(planner, binary, pattern, &points);
	if (points.matches > MAX_PROBES)
		return error_usage("%s matches %" PRIu64
				   " places in %s, and %d can be probed; narrow it",
				   pattern, points.matches, binary->path, MAX_PROBES);
	vec_each(point, &points.all) {
		looping = point->lead.loops ? point : looping;
		if (query.usdt) {
			TRY(plan_usdt(planner, point, &plan->uprobes));
		} else if (spec->weight != WEIGH_TIME || can_be_timed(point)) {
			TRY(plan_function(planner, &points, point, plan));
		} else {
			untimed = point;
			left_out++;
		}
	}
	/* A USDT probe is a no-op. */
	plan->hit_ns = query.usdt ? planner->costs.emulated :
				    plan->hit_ns / MAX(points.all.len - left_out, 1);
	if (untimed && left_out == points.all.len)
		return error_new("cannot time %.200s in %s: %s; time its caller or its callee, or "
				 "leave out --weight",
				 untimed->name, binary->path, why_untimed(untimed));
	if (untimed)
		warn_with(planner->warn, "%zu of %zu functions are not timed, such as %.200s: %s",
			  left_out, points.all.len, untimed->name, why_untimed(untimed));
	if (looping && spec->weight != WEIGH_TIME)
		warn_with(planner->warn,
			  "a loop in %.200s begins at its first instruction, so each turn counts "
			  "as a call; "
			  "probe its caller for an exact count",
			  looping->name);
	return NULL;
}
