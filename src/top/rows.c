#include "top/rows.h"

#include "profile/answers.h"

#include "profile/units.h"

#define HOST_CONTAINER "[host]"
#define NO_CALLER "[no caller]"
#define NO_CALLEE "[itself]"

const char *const order_names[ORDER_COUNT] = { "self", "total", "address", "none" };

struct counter {
	const struct profile *profile;
	const struct row_query *query;
	struct dict rows; /* what row_is() compares, as interned addresses, to a struct row */
	uint32_t sample;
	struct amount amount;
};

/* A sample counts once towards a total, however often it recurses. */
static void count(struct counter *counter, const struct row *seen, bool self)
{
	const uintptr_t key[] = { (uintptr_t)seen->name, (uintptr_t)seen->detail,
				  (uintptr_t)seen->file, seen->line };
	struct row *row = dict_put(&counter->rows, key, sizeof(key));

	if (!row)
		return;
	if (!row->name) {
		*row = *seen;
		row->arrival = dict_count(&counter->rows);
	}
	row->address = MIN(row->address, seen->address);
	if (self)
		amount_add(&row->self, counter->amount);
	if (row->last_sample != counter->sample + 1)
		amount_add(&row->total, counter->amount);
	row->last_sample = counter->sample + 1;
}

struct row row_of(const struct profile *profile, const struct profile_location *location,
		  size_t line)
{
	struct identity identity = profile_identity(profile, location, line);
	uint32_t source = profile_function(profile, location->lines[line].function)->file;

	return (struct row){ .name = profile_string(profile, identity.name),
			     .detail = base_name(profile_string(profile, identity.object_path)),
			     .file = profile_string(profile, identity.file),
			     .line = identity.first_line,
			     .source = source ? profile_string(profile, source) : NULL,
			     .address = location->address,
			     .kernel = location->kind == FRAME_KERNEL };
}

bool row_is(const struct row *a, const struct row *b)
{
	return a->line == b->line && !strcmp(a->name, b->name) && !strcmp(a->detail, b->detail) &&
	       !strcmp(a->file ? a->file : "", b->file ? b->file : "");
}

/*
 * For callers, a row's self is the time in which the function that it called was the innermost. For
 * callees, it is the time in which the row's own was.
 */
static bool count_frames(struct counter *counter, const uint32_t *stack, size_t depth)
{
	const struct row_query *query = counter->query;
	const struct row subject = { query->function, query->binary, query->file,
				     .line = query->line };
	struct row callee = { .name = NO_CALLEE, .detail = "" };
	bool after_match = false, matched = !query->function;
	size_t position = 0, lines;

	for (size_t i = 0; i < depth; i++) {
		const struct profile_location *location =
			profile_location(counter->profile, stack[i], &lines);

		for (size_t line = 0; line < lines; line++, position++) {
			struct row row = row_of(counter->profile, location, line);
			bool match = query->function && row_is(&row, &subject);

			if (query->kind == ROWS_FUNCTIONS || after_match)
				count(counter, &row, position == after_match);
			if (query->kind == ROWS_CALLEES && match)
				count(counter, &callee, position <= 1);
			if (query->kind == ROWS_CALLEES)
				callee = row;
			after_match = query->kind == ROWS_CALLERS && match;
			matched |= match;
		}
	}
	if (after_match)
		count(counter, &(struct row){ .name = NO_CALLER, .detail = "" }, position == 1);
	return matched;
}

static const char *label_or(const struct counter *counter, const char *key, const char *otherwise)
{
	const char *value = profile_label(
		counter->profile, profile_sample(counter->profile, counter->sample)->labels, key);

	return value ? value : otherwise;
}

static const char *name_of_container(const struct counter *counter)
{
	return label_or(counter, "pod_name",
			label_or(counter, "container_name", label_or(counter, "pod", "")));
}

static bool differs(const char *wanted, const char *value)
{
	return wanted && strcmp(wanted, value) != 0;
}

static bool count_sample(struct counter *counter, const uint32_t *stack, size_t depth)
{
	const char *process = label_or(counter, "process", "?"),
		   *pid = label_or(counter, "pid", "");
	const char *container = label_or(counter, "container", HOST_CONTAINER);
	const struct row_query *query = counter->query;

	if (differs(query->pid, pid) || differs(query->process, process) ||
	    differs(query->container, container))
		return false;
	if (query->kind == ROWS_PROCESSES)
		count(counter,
		      &(struct row){ .name = process,
				     .detail = pid,
				     .address = strtoull(pid, NULL, 10),
				     .numbered = true },
		      true);
	else if (query->kind == ROWS_CONTAINERS)
		count(counter,
		      &(struct row){ .name = container, .detail = name_of_container(counter) },
		      true);
	else
		return count_frames(counter, stack, depth);
	return true;
}

static int compare_rows(const void *left, const void *right, void *context)
{
	enum row_order order = *(const enum row_order *)context;
	const struct row *a = left, *b = right;
	int by_self = COMPARE(b->self.weight, a->self.weight),
	    by_total = COMPARE(b->total.weight, a->total.weight);
	int by_detail = strcmp(a->detail, b->detail), result;

	if (order == ORDER_NONE)
		return COMPARE(a->arrival, b->arrival);
	/* Each binary has addresses of its own. The kernel shares its with the modules. */
	if (order == ORDER_ADDRESS && a->kernel != b->kernel)
		result = a->kernel - b->kernel;
	else if (order == ORDER_ADDRESS)
		result = by_detail && !a->kernel && !a->numbered ? by_detail :
								   COMPARE(a->address, b->address);
	else if (order == ORDER_SELF)
		result = by_self ? by_self : by_total;
	else
		result = by_total ? by_total : by_self;
	if (!result)
		result = strcmp(a->name, b->name);
	if (!result)
		result = by_detail;
	return result ? result : COMPARE(a->arrival, b->arrival);
}

/* Only rows that share their name keep their source. In a part of all rows, any script's may. */
static bool drop_sources(struct dict *rows, bool partial)
{
	scoped(dict_free) struct dict names = DICT_OF(uint64_t);

	for (uint32_t id = 0; id < dict_count(rows); id++)
		dict_tally(&names, dict_key(rows, id), sizeof(uintptr_t), 1);
	for (uint32_t id = 0; id < dict_count(rows) && !names.failed; id++) {
		struct row *row = dict_value(rows, id);
		uint32_t name = dict_find(&names, dict_key(rows, id), sizeof(uintptr_t));

		if (dict_total(&names, name) < 2 && !(partial && row->file && *row->file))
			row->source = NULL;
	}
	return !names.failed;
}

struct error *rows_build(struct rows *rows, const struct profile *profile,
			 const struct row_query *query, const struct top_settings *settings,
			 const char *filter)
{
	struct counter counter = { profile, query, DICT_OF(struct row), 0, { 0 } };
	enum row_order order =
		query->function && settings->sort == ORDER_SELF ? ORDER_TOTAL : settings->sort;
	const struct unit *unit = unit_of_counts(profile);
	bool room;

	rows->order = order;
	rows->all.len = 0;
	rows->whole = rows->shown = (struct amount){ 0 };
	for (; counter.sample < dict_count(&profile->samples); counter.sample++) {
		size_t depth, wakers;
		const uint32_t *stack = profile_stack(
			profile, profile_sample(profile, counter.sample)->stack, &depth);

		counter.amount = *profile_amount(profile, counter.sample);
		if (!depth || !counter.amount.count)
			continue;
		amount_add(&rows->whole, counter.amount);
		wakers = count_wakers(profile, stack, depth);
		if (count_sample(&counter, stack + wakers, depth - wakers))
			amount_add(&rows->shown, counter.amount);
	}
	room = !counter.rows.failed && drop_sources(&counter.rows, query->function);
	for (uint32_t id = 0; room && id < dict_count(&counter.rows); id++) {
		const struct row *row = dict_value(&counter.rows, id);
		struct amount amount = order == ORDER_TOTAL ? row->total : row->self;

		if ((unit ? amount.weight / unit->period : amount.count) >= settings->min_count &&
		    (strcasestr(row->name, filter) || strcasestr(row->detail, filter)))
			room = vec_push(&rows->all, *row);
	}
	dict_free(&counter.rows);
	if (rows->all.len > 1)
		qsort_r(rows->all.at, rows->all.len, sizeof(struct row), compare_rows, &order);
	if (settings->rows)
		rows->all.len = MIN(rows->all.len, settings->rows);
	return room ? NULL : error_nomem();
}
