/* What --otlp and OpenTelemetry's standard variables say together. */
#pragma once

#include "base/dict.h"
#include "export/settings.h"

struct otlp_config {
	struct buffer url;
	struct http_request request; /* all but its body */
	bool gzip;
	string_vec attributes; /* for every resource: keys and values in turn, the weakest last */
	struct dict strings;   /* what those point to */
};

/* @config is all zeroes. Free it in any case. */
struct error *otlp_config_read(struct otlp_config *config, const struct push_settings *settings);
/* Whether it can be read, and its files hold what they should. */
struct error *otlp_config_check(const struct push_settings *settings);
/* Sets @url to where the requests go. */
void otlp_config_locate(const struct push_settings *settings, struct buffer *url);
void otlp_config_free(struct otlp_config *config);
