#include "export/http.h"

#include <ctype.h>
#include <curl/curl.h>
#include <dlfcn.h>

#include "stacktally.h"

#define CONNECT_SECONDS 10L

static struct {
	__typeof__(curl_easy_init) *init;
	CURLcode (*set)(CURL *handle, CURLoption option, ...);
	CURLcode (*get)(CURL *handle, CURLINFO what, ...);
	__typeof__(curl_easy_perform) *perform;
	__typeof__(curl_easy_reset) *reset;
	__typeof__(curl_easy_strerror) *explain;
	__typeof__(curl_slist_append) *append;
	__typeof__(curl_slist_free_all) *free_list;
	CURL *handle; /* holds the connection */
} curl;

struct error *http_load(const char *option)
{
	void *library = dlopen("libcurl.so.4", RTLD_NOW);

	if (!library)
		library = dlopen("libcurl-gnutls.so.4", RTLD_NOW);
	if (!library || !(curl.init = dlsym(library, "curl_easy_init")) ||
	    !(curl.set = dlsym(library, "curl_easy_setopt")) ||
	    !(curl.get = dlsym(library, "curl_easy_getinfo")) ||
	    !(curl.perform = dlsym(library, "curl_easy_perform")) ||
	    !(curl.reset = dlsym(library, "curl_easy_reset")) ||
	    !(curl.explain = dlsym(library, "curl_easy_strerror")) ||
	    !(curl.append = dlsym(library, "curl_slist_append")) ||
	    !(curl.free_list = dlsym(library, "curl_slist_free_all")))
		return error_new(
			"%s cannot load libcurl.so.4; install libcurl (libcurl4 on Debian)",
			option);
	curl.handle = curl.init();
	return curl.handle ? NULL : error_nomem();
}

static size_t keep_start(char *bytes, size_t size, size_t count, void *context)
{
	struct http_answer *answer = context;
	size_t kept = MIN(size * count, sizeof(answer->text) - 1 - answer->len);

	memcpy(answer->text + answer->len, bytes, kept);
	answer->len += kept;
	return size * count;
}

static bool set_credentials(CURL *handle, const char *credentials)
{
	if (!credentials)
		return true;
	if (strchr(credentials, ':'))
		return !curl.set(handle, CURLOPT_USERPWD, credentials);
	return !curl.set(handle, CURLOPT_HTTPAUTH, CURLAUTH_BEARER) &&
	       !curl.set(handle, CURLOPT_XOAUTH2_BEARER, credentials);
}

static bool set_up(CURL *handle, const struct http_request *request, struct curl_slist **headers)
{
	vec_each(header, &request->headers) {
		struct curl_slist *longer = curl.append(*headers, *header);

		if (!longer)
			return false;
		*headers = longer;
	}
	if (request->authorities)
		curl.set(handle, CURLOPT_CAPATH, NULL); /* fails only where there is no such path */
	return !curl.set(handle, CURLOPT_URL, request->url) &&
	       !curl.set(handle, CURLOPT_HTTPHEADER, *headers) &&
	       !curl.set(handle, CURLOPT_POSTFIELDS, request->body.data) &&
	       !curl.set(handle, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.size) &&
	       !curl.set(handle, CURLOPT_USERAGENT, "stacktally/" STACKTALLY_VERSION) &&
	       !curl.set(handle, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS) &&
	       !curl.set(handle, CURLOPT_TIMEOUT_MS, (long)(request->timeout / MILLISECOND)) &&
	       !curl.set(handle, CURLOPT_WRITEFUNCTION, keep_start) &&
	       (!request->authorities || !curl.set(handle, CURLOPT_CAINFO, request->authorities)) &&
	       (!request->certificate ||
		!curl.set(handle, CURLOPT_SSLCERT, request->certificate)) &&
	       (!request->key || !curl.set(handle, CURLOPT_SSLKEY, request->key)) &&
	       set_credentials(handle, request->credentials);
}

void http_post(const struct http_request *request, struct http_answer *answer)
{
	CURLcode code = CURLE_OUT_OF_MEMORY;
	struct curl_slist *headers = NULL;
	char why[CURL_ERROR_SIZE] = "";
	CURL *handle = curl.handle;
	curl_off_t seconds = 0;

	*answer = (struct http_answer){ 0 };
	if (set_up(handle, request, &headers) && !curl.set(handle, CURLOPT_WRITEDATA, answer) &&
	    !curl.set(handle, CURLOPT_ERRORBUFFER, why))
		code = curl.perform(handle);
	/* Once a status has come the server has decided, whatever becomes of the body. */
	if (curl.get(handle, CURLINFO_RESPONSE_CODE, &answer->status) || answer->status < 200) {
		answer->status = 0;
		snprintf(answer->text, sizeof(answer->text), "%s", *why ? why : curl.explain(code));
	} else if (!curl.get(handle, CURLINFO_RETRY_AFTER, &seconds) && seconds > 0) {
		answer->retry_after = (uint64_t)MIN(seconds, 86400) * SECOND;
	}
	curl.reset(handle);
	curl.free_list(headers);
}

void http_escape(struct buffer *url, const char *text)
{
	for (; *text; text++)
		buffer_printf(url,
			      isalnum((unsigned char)*text) || strchr("-._", *text) ? "%c" :
										      "%%%02X",
			      (unsigned char)*text);
}
