#include "remote/wire.h"

#include "base/io.h"
#include "format/format.h"

#define READ_SIZE (256 * KIB)

struct error *wire_send(int fd, enum frame_type type, const void *bytes, size_t len)
{
	autovec struct buffer frame = { 0 };

	buffer_u64(&frame, type);
	buffer_u64(&frame, len);
	buffer_add(&frame, bytes, len);
	if (frame.failed)
		return error_nomem();
	return write_all(fd, frame.at, frame.len) ?
		       NULL :
		       error_os(errno, "write to the other stacktally");
}

struct error *wire_send_written(int fd, enum frame_type type,
				struct error *(*write)(FILE *out, const void *what),
				const void *what)
{
	autovec struct buffer bytes = { 0 };
	FILE *stream = open_memstream(&bytes.at, &bytes.len);
	struct error *error;
	bool failed;

	if (!stream)
		return error_nomem();
	error = write(stream, what);
	failed = ferror(stream);
	if ((fclose(stream) || failed) && !error)
		error = error_nomem();
	return error ? error : wire_send(fd, type, bytes.at, bytes.len);
}

static struct error *write_pprof(FILE *out, const void *profile)
{
	return pprof_write(out, profile, &(struct write_options){ 0 });
}

struct error *wire_send_profile(int fd, const struct profile *profile)
{
	return wire_send_written(fd, WIRE_PROFILE, write_pprof, profile);
}

struct error *wire_read_profile(struct cursor bytes, const char *name, struct profile *profile)
{
	scoped(input_close) struct input input = { 0 };
	autoclose int fd = memory_file(bytes.data, bytes.size);
	char path[32];

	if (fd < 0)
		return error_os(errno, "keep the profile from %s", name);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	TRY(input_open(&input, path));
	input.name = name;
	TRY(pprof_read(&input, &(struct read_options){ 0 }, profile));
	return profile_check(profile);
}

bool wire_fill(struct wire_reader *reader, int fd)
{
	struct buffer *data = &reader->data;
	ssize_t got;

	if (reader->taken) {
		data->len -= reader->taken;
		memmove(data->at, data->at + reader->taken, data->len);
		reader->taken = 0;
	}
	if (data->len > MAX_FRAME || !vec_reserve(data, READ_SIZE))
		return false;
	got = TEMP_FAILURE_RETRY(read(fd, data->at + data->len, READ_SIZE));
	data->len += MAX(got, 0);
	return got > 0;
}

bool wire_next(struct wire_reader *reader, struct wire_frame *frame)
{
	struct cursor rest = buffer_cursor(&reader->data);

	cursor_bytes(&rest, reader->taken);
	frame->type = cursor_u64(&rest);
	frame->bytes = cursor_slice(&rest, cursor_u64(&rest));
	if (rest.overrun)
		return false;
	reader->taken = rest.pos;
	return true;
}
