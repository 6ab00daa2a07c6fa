/* The HTML report: the page's own files, and the profile, zipped, in one file. */
#include "format/html_data.h"

#include <zlib.h>

#include "page/assets.h"

#define MAX_PAYLOAD (1024 * MIB) /* a browser's longest string and array are not far above */

/* Nothing may be fetched or sent. Foreign text is only in the payload, which is base64. */
static const char head[] =
	"<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
	"<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
	"script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:\">\n"
	"<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
	"<link rel=\"icon\" href=\"data:,\">\n<title>stacktally</title>\n";

/* The script comes last, so a file that was cut off has none. */
static const char body[] =
	"<body onload=\"if (typeof start == 'undefined') document.body.textContent = "
	"'This report is cut off. Copy the whole file again, or write it anew.'\">\n";

static void data_free(struct html_data *data)
{
	vec_free(&data->json);
	vec_free(&data->stacks);
	vec_free(&data->samples);
}

static void put_base64(FILE *out, const uint8_t *bytes, size_t len)
{
	static const char digits[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

	for (size_t at = 0; at < len; at += 3) {
		size_t count = MIN(len - at, 3);
		uint32_t group = 0;

		for (size_t i = 0; i < 3; i++)
			group = group << 8 | (i < count ? bytes[at + i] : 0);
		for (size_t i = 0; i < 4; i++)
			putc_unlocked(i <= count ? digits[group >> (18 - 6 * i) & 63] : '=', out);
	}
}

static struct error *put_payload(FILE *out, const char *id, const struct buffer *bytes)
{
	uLongf size = compressBound(bytes->len);
	autofree uint8_t *zipped = malloc(size);

	if (!zipped || bytes->failed ||
	    compress2(zipped, &size, (const Bytef *)bytes->at, bytes->len, Z_DEFAULT_COMPRESSION))
		return error_nomem();
	fprintf(out, "<script id=\"%s\" type=\"application/octet-stream\">", id);
	put_base64(out, zipped, size);
	fputs("</script>\n", out);
	return NULL;
}

static struct error *put_page(FILE *out, struct html_data *data, const struct view *view)
{
	TRY(html_pack_stacks(data, view));
	if (MAX(2 * data->json.len, data->stacks.len) > MAX_PAYLOAD)
		return error_new("the profile is too large for a browser; narrow it with --top, "
				 "--min-count or --where");
	fprintf(out, "%s<style>\n%s</style>\n</head>\n%s%s", head, page_style, body, page_body);
	TRY(put_payload(out, "description", &data->json));
	TRY(put_payload(out, "stacks", &data->stacks));
	fprintf(out, "<script>\n%s</script>\n</body>\n</html>\n", page_script);
	return NULL;
}

struct error *html_write(FILE *out, const struct profile *profile,
			 const struct write_options *options)
{
	scoped(data_free) struct html_data data = { 0 };
	scoped(listing_free) struct listing bare = { 0 };
	const struct listing *listing = options->listed ? options->listed : &bare;

	if (!options->listed)
		TRY(listing_build(&bare, profile, &options->view));
	TRY(html_describe(&data, listing));
	return put_page(out, &data, &listing->view);
}

struct error *html_write_diff(FILE *out, const struct diff *diff,
			      const struct write_options *options)
{
	scoped(data_free) struct html_data data = { 0 };

	TRY(html_describe_diff(&data, diff, options->rows));
	return put_page(out, &data, &diff->view);
}
