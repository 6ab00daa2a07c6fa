/* A kind of server that dumps are pushed to. The queue, the retries and the process are push.h's.
 */
#pragma once

#include "export/http.h"
#include "profile/profile.h"

struct push_settings {
	const char *url;		       /* NULL if nothing is pushed */
	const char *credentials, *authorities; /* files, or NULL */
	const char *tenant;		       /* or NULL */
	string_vec labels;		       /* KEY=VALUE */
};

typedef VEC(struct buffer) body_vec;

struct exporter {
	const char *queue; /* the name of its markers' folder, within that of the dumps */
	/* Checks the members that are set. */
	struct error *(*check)(const struct push_settings *settings);
	/* Appends bodies that are each within the limits; the same ones for the same profile. */
	struct error *(*split)(const struct profile *profile, const string_vec *group_by,
			       body_vec *bodies);
	/* Sends one of the bodies of @profile. Fails only before it is sent. */
	struct error *(*send)(const struct push_settings *settings, const char *host,
			      const struct profile *profile, struct cursor body,
			      struct http_answer *answer);
	/* Whether the server would refuse that body again, whatever is mended meanwhile. */
	bool (*refused)(const struct http_answer *answer);
};

extern const struct exporter pyroscope_exporter;
