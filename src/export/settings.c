#include "export/settings.h"

#include <ctype.h>
#include <fcntl.h>

#include "base/io.h"
#include "base/text.h"

#define MAX_LABELS 20 /* of Pyroscope's 30 for a series; it and we add the others */
#define MAX_KEY 1024
#define MAX_CREDENTIALS (16 * KIB)
#define MAX_PEM (16 * MIB)

static bool is_made_of(const char *text, const char *characters)
{
	return *text && !text[strspn(text, characters)];
}

bool is_plain_text(const char *text)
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
	bool own = !strcmp(label, SERVICE_NAME "=" OWN_SERVICE);

	if (!len || len > MAX_KEY || label[len] != '=' || isdigit((unsigned char)*label) ||
	    starts_with(label, "__"))
		return error_usage("bad label '%.80s'; give KEY=VALUE, with a key of letters, "
				   "digits, _ and . that starts with no digit or __",
				   label);
	if (!own && (!*value || strlen(value) > MAX_LABEL_VALUE || strpbrk(value, "{},=") ||
		     !is_plain_text(value)))
		return error_usage("bad value in the label '%.80s'; give 1 to %d bytes of text "
				   "without { } , or =",
				   label, MAX_LABEL_VALUE);
	if (!own && starts_with(label, SERVICE_NAME "=") && !is_made_of(value, ALPHANUMERIC "_./-"))
		return error_usage(
			"bad service name '%.80s'; use letters, digits and _ . / -, or " OWN_SERVICE
			" for each sample's own",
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
	if (!text->len || strlen(buffer_string(text)) != text->len || !is_plain_text(text->at))
		return error_new("%s is not one line of text; put USER:PASSWORD or a token in it",
				 path);
	return NULL;
}

struct error *pem_check(const char *path, const char *kind, const char *origin)
{
	autoclose int fd = path ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY) : -1;
	autovec struct buffer text = { 0 };
	char ending[32];
	const char *at;

	if (!path)
		return NULL;
	if (fd < 0 || !read_all(fd, MAX_PEM, &text))
		return error_hint(error_os(errno, "read %s", path), "give %s a PEM file", origin);
	/* A word may stand before the kind, as in RSA PRIVATE KEY. */
	snprintf(ending, sizeof(ending), " %s-----", kind);
	at = strstr(buffer_string(&text), "-----BEGIN ");
	if (text.failed)
		return error_nomem();
	if (at && (at = strstr(at, ending)) && (at = strstr(at, "-----END ")) && strstr(at, ending))
		return NULL;
	return error_usage("%s holds no %s in PEM form; give %s a file that does", path, kind,
			   origin);
}

struct error *push_url_check(const char *url, const char *origin, const char *example)
{
	const char *server = starts_with(url, "http://") || starts_with(url, "https://") ?
				     strchr(url, '/') + 2 :
				     "";

	if (memchr(server, '@', strcspn(server, "/")))
		return error_usage("the URL for %s holds credentials, which every user can "
				   "see; put them in a file for --push-credentials",
				   origin);
	if (!*server || *server == '/' || strpbrk(server, "?# ") || !is_plain_text(server))
		return error_usage("bad URL '%.80s' for %s; give the server's, as in %s", url,
				   origin, example);
	return NULL;
}

struct error *push_settings_check(const struct push_settings *settings)
{
	autovec struct buffer credentials = { 0 };

	if (settings->tenant && (!is_made_of(settings->tenant, ALPHANUMERIC "!-_.*'()") ||
				 strlen(settings->tenant) > 150))
		return error_usage(
			"bad tenant '%.80s'; use at most 150 letters, digits and ! - _ . * ' ( )",
			settings->tenant);
	if (settings->labels.len > MAX_LABELS)
		return error_usage("more than %d labels; Pyroscope takes only so many", MAX_LABELS);
	for (size_t i = 0; i < settings->labels.len; i++)
		TRY(check_label(&settings->labels, i));
	TRY(pem_check(settings->authorities, PEM_CERTIFICATE, "--push-ca"));
	return settings->credentials ? read_credentials(settings->credentials, &credentials) : NULL;
}

const char *push_label(const struct push_settings *settings, const char *key)
{
	vec_each(label, &settings->labels)
		if (starts_with(*label, key) && (*label)[strlen(key)] == '=')
			return *label + strlen(key) + 1;
	return NULL;
}

void push_url(struct buffer *url, const char *base, const char *known, const char *path)
{
	buffer_text(url, base);
	while (url->len && url->at[url->len - 1] == '/')
		url->len--;
	if (ends_with(buffer_string(url), known))
		url->len -= strlen(known);
	buffer_text(url, path);
	buffer_string(url);
}

struct error *push_post(const struct push_settings *settings, struct http_request request,
			struct http_answer *answer)
{
	autovec struct buffer credentials = { 0 };
	autovec string_vec headers = { 0 };
	char tenant[192];

	if (settings->credentials)
		TRY(read_credentials(settings->credentials, &credentials));
	vec_each(header, &request.headers)
		if (!vec_push(&headers, *header))
			return error_nomem();
	snprintf(tenant, sizeof(tenant), "X-Scope-OrgID: %s",
		 settings->tenant ? settings->tenant : "");
	if (!vec_push(&headers, "Expect:") || (settings->tenant && !vec_push(&headers, tenant)))
		return error_nomem();
	request.headers = headers;
	request.credentials = credentials.at;
	if (settings->authorities)
		request.authorities = settings->authorities;
	http_post(&request, answer);
	return NULL;
}
