#include "export/otlp_config.h"

#include <ctype.h>

#include "base/text.h"

#define FROM_VARIABLES "env" /* in place of a URL */
#define DEFAULT_ENDPOINT "http://localhost:4318"
#define EXAMPLE "http://collector:4318"
#define PROFILES_PATH "/v1development/profiles"
#define DEFAULT_TIMEOUT_MS 10000
#define HEADER_CHARACTERS ALPHANUMERIC "!#$%&'*+-.^_`|~"

struct variable {
	char name[64];
	const char *value; /* NULL if it is not set, or empty */
};

/* The signal's own goes before the one for all signals. */
static struct variable variable(const char *ending)
{
	struct variable found = { 0 };

	for (int general = 0; general < 2 && !found.value; general++) {
		snprintf(found.name, sizeof(found.name), "OTEL_EXPORTER_OTLP_%s%s",
			 general ? "" : "PROFILES_", ending);
		found.value = getenv(found.name);
		if (found.value && !*found.value)
			found.value = NULL;
	}
	return found;
}

static struct error *read_url(struct buffer *url, const char *given)
{
	struct variable endpoint = variable("ENDPOINT"), protocol = variable("PROTOCOL");

	/* The protocol is that of the variables' endpoint, and says nothing of another. */
	if (strcmp(given, FROM_VARIABLES) != 0) {
		push_url(url, given, PROFILES_PATH, PROFILES_PATH);
		return push_url_check(given, "--otlp", EXAMPLE ", or " FROM_VARIABLES);
	}
	if (protocol.value && strcasecmp(protocol.value, "http/protobuf") != 0)
		return error_usage("%s is '%.40s', and --otlp speaks only http/protobuf; give it "
				   "the collector's HTTP port, as in --otlp " EXAMPLE,
				   protocol.name, protocol.value);
	given = endpoint.value ? endpoint.value : DEFAULT_ENDPOINT;
	if (strstr(endpoint.name, "PROFILES"))
		buffer_text(url, given);
	else
		push_url(url, given, "", PROFILES_PATH);
	return push_url_check(given, endpoint.name, EXAMPLE);
}

/* Without the blanks around it, and with each %XX undone. False unless that is plain text. */
static bool decode(struct buffer *out, const char *text, size_t len)
{
	while (len && isblank((unsigned char)text[len - 1]))
		len--;
	for (size_t at = strspn(text, " \t"); at < len; at++) {
		char hex[3] = "";

		if (text[at] != '%') {
			buffer_byte(out, text[at]);
			continue;
		}
		if (len - at < 3 || strspn(text + at + 1, HEX_DIGITS "ABCDEF") < 2)
			return false;
		memcpy(hex, text + at + 1, 2);
		buffer_byte(out, (char)strtoul(hex, NULL, 16));
		at += 2;
	}
	return strlen(buffer_string(out)) == out->len && is_plain_text(buffer_string(out));
}

static bool keep(struct otlp_config *config, string_vec *list, const char *text, size_t len)
{
	uint32_t id = dict_add(&config->strings, text, len);

	return id != DICT_NONE && vec_push(list, dict_key(&config->strings, id));
}

/* Appends keys and values in turn. The message leaves the list out, as it may hold secrets. */
static struct error *read_pairs(struct otlp_config *config, const char *name, const char *list,
				string_vec *pairs)
{
	for (size_t len; list && *(list += strspn(list, ", \t")); list += len) {
		autovec struct buffer key = { 0 }, value = { 0 };
		size_t key_len = strcspn(list, ",=");
		bool good;

		len = strcspn(list, ",");
		good = key_len && key_len < len && decode(&key, list, key_len) &&
		       decode(&value, list + key_len + 1, len - key_len - 1);
		if (!good && !key.failed && !value.failed)
			return error_usage("%s has a bad entry; give KEY=VALUE,KEY=VALUE in plain "
					   "text, with %%2C for a comma and %%25 for %%",
					   name);
		if (key.failed || value.failed || !keep(config, pairs, key.at, key.len) ||
		    !keep(config, pairs, value.at, value.len))
			return error_nomem();
	}
	return NULL;
}

static struct error *read_headers(struct otlp_config *config)
{
	struct variable given = variable("HEADERS");
	string_vec *headers = &config->request.headers;
	autovec string_vec pairs = { 0 };

	TRY(read_pairs(config, given.name, given.value, &pairs));
	for (size_t i = 0; i + 1 < pairs.len; i += 2) {
		autovec struct buffer header = { 0 };

		if (pairs.at[i][strspn(pairs.at[i], HEADER_CHARACTERS)])
			return error_usage("%s has a key that is no header's name; give KEY=VALUE, "
					   "as in Authorization=Bearer%%20TOKEN",
					   given.name);
		buffer_printf(&header, "%s: %s", pairs.at[i], pairs.at[i + 1]);
		if (header.failed || !keep(config, headers, header.at, header.len))
			return error_nomem();
	}
	return vec_push(headers, "Content-Type: application/x-protobuf") &&
			       (!config->gzip || vec_push(headers, "Content-Encoding: gzip")) ?
		       NULL :
		       error_nomem();
}

static struct error *read_attributes(struct otlp_config *config, const string_vec *labels)
{
	static const char name[] = "OTEL_RESOURCE_ATTRIBUTES";

	vec_each(label, labels) {
		size_t len = strcspn(*label, "=");

		if (!starts_with(*label, SERVICE_NAME "=") &&
		    (!keep(config, &config->attributes, *label, len) ||
		     !vec_push(&config->attributes, *label + len + 1)))
			return error_nomem();
	}
	return read_pairs(config, name, getenv(name), &config->attributes);
}

struct error *otlp_config_read(struct otlp_config *config, const struct push_settings *settings)
{
	struct variable timeout = variable("TIMEOUT"), zip = variable("COMPRESSION");
	struct http_request *request = &config->request;
	uint64_t milliseconds = DEFAULT_TIMEOUT_MS;

	TRY(read_url(&config->url, settings->url));
	request->url = buffer_string(&config->url);
	if (config->url.failed)
		return error_nomem();
	if (timeout.value && !parse_number(timeout.value, INT32_MAX, &milliseconds))
		return error_usage("bad value '%.40s' for %s; give milliseconds, as in 10000",
				   timeout.value, timeout.name);
	request->timeout = milliseconds * MILLISECOND;
	config->gzip = !zip.value || !strcasecmp(zip.value, "gzip");
	if (!config->gzip && strcasecmp(zip.value, "none") != 0)
		return error_usage("bad value '%.40s' for %s; give gzip or none", zip.value,
				   zip.name);
	request->authorities = variable("CERTIFICATE").value;
	request->certificate = variable("CLIENT_CERTIFICATE").value;
	request->key = variable("CLIENT_KEY").value;
	TRY(read_headers(config));
	return read_attributes(config, &settings->labels);
}

struct error *otlp_config_check(const struct push_settings *settings)
{
	struct variable trusted = variable("CERTIFICATE"), own = variable("CLIENT_CERTIFICATE"),
			key = variable("CLIENT_KEY");
	scoped(otlp_config_free) struct otlp_config config = { 0 };

	TRY(otlp_config_read(&config, settings));
	TRY(pem_check(trusted.value, PEM_CERTIFICATE, trusted.name));
	TRY(pem_check(own.value, PEM_CERTIFICATE, own.name));
	/* Without a file of its own, the key is sought beside the certificate. */
	TRY(pem_check(key.value ? key.value : own.value, PEM_KEY, key.name));
	return key.value && !own.value ? error_usage("%s is set without a certificate; set %s too",
						     key.name, own.name) :
					 NULL;
}

void otlp_config_locate(const struct push_settings *settings, struct buffer *url)
{
	error_free(read_url(url, settings->url)); /* it was checked at the start */
}

void otlp_config_free(struct otlp_config *config)
{
	vec_free(&config->url);
	vec_free(&config->request.headers);
	vec_free(&config->attributes);
	dict_free(&config->strings);
}
