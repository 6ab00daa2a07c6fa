/* What the user says of a server, of whichever kind: where it is, who we are, and our labels. */
#pragma once

#include "export/http.h"

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
#define MAX_LABEL_VALUE 2048
#define SERVICE_NAME "service_name"
#define OWN_SERVICE "{service}" /* as the value of that label: each sample's own */
#define PEM_CERTIFICATE "CERTIFICATE"
#define PEM_KEY "PRIVATE KEY"

struct push_settings {
	const char *url;		       /* NULL if nothing is pushed */
	const char *credentials, *authorities; /* files, or NULL */
	const char *tenant;		       /* or NULL */
	string_vec labels;		       /* KEY=VALUE */
};

/* Checks the members that are set, but for the URL. */
struct error *push_settings_check(const struct push_settings *settings);
/* @origin is the option or variable that gave it, and @example a good one. */
struct error *push_url_check(const char *url, const char *origin, const char *example);
/* That the file, unless @path is NULL, has a whole block of that @kind. @origin has named it. */
struct error *pem_check(const char *path, const char *kind, const char *origin);
/* The value that --label gives @key, or NULL. */
const char *push_label(const struct push_settings *settings, const char *key);
/* Sets @url to @base and @path. A base that ends in @known is taken to end before that. */
void push_url(struct buffer *url, const char *base, const char *known, const char *path);
/* Posts @request with the credentials and the tenant. Fails only before it is sent. */
struct error *push_post(const struct push_settings *settings, struct http_request request,
			struct http_answer *answer);
/* Whether it is UTF-8 without control characters, and so cannot end a header. */
bool is_plain_text(const char *text);
