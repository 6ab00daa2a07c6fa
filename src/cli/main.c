#include <fcntl.h>

#include "cli/options.h"
#include "cli/print.h"
#include "stacktally.h"

static const struct command commands[] = {
	{ "record", "[-- COMMAND [ARG]...]",
	  "Sample the host, some processes, a cgroup or a command.",
	  "  stacktally record -d 30s > host.folded\n"
	  "  stacktally record -d 30s -p 1234 -o callgrind.out.1234\n"
	  "  stacktally record -d 10s --group-by container\n"
	  "  stacktally record -F 999 -o build.folded -- make -j8\n"
	  "  stacktally record --interval 60s --dir /var/lib/stacktally --keep 7d\n"
	  "  stacktally record -d 30s --host admin@web1 --sudo -o web1.html\n",
	  FOR_RECORD, true, record_run },
	{ "top", "[-- COMMAND [ARG]...]", "Show the busiest functions, live.",
	  "  stacktally top\n"
	  "  stacktally top -p 1234 --sort total\n"
	  "  stacktally top -K --batch -d 10s\n"
	  "  stacktally top --host admin@web1 --sudo\n",
	  FOR_TOP, true, top_run },
	{ "report", "INPUT...", "Merge, filter and convert profiles, ours or perf's.",
	  "  stacktally report p.pb.gz\n"
	  "  stacktally report perf.data -o callgrind.out.perf -o calls.dot\n"
	  "  stacktally report web1.pb.gz web2.pb.gz --group-by host -o both.folded\n"
	  "  stacktally report p.pb.gz --debug-dir ./symbols -o named.pb.gz\n"
	  "  stacktally report /var/lib/stacktally --since 02:00 --until 02:15 -o night.html\n",
	  FOR_REPORT, false, report_run },
	{ "diff", "BEFORE AFTER", "Compare two profiles, function by function.",
	  "  stacktally diff old.pb.gz new.pb.gz\n"
	  "  stacktally diff old.pb.gz new.pb.gz --fail-above 5%\n"
	  "  stacktally diff old.pb.gz new.pb.gz -f folded | flamegraph.pl > diff.svg\n"
	  "  stacktally diff /var/lib/stacktally --before 01:00..02:00 --after 02:00..03:00\n",
	  FOR_DIFF, false, diff_run },
	{ "check", "", "Tell what works on this host, and how to mend the rest.",
	  "  stacktally check\n"
	  "  stacktally check -p 1234 --json\n",
	  FOR_CHECK, false, check_run },
};

const struct command *command_named(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(commands); i++)
		if (!strcmp(commands[i].name, name))
			return &commands[i];
	return NULL;
}

static void overview(FILE *out)
{
	fputs("Usage: stacktally COMMAND [OPTION]...\n"
	      "A profiler for Linux that gets whole stacks from unmodified "
	      "binaries.\n\nCommands:\n",
	      out);
	for (size_t i = 0; i < COUNT_OF(commands); i++)
		fprintf(out, "  %-8s %s\n", commands[i].name, commands[i].summary);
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
	error = options_parse(&options, command, args + 1);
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
