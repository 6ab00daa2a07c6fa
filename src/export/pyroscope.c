/* What Pyroscope takes. tests/harness/ingest.py says where in its source each rule is. */
#include <ctype.h>
#include <inttypes.h>

#include "export/exporter.h"
#include "format/in_memory.h"
#include "format/protobuf.h"
#include "profile/merge.h"
#include "profile/units.h"

#define MAX_SERIES_LABELS 30
#define FIXED_LABELS 5 /* __name__, __delta__, pyroscope_spy, service_name and host */
#define TIMEOUT (30 * SECOND)
#define SPY "stacktally"
#define INGEST "/ingest"
/* /ingest files all that has "cpu" in its type under process_cpu. This route takes our name. */
#define PUSHER "/push.v1.PusherService/Push"

/* clang-format off */
enum { REQUEST_SERIES = 1 };
enum { SERIES_LABEL = 1, SERIES_SAMPLE };
enum { PAIR_NAME = 1, PAIR_VALUE };
enum { SAMPLE_PROFILE = 1 };
/* clang-format on */

/* What the parts of one group have in common. */
struct series {
	const struct push_job *job;
	const struct profile *profile;
	const char *service;
	bool named; /* it goes to PUSHER */
};

static struct error *check(const struct push_settings *settings)
{
	if (settings->url)
		TRY(push_url_check(settings->url, "--push", "https://pyroscope.example:4040"));
	return push_settings_check(settings);
}

static bool is_by_service(const struct push_settings *settings)
{
	const char *name = push_label(settings, SERVICE_NAME);

	return name && !strcmp(name, OWN_SERVICE);
}

/* Whether a --label is one of FIXED_LABELS. */
static bool is_fixed(const char *label)
{
	return starts_with(label, "host=") || starts_with(label, SERVICE_NAME "=");
}

/* The server lets a series' label hide a sample's. That one is renamed, as Prometheus would. */
static bool add_label(sent_label_vec *labels, const struct push_settings *settings, const char *key)
{
	size_t room = MAX_SERIES_LABELS - FIXED_LABELS;

	vec_each(label, &settings->labels)
		room -= !is_fixed(*label);
	return labels->len >= room || !strcmp(key, "host") ||
	       sent_label_add(labels, (struct sent_label){
					      key, push_label(settings, key) ? "exported_" : "",
					      is_by_service(settings) && !strcmp(key, "service") });
}

/* Each set of labels is a series there, so PIDs and threads are sent only on request. */
static bool choose_labels(sent_label_vec *labels, const struct push_settings *settings,
			  const string_vec *group_by)
{
	static const char *const first[] = { "process", "container", "pod" };
	static const char *const last[] = { "service", "namespace", "pod_name", "container_name",
					    "unit" };
	bool done = !is_by_service(settings) || add_label(labels, settings, "service");

	for (size_t i = 0; i < COUNT_OF(first); i++)
		done &= add_label(labels, settings, first[i]);
	vec_each(key, group_by)
		done &= add_label(labels, settings, *key);
	for (size_t i = 0; i < COUNT_OF(last); i++)
		done &= add_label(labels, settings, last[i]);
	return done;
}

void pyroscope_warn(const struct push_settings *settings, const string_vec *group_by, warn_fn *warn)
{
	autovec sent_label_vec labels = { 0 };

	if (!choose_labels(&labels, settings, group_by))
		warn_of(warn, error_nomem());
	vec_each(label, &labels)
		if (*label->prefix)
			warn_with(warn,
				  "--label %s takes the name of the samples' own label, which "
				  "Pyroscope gets as %s%s; give yours another key",
				  label->key, label->prefix, label->key);
}

/* /ingest refuses a type with a dash, and takes any that holds "cpu" for CPU time. */
static void mend_type(struct profile *profile)
{
	const char *type = profile_string(profile, profile->type);
	autovec struct buffer mended = { 0 };

	if (!strcmp(type, "cpu"))
		return;
	for (; *type; type++) {
		if (starts_with(type, "cpu")) {
			buffer_text(&mended, "core");
			type += strlen("cpu") - 1;
		} else {
			buffer_byte(&mended, isalnum((unsigned char)*type) ? *type : '_');
		}
	}
	profile->type = profile_add_string(profile, buffer_string(&mended));
	profile->failed |= mended.failed;
}

/* gzip ends with the length of what it holds. */
static uint32_t unzipped_size(const struct buffer *body)
{
	struct cursor end = cursor_over(body->at + body->len - 4, 4);

	return cursor_u32(&end);
}

static const char *host_of(const struct push_job *job)
{
	const char *given = push_label(job->settings, "host");

	return given ? given : job->host;
}

static void write_query(struct buffer *path, const struct series *series)
{
	const struct profile *whole = series->job->profile;
	uint64_t from = whole->start_ns / SECOND,
		 until = (whole->start_ns + whole->duration_ns) / SECOND;
	autovec struct buffer name = { 0 };

	buffer_printf(&name, "%s{host=%s", series->service, host_of(series->job));
	vec_each(label, &series->job->settings->labels)
		if (!is_fixed(*label))
			buffer_printf(&name, ",%s", *label);
	buffer_byte(&name, '}');
	buffer_text(path, INGEST "?name=");
	http_escape(path, buffer_string(&name));
	buffer_printf(path, "&from=%" PRIu64 "&until=%" PRIu64 "&format=pprof&spyName=" SPY, from,
		      MAX(until, from + 1));
	path->failed |= name.failed;
}

/* @key ends at a =, if it has one. */
static void put_pair(struct buffer *to, const char *key, const char *value)
{
	autovec struct buffer pair = { 0 }, text = { 0 };

	buffer_add(&text, key, strcspn(key, "="));
	protobuf_message(&pair, PAIR_NAME, &text);
	buffer_text(&text, value);
	protobuf_message(&pair, PAIR_VALUE, &text);
	protobuf_message(to, SERIES_LABEL, &pair);
}

/* Makes a pprof file a request for PUSHER, with the labels that INGEST would give it. */
static void wrap(struct buffer *body, const struct series *series)
{
	autovec struct buffer message = { 0 }, sample = { 0 };

	put_pair(&message, "__name__", profile_string(series->profile, series->profile->type));
	put_pair(&message, "__delta__", "false");
	put_pair(&message, "pyroscope_spy", SPY);
	put_pair(&message, SERVICE_NAME, series->service);
	put_pair(&message, "host", host_of(series->job));
	vec_each(label, &series->job->settings->labels)
		if (!is_fixed(*label))
			put_pair(&message, *label, strchr(*label, '=') + 1);
	protobuf_message(&sample, SAMPLE_PROFILE, body);
	protobuf_message(&message, SERIES_SAMPLE, &sample);
	protobuf_message(body, REQUEST_SERIES, &message);
}

static struct error *encode(const void *context, struct sample_range range, struct part *part,
			    size_t *size)
{
	const struct series *series = context;
	scoped(profile_free) struct profile profile;

	profile_init_like(&profile, series->profile);
	profile.start_ns = range.start_ns;
	TRY(profile_copy_samples(&profile, series->profile,
				 &(struct copy_options){ .first = range.first, .end = range.end }));
	TRY(pprof_to_memory(&profile, &part->body));
	*size = unzipped_size(&part->body);
	if (series->named) {
		buffer_text(&part->path, PUSHER);
		wrap(&part->body, series);
	} else {
		write_query(&part->path, series);
	}
	buffer_string(&part->path);
	return NULL;
}

/* An application's name has few characters to choose from. The label `service` stays as it is. */
static void name_service(struct buffer *name, const struct push_settings *settings,
			 const struct profile *profile, uint32_t group)
{
	const char *given = push_label(settings, SERVICE_NAME);
	size_t count;
	const struct profile_label *own = profile_labels(profile, group, &count);

	if (!count)
		buffer_text(name, given && !is_by_service(settings) ? given : SPY);
	else
		for (const char *at = profile_string(profile, own->value); *at; at++)
			buffer_add(name, strchr(ALPHANUMERIC "./-", *at) ? at : "_", 1);
}

static struct error *add_groups(const struct push_job *job, const struct outgoing *outgoing,
				bool named, part_vec *parts)
{
	const u32_vec *groups = &outgoing->groups;

	for (uint32_t first = 0, end = 0; first < groups->len; first = end) {
		autovec struct buffer service = { 0 };
		struct series series = { job, &outgoing->profile, NULL, named };

		while (end < groups->len && groups->at[end] == groups->at[first])
			end++;
		name_service(&service, job->settings, series.profile, groups->at[first]);
		series.service = buffer_string(&service);
		if (service.failed || series.profile->failed)
			return error_nomem();
		TRY(parts_add(parts, (struct sample_range){ first, end, job->profile->start_ns },
			      encode, &series));
	}
	return NULL;
}

static struct error *split(const struct push_job *job, part_vec *parts)
{
	const struct profile *whole = job->profile;
	bool waits = profile_is_waits(whole);
	scoped(outgoing_free) struct outgoing outgoing = { 0 };
	autovec sent_label_vec labels = { 0 };
	uint32_t type;

	if (!choose_labels(&labels, job->settings, job->group_by))
		return error_nomem();
	TRY(outgoing_make(&outgoing, whole, &labels));
	type = outgoing.profile.type;
	/* Queries written for 0.1.0 ask for waits in this form, and know nothing of OWN_SERVICE. */
	if (!waits || !is_by_service(job->settings)) {
		mend_type(&outgoing.profile);
		TRY(add_groups(job, &outgoing, false, parts));
	}
	if (!waits)
		return NULL;
	outgoing.profile.type = type;
	outgoing_to_nanoseconds(&outgoing);
	return add_groups(job, &outgoing, true, parts);
}

/* INGEST answers 422 to its own outages too, and only its message tells them from bad data. */
static bool is_refusal(const struct http_answer *answer)
{
	if (answer->status == 422)
		return strstr(answer->text, "invalid_argument") ||
		       strstr(answer->text, "parsing IngestInput");
	return answer->status == 400 || answer->status == 413 || answer->status == 415;
}

static struct error *send_part(const struct push_settings *settings, const struct part *part,
			       struct http_answer *answer, bool *refused)
{
	bool ingest = starts_with(part->path.at, INGEST);
	const char *type = ingest ? "Content-Type: application/octet-stream" :
				    "Content-Type: application/proto";
	autovec struct buffer url = { 0 };

	push_url(&url, settings->url, INGEST, part->path.at);
	if (url.failed)
		return error_nomem();
	TRY(push_post(settings,
		      (struct http_request){ .url = url.at,
					     .headers = { &type, 1, 0 },
					     .timeout = TIMEOUT,
					     .body = buffer_cursor(&part->body) },
		      answer));
	/* Behind a proxy that knows only INGEST, retries would hold up what can be sent. */
	*refused = is_refusal(answer) || (!ingest && answer->status == 404);
	return NULL;
}

const struct exporter pyroscope_exporter = { "--push", ".push", "", check, split, send_part, NULL };
