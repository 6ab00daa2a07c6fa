/* POST requests, through libcurl. It is loaded only when needed, as it brings thirty libraries. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct http_request {
	const char *url;
	string_vec headers;
	const char *credentials; /* USER:PASSWORD, or a bearer token, or NULL */
	const char *authorities; /* a file of certificates in place of the system's, or NULL */
	const char *certificate, *key; /* the files of our own, or NULL */
	uint64_t timeout;	       /* 0 for none */
	struct cursor body;
};

struct http_answer {
	long status;	      /* 0 if none came */
	uint64_t retry_after; /* as the server asks, or 0 */
	char text[256];	      /* the start of its body, or why none came */
	size_t len;	      /* of that start, which may hold NULs */
};

/* @option is for the message. */
struct error *http_load(const char *option);
/* Verifies TLS, follows no redirect, and keeps the connection for the next request. */
void http_post(const struct http_request *request, struct http_answer *answer);
/* Appends @text as a part of a URL's query. */
void http_escape(struct buffer *url, const char *text);
