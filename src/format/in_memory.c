#include "format/in_memory.h"

#include "base/io.h"

struct error *write_to_memory(stream_fn *write, const void *what, struct buffer *bytes)
{
	FILE *stream = open_memstream(&bytes->at, &bytes->len);
	struct error *error;
	bool failed;

	if (!stream)
		return error_nomem();
	error = write(stream, what);
	failed = ferror(stream);
	failed |= fclose(stream) != 0;
	bytes->cap = bytes->len;
	return failed && !error ? error_nomem() : error;
}

static struct error *write_pprof(FILE *out, const void *profile)
{
	return pprof_write(out, profile, &(struct write_options){ 0 });
}

struct error *pprof_to_memory(const struct profile *profile, struct buffer *bytes)
{
	return write_to_memory(write_pprof, profile, bytes);
}

struct error *pprof_from_memory(struct cursor bytes, const char *name, struct profile *profile)
{
	scoped(input_close) struct input input = { 0 };
	autoclose int fd = memory_file(bytes.data, bytes.size);
	char path[32];

	if (fd < 0)
		return error_os(errno, "read the profile from %s", name);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	TRY(input_open(&input, path));
	input.name = name;
	TRY(pprof_read(&input, &(struct read_options){ 0 }, profile));
	return profile_check(profile);
}
