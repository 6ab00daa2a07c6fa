/* Samples as an ExportProfilesServiceRequest of opentelemetry-proto 1.11.0. */
#pragma once

#include "export/parts.h"

struct otlp_source {
	const struct outgoing *outgoing; /* each of its groups is a resource */
	const string_vec *attributes; /* keys and values in turn, for resources without their own */
};

/* Appends the labels that are sent, which include @group_by. False when memory runs out. */
must_check bool otlp_choose_labels(sent_label_vec *labels, const string_vec *group_by);
/* A failure shows in @body. */
void otlp_write(struct buffer *body, const struct otlp_source *source, struct sample_range range);
