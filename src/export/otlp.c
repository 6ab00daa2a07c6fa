/* OpenTelemetry's profiles over OTLP/HTTP: the requests, and what the answers mean. */
#include <libdeflate.h>

#include "export/exporter.h"
#include "export/otlp_config.h"
#include "export/otlp_write.h"
#include "format/protobuf.h"
#include "profile/units.h"

#define ZIP_LEVEL 3
#define PYROSCOPE_FAILED "failed to make a GRPC request: "
#define RESPONSE_PARTIAL_SUCCESS 1
#define PARTIAL_REJECTED 1
#define MESSAGE 2 /* of both a partial success and a failure's Status */

static struct error *check(const struct push_settings *settings)
{
	TRY(push_settings_check(settings));
	return settings->url ? otlp_config_check(settings) : NULL;
}

static struct error *encode(const void *source, struct sample_range range, struct part *part,
			    size_t *size)
{
	otlp_write(&part->body, source, range);
	*size = part->body.len;
	return NULL;
}

static struct error *split(const struct push_job *job, part_vec *parts)
{
	scoped(otlp_config_free) struct otlp_config config = { 0 };
	scoped(outgoing_free) struct outgoing outgoing = { 0 };
	autovec sent_label_vec labels = { 0 };

	TRY(otlp_config_read(&config, job->settings));
	if (!vec_push(&config.attributes, "host") || !vec_push(&config.attributes, job->host) ||
	    !otlp_choose_labels(&labels, job->group_by))
		return error_nomem();
	TRY(outgoing_make(&outgoing, job->profile, &labels));
	if (profile_is_waits(job->profile))
		outgoing_to_nanoseconds(&outgoing);
	TRY(profile_check(&outgoing.profile));
	return parts_add(parts,
			 (struct sample_range){ 0, outgoing.groups.len, job->profile->start_ns },
			 encode, &(struct otlp_source){ &outgoing, &config.attributes });
}

static bool zip(struct buffer *zipped, const struct buffer *plain)
{
	struct libdeflate_compressor *zipper = libdeflate_alloc_compressor(ZIP_LEVEL);

	if (zipper && vec_reserve(zipped, libdeflate_gzip_compress_bound(zipper, plain->len)))
		zipped->len = libdeflate_gzip_compress(zipper, plain->at, plain->len, zipped->at,
						       zipped->cap);
	libdeflate_free_compressor(zipper);
	return zipped->len;
}

/* The number that the field @wanted is, or 0. If it has @bytes, those may have been cut short. */
static uint64_t find_field(struct cursor message, uint64_t wanted, struct cursor *bytes)
{
	*bytes = cursor_over("", 0);
	while (cursor_left(&message)) {
		uint64_t tag = cursor_uleb(&message), value = cursor_uleb(&message);
		size_t len = MIN(value, cursor_left(&message));

		if (tag == (wanted << 3 | WIRE_VARINT))
			return value;
		if (tag == (wanted << 3 | WIRE_BYTES))
			*bytes = cursor_slice(&message, len);
		else if (tag % 8 == WIRE_BYTES)
			cursor_bytes(&message, len);
		else if (tag % 8 != WIRE_VARINT)
			break;
	}
	return 0;
}

/*
 * The protocol says which errors are final, and Pyroscope departs from it. tests/harness/otlp.py
 * says where in its source.
 */
static bool is_final(const struct http_answer *answer)
{
	long status = answer->status;

	if (starts_with(answer->text, PYROSCOPE_FAILED) && (status == 429 || status == 500))
		/* Over one service's quota it has kept the others, which retries would hold up. */
		return !strstr(answer->text, "rate limit") &&
		       (strstr(answer->text, "invalid_argument") ||
			strstr(answer->text, "for usage group"));
	return status >= 400 && status != 429 && (status < 502 || status > 504);
}

/* Leaves the server's words in @answer. True for what is not to be sent again. */
static bool read_answer(struct http_answer *answer)
{
	struct cursor body = cursor_over(answer->text, answer->len), message;
	long status = answer->status;
	bool refused = is_final(answer);

	/* A proxy answers in text, which begins with no such byte. */
	if (answer->len && (unsigned char)*answer->text < ' ') {
		if (status / 100 == 2) {
			find_field(body, RESPONSE_PARTIAL_SUCCESS, &body);
			refused = find_field(body, PARTIAL_REJECTED, &message);
		}
		find_field(body, MESSAGE, &message);
		if (message.size)
			memmove(answer->text, message.data, message.size);
		answer->text[message.size] = '\0';
	}
	if (status == 404)
		snprintf(answer->text, sizeof(answer->text),
			 "(a Collector needs a pipeline for profiles, and "
			 "--feature-gates=service.profilesSupport)");
	return refused;
}

static struct error *send_part(const struct push_settings *settings, const struct part *part,
			       struct http_answer *answer, bool *refused)
{
	scoped(otlp_config_free) struct otlp_config config = { 0 };
	autovec struct buffer zipped = { 0 };

	TRY(otlp_config_read(&config, settings));
	if (config.gzip && !zip(&zipped, &part->body))
		return error_nomem();
	config.request.body = buffer_cursor(config.gzip ? &zipped : &part->body);
	TRY(push_post(settings, config.request, answer));
	*refused = answer->status && read_answer(answer);
	return NULL;
}

const struct exporter otlp_exporter = {
	"--otlp", ".otlp", "{server=\"otlp\"}", check, split, send_part, otlp_config_locate,
};
