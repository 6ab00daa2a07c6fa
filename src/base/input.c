#include "base/input.h"

#include <fcntl.h>
#include <iconv.h>
#include <inttypes.h>
#include <sys/stat.h>

#define ZLIB_CONST
#include <zlib.h>

#include "base/io.h"

#define CHUNK (256 * KIB)
#define GZIP_ONLY (16 + MAX_WBITS)

struct layer {
	struct input source;
	/* Gives 0 at the end, and after a failure. */
	size_t (*decode)(struct input *input, char *to, size_t room);
	z_stream zip;
	iconv_t converter; /* or NULL */
	uint64_t unzipped;
};

static size_t fail(struct input *input, struct error *error)
{
	error_keep(&input->error, error);
	input->ended = true;
	return 0;
}

static void fill(struct input *input)
{
	struct buffer *data = &input->data;
	ssize_t got;

	if (input->pos) {
		data->len -= input->pos;
		memmove(data->at, data->at + input->pos, data->len);
		input->pos = 0;
	}
	/* One byte stays free, for the NUL after a last line. */
	if (!vec_reserve(data, CHUNK + 1)) {
		fail(input, error_nomem());
		return;
	}
	got = input->layer ? (ssize_t)input->layer->decode(input, data->at + data->len, CHUNK) :
			     TEMP_FAILURE_RETRY(read(input->fd, data->at + data->len, CHUNK));
	if (got < 0)
		fail(input,
		     error_hint(error_os(errno, "read %s", input->name), "give a profile's file"));
	if (input->layer && input->layer->source.error) {
		error_free(input->error);
		input->error = take(&input->layer->source.error);
	}
	data->len += MAX(got, 0);
	input->ended |= got <= 0;
}

struct cursor input_peek(struct input *input, size_t wanted)
{
	while (input->data.len - input->pos < wanted && !input->ended)
		fill(input);
	return cursor_over(input->data.at ? input->data.at + input->pos : NULL,
			   input->data.len - input->pos);
}

bool input_skip(struct input *input, uint64_t len)
{
	for (size_t step; len; len -= step) {
		step = input_peek(input, 1).size;
		step = MIN(step, len);
		if (!step)
			return false;
		input->pos += step;
		input->offset += step;
	}
	return true;
}

static size_t unzip(struct input *input, char *to, size_t room)
{
	struct layer *layer = input->layer;
	z_stream *zip = &layer->zip;

	zip->next_out = (uint8_t *)to;
	zip->avail_out = room;
	while (zip->avail_out == room) {
		struct cursor from = input_peek(&layer->source, 1);
		int status;

		if (!from.size && !zip->total_in)
			return 0;
		zip->next_in = from.data;
		zip->avail_in = from.size;
		status = inflate(zip, Z_NO_FLUSH);
		input_skip(&layer->source, from.size - zip->avail_in);
		if (status == Z_STREAM_END) /* cat joins gzip files into one */
			status = inflateReset(zip);
		if (status != Z_OK)
			return fail(input, error_new("%s: at byte %" PRIu64
						     ": its gzip data is %s; copy the file again",
						     input->name, layer->source.offset,
						     from.size ? "corrupt" : "cut short"));
	}
	layer->unzipped += room - zip->avail_out;
	if (layer->unzipped > MAX_UNZIPPED)
		return fail(input, error_new("%s unzips to more than the limit of 1 GiB; if it is "
					     "text or perf.data, pipe it through zcat",
					     input->name));
	return room - zip->avail_out;
}

static size_t convert(struct input *input, char *to, size_t room)
{
	struct input *source = &input->layer->source;
	struct cursor from = input_peek(source, 4);
	char *at = (char *)from.data;
	size_t left = from.size, unfilled = room;

	/* What stops it is met again by the next call, with nothing before it. */
	iconv(input->layer->converter, &at, &left, &to, &unfilled);
	input_skip(source, from.size - left);
	if (unfilled == room && left)
		return fail(input, error_new("%s: at byte %" PRIu64
					     ": its UTF-16 is broken; save it as UTF-8",
					     input->name, source->offset));
	return room - unfilled;
}

static struct layer *add_layer(struct input *input,
			       size_t (*decode)(struct input *, char *, size_t))
{
	struct layer *layer = calloc(1, sizeof(*layer));

	if (!layer) {
		fail(input, error_nomem());
		return NULL;
	}
	*layer = (struct layer){ .source = *input, .decode = decode };
	*input = (struct input){ .name = input->name, .fd = -1, .layer = layer, .newline = '\n' };
	return layer;
}

static bool begins(struct input *input, const char *magic)
{
	struct cursor head = input_peek(input, strlen(magic));

	return head.size >= strlen(magic) && !memcmp(head.data, magic, strlen(magic));
}

struct error *input_open(struct input *input, const char *path)
{
	bool standard = !strcmp(path, "-");
	struct layer *layer;

	*input = (struct input){ .name = standard ? "standard input" : path, .newline = '\n' };
	input->fd = standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3) :
			       open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
	if (input->fd < 0)
		return error_hint(error_os(errno, "read %s", input->name),
				  errno == EACCES ? "run as its owner, or with sudo" :
						    "check its name");
	if (begins(input, "\x1f\x8b") && (layer = add_layer(input, unzip)) &&
	    inflateInit2(&layer->zip, GZIP_ONLY) != Z_OK)
		return error_nomem();
	return input_check(input);
}

void input_close(struct input *input)
{
	struct layer *layer = input->layer;

	if (!input->name)
		return;
	if (layer) {
		input_close(&layer->source);
		inflateEnd(&layer->zip);
		if (layer->converter)
			iconv_close(layer->converter);
		free(layer);
	}
	close_fd(&input->fd);
	vec_free(&input->data);
	error_free(input->error);
	*input = (struct input){ 0 };
}

struct error *input_check(struct input *input)
{
	return take(&input->error);
}

struct error *input_make_seekable(struct input *input)
{
	const char *name = input->name, *folder = getenv("TMPDIR");
	autoclose int copy = -1;
	struct stat status;

	if (!input->layer && !fstat(input->fd, &status) && S_ISREG(status.st_mode) &&
	    lseek(input->fd, 0, SEEK_CUR) == (off_t)input->data.len)
		return NULL;
	folder = folder ? folder : "/var/tmp";
	copy = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	for (struct cursor part; copy >= 0 && (part = input_peek(input, 1)).size;
	     input_skip(input, part.size))
		if (!write_all(copy, part.data, part.size))
			close_fd(&copy);
	if (copy < 0 || lseek(copy, 0, SEEK_SET))
		return error_hint(error_os(errno, "copy %s to %s", name, folder),
				  "set TMPDIR, or give it as a plain file");
	TRY(input_check(input));
	input_close(input);
	*input = (struct input){ .name = name, .fd = take_fd(&copy), .newline = '\n' };
	return NULL;
}

/* Without a BOM, UTF-16 shows by the zeroes beside its first two characters. */
static const char *wide_encoding(struct input *input)
{
	struct cursor head = input_peek(input, 4);
	uint32_t first = cursor_u32(&head);

	if (begins(input, "\xff\xfe") ||
	    ((first & 0xff) && (first & 0xff0000) && !(first & 0xff00ff00)))
		return "UTF-16LE";
	if (begins(input, "\xfe\xff") || ((first & 0xff00) && (first >> 24) && !(first & 0xff00ff)))
		return "UTF-16BE";
	return NULL;
}

void input_expect_text(struct input *input)
{
	const char *encoding = wide_encoding(input);
	struct layer *layer = encoding ? add_layer(input, convert) : NULL;
	struct cursor head;

	if (layer && (layer->converter = iconv_open("UTF-8", encoding)) == (iconv_t)-1) {
		layer->converter = NULL;
		fail(input, error_hint(error_os(errno, "decode %s from UTF-16", input->name),
				       "save it as UTF-8"));
	}
	head = input_peek(input, CHUNK);
	if (!memchr(head.data, '\n', head.size) && memchr(head.data, '\r', head.size))
		input->newline = '\r';
}

char *input_line(struct input *input, size_t *len)
{
	struct cursor ahead;
	const uint8_t *end;
	size_t scanned = 0;
	char *line;

	for (;; scanned = ahead.size) {
		ahead = input_peek(input, scanned + 1);
		end = memchr(ahead.data + scanned, input->newline, ahead.size - scanned);
		if (end || ahead.size == scanned || ahead.size > MAX_LINE)
			break;
	}
	if (!ahead.size || input->error)
		return NULL;
	input->line++;
	line = input->data.at + input->pos;
	*len = end ? (size_t)(end - ahead.data) : ahead.size;
	if (*len > MAX_LINE || memchr(line, '\0', *len)) {
		fail(input, input_bad_line(input, *len > MAX_LINE ?
							  "the line is longer than the limit of 16 "
							  "MiB; see that the file has line ends" :
							  "a NUL byte in what should be text; the "
							  "file is damaged, or no profile"));
		return NULL;
	}
	input->pos += *len + !!end;
	while (*len && strchr(" \t\r\f\x1a", line[*len - 1]))
		--*len;
	line[*len] = '\0';
	for (; starts_with(line, UTF8_BOM); line += strlen(UTF8_BOM))
		*len -= strlen(UTF8_BOM);
	return line;
}

struct error *input_bad_line(const struct input *input, const char *format, ...)
{
	autofree char *cause = FORMATTED(format);

	return cause ? error_new("%s:%" PRIu64 ": %s", input->name, input->line, cause) :
		       error_nomem();
}
