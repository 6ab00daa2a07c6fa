/* The config file, and through it the value of every option of record. */
#include "cli/arguments.h"
#include "fuzz.h"

void fuzz_config(struct cursor input)
{
	scoped(fuzz_file_close) struct fuzz_file file = fuzz_file_of(input);
	scoped(options_free) struct options options = { 0 };
	char flag[] = "--config", *args[] = { flag, file.path, NULL };

	fuzz_failed(arguments_read(&options, command_named("record"), args));
}
