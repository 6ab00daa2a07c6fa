#include <fcntl.h>

#include "cli/arguments.h"
#include "cli/print.h"
#include "stacktally.h"

static void overview(FILE *out)
{
	fputs("Usage: stacktally COMMAND [OPTION]...\n"
	      "A profiler for Linux that gets whole stacks from unmodified "
	      "binaries.\n\nCommands:\n",
	      out);
	for (size_t i = 0; commands[i].name; i++)
		fprintf(out, "  %-11s %s\n", commands[i].name, commands[i].summary);
	fputs("\nstacktally COMMAND --help lists a command's options; --version gives the "
	      "version.\n",
	      out);
}

static int dispatch(char **args)
{
	scoped(options_free) struct options options = { 0 };
	bool help = !strcmp(*args, "help") || !strcmp(*args, "--help") || !strcmp(*args, "-h");
	const struct command *command;
	struct error *error;

	if (!strcmp(*args, "--version") || !strcmp(*args, "-V")) {
		puts("stacktally " STACKTALLY_VERSION);
		return EXIT_DONE;
	}
	if (!strcmp(*args, "serve"))
		return serve_run();
	if (help && !*++args) {
		overview(stdout);
		return EXIT_DONE;
	}
	command = command_named(*args);
	if (!command)
		return print_error(
			error_usage("unknown command '%.60s'; see stacktally --help", *args));
	error = arguments_read(&options, command, args + 1);
	if (error)
		return print_error(error);
	if (!help && !options.help)
		return command->run(&options);
	options_help(stdout, command);
	return EXIT_DONE;
}

/* Else the next file to be opened would be taken for one of them. Writes to these still fail. */
static bool occupy_standard_descriptors(void)
{
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY) != fd)
			return false;
	return true;
}

int main(int argc, char **argv)
{
	int status;

	if (!occupy_standard_descriptors())
		return EXIT_FAILED;
	if (argc < 2) {
		overview(stderr);
		return EXIT_USAGE;
	}
	status = dispatch(argv + 1);
	if ((fflush(stdout) || ferror(stdout)) && errno != EPIPE)
		return print_error(error_os(errno, "write standard output"));
	return status;
}
