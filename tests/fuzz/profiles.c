/* Whatever a reader accepts goes on to a writer, as it does in a report. */
#include "fuzz.h"
#include "load/load.h"
#include "remote/wire.h"

static void take_warning(const char *message)
{
	assert(*message);
}

static void write_somehow(const struct profile *profile, size_t choice)
{
	const struct write_options options = { .node_threshold = DEFAULT_NODE_THRESHOLD,
					       .edge_threshold = DEFAULT_EDGE_THRESHOLD };
	const struct format *format = formats;
	FILE *out = fopen("/dev/null", "w");

	assert(out);
	for (choice %= 64; choice; choice--)
		format = format[1].name ? format + 1 : formats;
	fuzz_failed(format->write(out, profile, &options));
	fclose(out);
}

void fuzz_profile(struct cursor input)
{
	scoped(fuzz_file_close) struct fuzz_file file = fuzz_file_of(input);
	const struct load_options options = { .naming = &(struct naming_options){ 0 },
					      .warn = take_warning };
	scoped(profile_free) struct profile profile = { 0 };

	if (!fuzz_failed(load_profiles((const char *[]){ file.path }, 1, &options, &profile)))
		write_somehow(&profile, input.size);
}

/* The input: a block for each of two answers, and the perf.data whose jobs get them. */
void fuzz_answer(struct cursor input)
{
	struct cursor load = cursor_block(&input), name = cursor_block(&input);

	fuzz_set_answers(load, name);
	fuzz_profile(input);
}

void fuzz_wire(struct cursor input)
{
	scoped(fuzz_file_close) struct fuzz_file file = fuzz_file_of(input);
	struct wire_reader reader = { 0 };
	struct wire_frame frame;

	while (wire_fill(&reader, file.fd)) {
		while (wire_next(&reader, &frame)) {
			scoped(profile_free) struct profile profile;

			profile_init(&profile);
			if (frame.type == WIRE_PROFILE &&
			    !fuzz_failed(pprof_from_memory(frame.bytes, "the wire", &profile)))
				write_somehow(&profile, input.size);
		}
	}
	vec_free(&reader.data);
}
