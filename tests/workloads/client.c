/* client read FILE, or client name BINARY OFFSET...: prints what libstacktally finds. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <stacktally.h>

/* A name that the library uses within itself. */
int dict_add = 1;

static int print(const struct stacktally_sample *sample, void *context)
{
	const char *process = stacktally_sample_label(sample, "process");
	const struct stacktally_frame *frame;

	printf("%s %" PRIu64 " %" PRIu64 " %s", process ? process : "-",
	       stacktally_sample_count(sample), stacktally_sample_weight(sample),
	       stacktally_profile_unit(context));
	for (size_t i = 0; (frame = stacktally_sample_frame(sample, i)); i++)
		printf(" %s@%s:%s:%u", stacktally_frame_function(frame),
		       stacktally_frame_binary(frame), stacktally_frame_file(frame),
		       stacktally_frame_line(frame));
	putchar('\n');
	return 0;
}

int main(int argc, char **argv)
{
	struct stacktally_profile *profile;
	struct stacktally_error *error;
	uint64_t offsets[16];
	size_t count = 0;

	if (argc < 3 || strcmp(stacktally_version(), STACKTALLY_VERSION) != 0)
		return 2;
	for (; count < 16 && (int)count + 3 < argc; count++)
		offsets[count] = strtoull(argv[count + 3], NULL, 0);
	error = strcmp(argv[1], "name") ? stacktally_read(argv[2], NULL, &profile) :
					  stacktally_symbolize(argv[2], offsets, count, &profile);
	if (!error)
		error = stacktally_walk(profile, print, profile);
	for (size_t i = 0; profile && stacktally_profile_warning(profile, i); i++)
		printf("warning: %s\n", stacktally_profile_warning(profile, i));
	if (error)
		printf("error: %s\n", stacktally_error_message(error));
	stacktally_error_free(error);
	stacktally_profile_free(profile);
	return 0;
}
