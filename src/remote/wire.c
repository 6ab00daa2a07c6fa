#include "remote/wire.h"

#include "base/io.h"

#define READ_SIZE (256 * KIB)

struct error *wire_send(int fd, enum frame_type type, const void *bytes, size_t len)
{
	autovec struct buffer frame = { 0 };

	buffer_u64(&frame, type);
	buffer_block(&frame, bytes, len);
	if (frame.failed)
		return error_nomem();
	return write_all(fd, frame.at, frame.len) ?
		       NULL :
		       error_os(errno, "write to the other stacktally");
}

struct error *wire_send_written(int fd, enum frame_type type, stream_fn *write, const void *what)
{
	autovec struct buffer bytes = { 0 };

	TRY(write_to_memory(write, what, &bytes));
	return wire_send(fd, type, bytes.at, bytes.len);
}

struct error *wire_send_profile(int fd, const struct profile *profile)
{
	autovec struct buffer bytes = { 0 };

	TRY(pprof_to_memory(profile, &bytes));
	return wire_send(fd, WIRE_PROFILE, bytes.at, bytes.len);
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
	frame->bytes = cursor_block(&rest);
	if (rest.overrun)
		return false;
	reader->taken = rest.pos;
	return true;
}
