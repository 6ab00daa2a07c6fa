/* What Pyroscope's ingest API takes. docs/continuous.md lists its limits. */
#pragma once

#include "agent/http.h"
#include "profile/profile.h"

#define PYROSCOPE_MAX_AGE (3600 * SECOND)

struct push_settings {
	const char *url;		       /* NULL if nothing is pushed */
	const char *credentials, *authorities; /* files, or NULL */
	const char *tenant;		       /* or NULL */
	string_vec labels;		       /* KEY=VALUE */
};

typedef VEC(struct buffer) body_vec;

/* Checks the members that are set. */
struct error *pyroscope_check(const struct push_settings *settings);
/* Appends bodies that are each within the limits; always the same ones for the same profile. */
struct error *pyroscope_split(const struct profile *profile, const string_vec *group_by,
			      body_vec *bodies);
/* Sends one of the bodies of @profile. Fails only before it is sent. */
struct error *pyroscope_send(const struct push_settings *settings, const char *host,
			     const struct profile *profile, struct cursor body,
			     struct http_answer *answer);
/* Whether the server would refuse that body again, whatever is mended meanwhile. */
bool pyroscope_refused(const struct http_answer *answer);
