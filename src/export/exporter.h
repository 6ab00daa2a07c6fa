/* A kind of server that dumps are pushed to. The queue, the retries and the process are push.h's.
 */
#pragma once

#include "export/parts.h"
#include "export/settings.h"

/* A dump, and what is to be said of it. */
struct push_job {
	const struct push_settings *settings;
	const string_vec *group_by;
	const char *host;
	const struct profile *profile;
};

struct exporter {
	const char *option;	 /* that names the server */
	const char *queue;	 /* the name of its markers' folder, within that of the dumps */
	const char *metric_tail; /* the labels that tell its metrics from another's */
	/* Checks the members that are set. */
	struct error *(*check)(const struct push_settings *settings);
	/* Appends parts that are each within the limits; the same ones for the same job. */
	struct error *(*split)(const struct push_job *job, part_vec *parts);
	/*
	 * Fails only before it is sent. Sets @refused if the server has not kept all of the part,
	 * and would not another time.
	 */
	struct error *(*send)(const struct push_settings *settings, const struct part *part,
			      struct http_answer *answer, bool *refused);
	/* Sets @url to the server's, for a message. NULL if that is always the one in @settings. */
	void (*locate)(const struct push_settings *settings, struct buffer *url);
};

extern const struct exporter pyroscope_exporter, otlp_exporter;

/* Warns of each --label that takes the name of one that samples have. */
void pyroscope_warn(const struct push_settings *settings, const string_vec *group_by,
		    warn_fn *warn);
