#include "cli/inputs.h"

#include <signal.h>
#include <sys/stat.h>

#include "cli/print.h"
#include "host/open.h"
#include "load/glance.h"
#include "profile/answers.h"
#include "profile/slices.h"

#define SHORTEST_GAP (SECOND / 2)
#define LISTED_GAPS 10
#define MANY_FILES 100
/* Their pids may still live, and lead a listing to the binaries in a container. */
#define RECENT_FILES 16

/* Those of the page, and those that profile/answers.h reads. */
static const char *const wait_labels[] = { "container", "host",	  STATE_LABEL, "pid",
					   "tid",	"thread", NULL };

struct error *inputs_prepare(struct options *options, struct outputs *outputs)
{
	size_t standard = 0;

	for (char *const *path = options->operands; *path; path++)
		standard += !strcmp(*path, "-");
	if (standard > 1)
		return error_usage("standard input can be read only once; give - once");
	if (signal(SIGPIPE, SIG_IGN) == SIG_ERR || signal(SIGXFSZ, SIG_IGN) == SIG_ERR)
		return error_os(errno, "ignore signals");
	descriptors_raise();
	return outputs_open(outputs, options);
}

struct error *inputs_select(char *const *paths, size_t count, const char *since, const char *until,
			    selection *files)
{
	bool offsets = is_offset(since) || is_offset(until);
	struct time_range range;
	const char *bad = offsets ? offsets_parse(since, until, &range) :
				    range_parse(since, until, clock_ns(CLOCK_REALTIME), &range);

	if (bad && offsets)
		return error_usage("bad time '%.80s'; from a profile's start, write both ends "
				   "as " OFFSET_FORMS,
				   bad);
	if (bad)
		return error_usage("bad time '%.80s'; write it as " MOMENT_FORMS, bad);
	if (since && until && range.since >= range.until)
		return error_usage("the range from %.40s to %.40s is empty; give an end that is "
				   "after its start",
				   since, until);
	TRY(selection_make(files, (const char *const *)paths, count, offsets ? ALL_TIME : range));
	if (offsets)
		files->offsets = range;
	return NULL;
}

bool inputs_want_slices(const struct outputs *outputs)
{
	vec_each(output, &outputs->all)
		if (output->format == format_named("html"))
			return true;
	return false;
}

static void show_progress(size_t done, size_t files)
{
	static uint64_t next;
	char text[80];

	if (done == files) {
		print_progress(NULL);
	} else if (files >= MANY_FILES && (!done || now_ns() >= next)) {
		next = now_ns() + SECOND / 5;
		snprintf(text, sizeof(text), "reading file %zu of %zu (%zu%%)", done + 1, files,
			 100 * done / files);
		print_progress(text);
	}
}

/* Whether an option names @key, or with @other any label but that. */
static bool names_label(const struct options *options, const char *key, bool other)
{
	bool found = false;

	vec_each(named, &options->write.view.group_by)
		found |= !strcmp(*named, key) != other;
	vec_each(condition, &options->filter.where)
		found |= !strcmp(condition->key, key) != other;
	return found;
}

struct load_options inputs_loading(const struct options *options)
{
	return (struct load_options){
		.event = options->event,
		.frequency = options->frequency,
		.naming = &options->sampler.naming,
		.warn = print_warning,
		.trim = (options->sampler.naming.no_inline ? TRIM_INLINED : 0) |
			(options->user ? TRIM_KERNEL : 0) | (options->kernel ? TRIM_USER : 0),
		.slice = options->sampler.slice,
		.needs_time = options->spikes ? "--spikes" : NULL,
		.root = options->root,
		.needs_labels = names_label(options, "process", true),
		.progress = show_progress,
	};
}

/* @more ends with NULL, and may be that. */
static bool add_keys(string_vec *keys, const char *const *more)
{
	for (; more && *more; more++)
		if (!vec_push(keys, *more))
			return false;
	return true;
}

struct error *inputs_load_keys(const struct options *options, struct load_options loading,
			       const char *const *more, selection *files, struct profile *profile)
{
	autovec string_vec keys = { 0 };
	bool room =
		add_keys(&keys, (const char *[]){ "process", SERVICE_KEY, SLICE_LABEL, NULL }) &&
		add_keys(&keys, more);

	vec_each(key, &options->write.view.group_by)
		room = room && vec_push(&keys, *key);
	vec_each(condition, &options->filter.where)
		room = room && vec_push(&keys, condition->key);
	loading.keys = &keys;
	return room ? load_selection(files, &loading, profile) : error_nomem();
}

/* Goes by the first that can be read, and read again. Loading them all will tell of errors. */
static bool are_waits(const selection *files, const char *event)
{
	static const struct naming_options naming;
	const struct load_options quietly = { .event = event, .naming = &naming };

	vec_each(file, files) {
		scoped(profile_free) struct profile profile = { 0 };
		struct error *error;
		struct stat status;

		if (!strcmp(file->path, "-") || stat(file->path, &status) ||
		    !S_ISREG(status.st_mode))
			continue;
		error = load_profiles((const char *[]){ file->path }, 1, &quietly, &profile);
		if (!error)
			return profile_has_answers(&profile);
		error_free(error);
	}
	return false;
}

static struct error *find_churn(const struct options *options, const selection *files,
				struct churn *churn)
{
	TRY(churn_find(churn, files, options->event));
	for (struct churn_label *label = churn->of; label < churn->of + CHURN_KEYS; label++) {
		label->merged &= !names_label(options, label->key, false);
		if (label->merged)
			print_note("many %ss are short-lived, and the page has those %s; a shorter "
				   "range tells them apart",
				   label->key,
				   label->instead ? "as " SHORT_LIVED :
						    "by their processes' names");
	}
	return NULL;
}

struct error *inputs_load(const struct options *options, const struct outputs *outputs,
			  selection *files, struct profile *profile)
{
	struct load_options loading = inputs_loading(options);
	bool page = !outputs->of_diff && inputs_want_slices(outputs), whole = options->wire;
	const char *const *labels = page ? page_labels : NULL;
	scoped(churn_free) struct churn churn = { 0 };
	bool answers = page, by_service;

	loading.slices = options->slices || page;
	loading.likes_time = loading.slices || names_label(options, OFFSET_LABEL, false);
	loading.whole = RECENT_FILES;
	vec_each(output, &outputs->all) {
		whole |= output->format->has_labels;
		answers |= !outputs->of_diff && output->format->write == text_write;
	}
	if (page && !whole && files->len > 1 && files->at->dump.format) {
		TRY(find_churn(options, files, &churn));
		TRY(glance_for_services(files, options->event, &by_service));
		loading.churn = &churn;
		loading.needs_labels |= by_service;
	}
	/* Only waits are worth the memory that it takes to tell threads apart. */
	if (!whole && answers && files->len > RECENT_FILES && are_waits(files, options->event))
		labels = wait_labels;
	return whole ? load_selection(files, &loading, profile) :
		       inputs_load_keys(options, loading, labels, files, profile);
}

static bool was_read(const struct selected *file)
{
	return file->dump.format && file->end;
}

static void tell_gaps(const selection *files)
{
	char from[MOMENT_SIZE], to[MOMENT_SIZE], length[MOMENT_SIZE];
	scoped(dict_free) struct dict ends = DICT_OF(uint64_t); /* for each host */
	size_t gaps = 0;

	vec_each(file, files) {
		uint64_t *end = was_read(file) ?
					dict_put(&ends, file->dump.host, strlen(file->dump.host)) :
					NULL;

		if (end && *end && file->start > *end + SHORTEST_GAP && ++gaps <= LISTED_GAPS)
			print_detail("gap: %s from %s to %s on %s",
				     duration_print(file->start - *end, length),
				     moment_print(*end + SECOND / 2, from),
				     moment_print(file->start, to), file->dump.host);
		if (end)
			*end = MAX(*end, file->end);
	}
	if (gaps > LISTED_GAPS)
		print_detail("and %zu more gaps", gaps - LISTED_GAPS);
}

void inputs_describe(const char *what, const selection *files)
{
	char from[MOMENT_SIZE], to[MOMENT_SIZE], length[MOMENT_SIZE];
	uint64_t start = UINT64_MAX, end = 0, longest = 0, until;
	bool listed = false;
	size_t count = 0;

	vec_each(file, files) {
		if (!was_read(file))
			continue;
		count++;
		longest = MAX(longest, file->end - file->start);
		listed |= file->listed;
		start = MIN(start, file->start);
		end = MAX(end, file->end);
	}
	if (!listed && count < 2)
		return;
	print_note("%s%zu interval%s from %s to %s (%s)", what, count, count == 1 ? "" : "s",
		   moment_print(start, from), moment_print(end + SECOND / 2, to),
		   duration_print(end - start, length));
	/* An interval that began before the range is not in it, nor is one still under way. */
	until = MIN(files->range.until, clock_ns(CLOCK_REALTIME));
	if (files->range.since && start > files->range.since + longest)
		print_detail("gap: %s from the range's start at %s",
			     duration_print(start - files->range.since, length),
			     moment_print(files->range.since, from));
	tell_gaps(files);
	if (range_is_bounded(files->range) && until > end + 2 * longest)
		print_detail("gap: %s up to the range's end at %s",
			     duration_print(until - end, length), moment_print(until, to));
}
