/* stacktally manual: man pages, from the tables of commands and options. */
#include <ctype.h>

#include "cli/option_table.h"
#include "cli/print.h"
#include "stacktally.h"

static void put_text(const char *text, size_t len)
{
	fputs("\\&", stdout); /* else a leading dot or quote would be a request */
	for (; len-- && *text; text++) {
		if (*text == '-' || *text == '\\')
			fputs(*text == '-' ? "\\-" : "\\e", stdout);
		else if (*text == '\'' || *text == '~')
			fputs(*text == '~' ? "\\(ti" : "\\(aq", stdout);
		else
			putchar(*text == '\n' ? ' ' : *text);
	}
}

static void put_line(const char *text)
{
	put_text(text, SIZE_MAX);
	putchar('\n');
}

static void put_head(const char *name, const char *summary)
{
	printf(".TH STACKTALLY%s", *name ? "\\-" : "");
	for (const char *letter = name; *letter; letter++)
		putchar(toupper(*letter));
	printf(" 1 \"\" \"stacktally " STACKTALLY_VERSION
	       "\"\n.nh\n.ad l\n.SH NAME\nstacktally%s%s \\- %c",
	       *name ? "\\-" : "", name, tolower(*summary));
	put_text(summary + 1, strlen(summary) - 2);
	puts("\n.SH SYNOPSIS");
}

static void put_option(const struct command *command, const struct option_spec *spec)
{
	fputs(".TP\n", stdout);
	if (spec->letter)
		printf("\\fB\\-%c\\fR, ", spec->letter);
	fputs("\\fB\\-\\-", stdout);
	put_text(spec->name, SIZE_MAX);
	fputs(spec->value ? "\\fR \\fI" : "", stdout);
	put_text(spec->value ? spec->value : "", SIZE_MAX);
	puts("\\fR");
	put_line(spec->help);
	for (const struct format *format = formats; spec->letter == 'f' && format->name; format++)
		if (command->bit != FOR_DIFF || format->write_diff)
			printf(".br\n\\fB%s\\fR (%s)\n", format->name, format->patterns[0]);
}

static void put_command(const struct command *command)
{
	put_head(command->name, command->summary);
	printf("\\fBstacktally %s\\fR [OPTION]... ", command->name);
	put_line(command->operands);
	puts(".SH DESCRIPTION");
	put_line(command->summary);
	puts(".SH OPTIONS");
	for (const struct option_spec *spec = option_table; spec->help; spec++) {
		if (!(spec->commands & command->bit))
			continue;
		if (spec->name) {
			put_option(command, spec);
		} else {
			puts(".PP\n.B");
			put_line(spec->help);
		}
	}
	puts(".SH EXAMPLES");
	for (const char *line = command->examples; *line; line += strcspn(line, "\n") + 1) {
		line += strspn(line, " ");
		puts(".PP");
		put_text(line, strcspn(line, "\n"));
		putchar('\n');
	}
	puts(".SH SEE ALSO\n.BR stacktally (1)");
}

static void put_overview(void)
{
	put_head("", "A profiler that gets whole stacks from unmodified binaries.");
	puts("\\fBstacktally\\fR COMMAND [OPTION]...\n.SH DESCRIPTION\n"
	     "A BPF program unwinds each sample by the binaries' own unwind tables and counts it "
	     "in the\n"
	     "kernel. It needs no frame pointers. Sampling needs root, or CAP_BPF and "
	     "CAP_PERFMON.\n"
	     "Data goes to standard output or to files, and everything else to standard "
	     "error.\n.SH COMMANDS");
	for (const struct command *command = commands; command->name; command++) {
		printf(".TP\n.BR stacktally\\-%s (1)\n", command->name);
		put_line(command->summary);
	}
	puts(".SH EXIT STATUS\n0 done, 1 failed, 2 bad usage, 3 a regression found by "
	     "\\fBdiff\\fR.\n"
	     "With \\-\\- COMMAND, that of the command, unless profiling failed.\n"
	     ".SH FILES\n.TP\n.I /etc/stacktally.conf\nThe options of the service, "
	     "stacktally.service.\n"
	     ".TP\n.I /var/lib/stacktally\nIts dumps.\n"
	     ".SH SEE ALSO\nThe manual, in share/doc/stacktally under the prefix of the "
	     "installation.");
}

int manual_run(struct options *options)
{
	const char *name = *options->operands;

	if (name && (options->operands[1] || !command_named(name)))
		return print_error(error_usage(
			"no man page for '%.60s'; give one command that stacktally --help lists",
			name));
	if (name)
		put_command(command_named(name));
	else
		put_overview();
	return EXIT_DONE;
}
