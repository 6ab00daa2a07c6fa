/* What Pyroscope's ingest API takes. docs/continuous.md lists its limits. */
#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>

#include "base/io.h"
#include "base/text.h"
#include "export/exporter.h"
#include "format/in_memory.h"
#include "profile/merge.h"

#define MAX_SAMPLES 16000
#define MAX_UNZIPPED_BODY (4 * MIB)
#define MAX_LABELS 20 /* of the server's 30 for a series; it and we add the others */
#define MAX_KEY 1024
#define MAX_VALUE 2048
#define MAX_CREDENTIALS (16 * KIB)

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
#define SERVICE_LABEL "service_name="

static bool is_made_of(const char *text, const char *characters)
{
	return *text && !text[strspn(text, characters)];
}

static bool is_clean(const char *text)
{
	autovec struct buffer clean = { 0 };

	text_clean(&clean, text);
	return !strcmp(buffer_string(&clean), text);
}

static struct error *check_label(const string_vec *labels, size_t index)
{
	const char *label = labels->at[index];
	size_t len = strspn(label, ALPHANUMERIC "_.");
	const char *value = label + len + 1;

	if (!len || len > MAX_KEY || label[len] != '=' || isdigit((unsigned char)*label) ||
	    starts_with(label, "__"))
		return error_usage("bad label '%.80s'; give KEY=VALUE, with a key of letters, "
				   "digits, _ and . that starts with no digit or __",
				   label);
	if (!*value || strlen(value) > MAX_VALUE || strpbrk(value, "{},=") || !is_clean(value))
		return error_usage("bad value in the label '%.80s'; give 1 to %d bytes of text "
				   "without { } , or =",
				   label, MAX_VALUE);
	if (starts_with(label, SERVICE_LABEL) && !is_made_of(value, ALPHANUMERIC "_./-"))
		return error_usage("bad service name '%.80s'; use letters, digits and _ . / -",
				   value);
	while (index--)
		if (!strncmp(labels->at[index], label, len + 1))
			return error_usage("the label %.*s is given twice; give it once",
					   (int)MIN(len, 80), label);
	return NULL;
}

/* Read for each request, so that they can be replaced while we run. */
static struct error *read_credentials(const char *path, struct buffer *text)
{
	autoclose int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);

	if (fd < 0 || !read_all(fd, MAX_CREDENTIALS, text))
		return error_hint(error_os(errno, "read %s", path),
				  "give --push-credentials a file with USER:PASSWORD or a token");
	while (text->len && isspace((unsigned char)text->at[text->len - 1]))
		text->len--;
	if (!text->len || strlen(buffer_string(text)) != text->len || !is_clean(text->at))
		return error_new("%s is not one line of text; put USER:PASSWORD or a token in it",
				 path);
	return NULL;
}

static struct error *check_url(const char *url)
{
	const char *server = starts_with(url, "http://") || starts_with(url, "https://") ?
				     strchr(url, '/') + 2 :
				     "";

	if (memchr(server, '@', strcspn(server, "/")))
		return error_usage("the URL for --push holds credentials, which every user can "
				   "see; put them in a file for --push-credentials");
	if (!*server || *server == '/' || strpbrk(server, "?# ") || !is_clean(server))
		return error_usage("bad URL '%.80s' for --push; give the server's, as in "
				   "https://pyroscope.example:4040",
				   url);
	return NULL;
}

static struct error *check(const struct push_settings *settings)
{
	autovec struct buffer credentials = { 0 };

	if (settings->url)
		TRY(check_url(settings->url));
	if (settings->tenant && (!is_made_of(settings->tenant, ALPHANUMERIC "!-_.*'()") ||
				 strlen(settings->tenant) > 150))
		return error_usage(
			"bad tenant '%.80s'; use at most 150 letters, digits and ! - _ . * ' ( )",
			settings->tenant);
	if (settings->labels.len > MAX_LABELS)
		return error_usage("more than %d labels; Pyroscope takes only so many", MAX_LABELS);
	for (size_t i = 0; i < settings->labels.len; i++)
		TRY(check_label(&settings->labels, i));
	if (settings->authorities && access(settings->authorities, R_OK))
		return error_hint(error_os(errno, "read %s", settings->authorities),
				  "give --push-ca a file of PEM certificates");
	return settings->credentials ? read_credentials(settings->credentials, &credentials) : NULL;
}

/* The server refuses a type with a dash, and takes any that holds "cpu" for CPU time. */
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

static struct error *encode(const struct profile *whole, uint32_t first, uint32_t end, size_t part,
			    struct buffer *body)
{
	scoped(profile_free) struct profile profile;

	profile_init_like(&profile, whole);
	/* Queries take profiles of one series and time for replicas, and keep only one. */
	profile.start_ns += part * MILLISECOND;
	TRY(profile_copy_samples(&profile, whole,
				 &(struct copy_options){ .first = first, .end = end }));
	return pprof_to_memory(&profile, body);
}

/* gzip ends with the length of what it holds. */
static uint32_t unzipped_size(const struct buffer *body)
{
	struct cursor end = cursor_over(body->at + body->len - 4, 4);

	return cursor_u32(&end);
}

static struct error *split(const struct profile *profile, const string_vec *group_by,
			   body_vec *bodies)
{
	scoped(profile_free) struct profile slim;
	autovec string_vec keys = { 0 };
	uint32_t count, step = MAX_SAMPLES;

	/* Each set of labels is a series there, so PIDs and threads are sent only on request. */
	if (!vec_push(&keys, "process") || !vec_push(&keys, "container") || !vec_push(&keys, "pod"))
		return error_nomem();
	vec_each(key, group_by)
		if (strcmp(*key, "host") != 0 && !vec_push(&keys, *key))
			return error_nomem();
	profile_init_like(&slim, profile);
	mend_type(&slim);
	TRY(profile_copy_samples(&slim, profile, &(struct copy_options){ .keys = &keys }));
	count = dict_count(&slim.samples);
	for (uint32_t first = 0; first < count;) {
		autovec struct buffer body = { 0 };

		step = MIN(step, count - first);
		TRY(encode(&slim, first, first + step, bodies->len, &body));
		if (step > 1 && unzipped_size(&body) > MAX_UNZIPPED_BODY) {
			step /= 2;
			continue;
		}
		if (!vec_push(bodies, body))
			return error_nomem();
		body.at = NULL;
		first += step;
	}
	return NULL;
}

static void add_name(struct buffer *url, const string_vec *labels, const char *host)
{
	autovec struct buffer name = { 0 };
	const char *service = "stacktally";

	vec_each(label, labels) {
		if (starts_with(*label, "host="))
			host = *label + strlen("host=");
		else if (starts_with(*label, SERVICE_LABEL))
			service = *label + strlen(SERVICE_LABEL);
	}
	buffer_printf(&name, "%s{host=%s", service, host);
	vec_each(label, labels)
		if (!starts_with(*label, "host=") && !starts_with(*label, SERVICE_LABEL))
			buffer_printf(&name, ",%s", *label);
	buffer_byte(&name, '}');
	http_escape(url, buffer_string(&name));
	url->failed |= name.failed;
}

static struct error *send_body(const struct push_settings *settings, const char *host,
			       const struct profile *profile, struct cursor body,
			       struct http_answer *answer)
{
	autovec struct buffer url = { 0 }, credentials = { 0 };
	uint64_t from = profile->start_ns / SECOND,
		 until = (profile->start_ns + profile->duration_ns) / SECOND;
	char tenant[192];
	const char *headers[] = { "Content-Type: application/octet-stream", "Expect:", tenant };

	if (settings->credentials)
		TRY(read_credentials(settings->credentials, &credentials));
	snprintf(tenant, sizeof(tenant), "X-Scope-OrgID: %s",
		 settings->tenant ? settings->tenant : "");
	buffer_text(&url, settings->url);
	while (url.len && url.at[url.len - 1] == '/')
		url.len--;
	buffer_printf(&url, "%s?name=", ends_with(buffer_string(&url), "/ingest") ? "" : "/ingest");
	add_name(&url, &settings->labels, host);
	buffer_printf(&url, "&from=%" PRIu64 "&until=%" PRIu64 "&format=pprof&spyName=stacktally",
		      from, MAX(until, from + 1));
	buffer_string(&url);
	if (url.failed)
		return error_nomem();
	http_post(&(struct http_request){ url.at,
					  { headers, COUNT_OF(headers) - !settings->tenant, 0 },
					  credentials.at,
					  settings->authorities,
					  body },
		  answer);
	return NULL;
}

static bool refused(const struct http_answer *answer)
{
	return answer->status == 400 || answer->status == 413 || answer->status == 415 ||
	       answer->status == 422;
}

const struct exporter pyroscope_exporter = { ".push", check, split, send_body, refused };
