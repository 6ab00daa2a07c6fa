/* The table of commands. */
#include "cli/options.h"

const struct command commands[] = {
	{ "record", "[-- COMMAND [ARG]...]",
	  "Sample the host, some processes, a cgroup or a command.",
	  "  stacktally record -d 30s > host.folded\n"
	  "  stacktally record -d 30s -p 1234 -o callgrind.out.1234\n"
	  "  stacktally record -d 10s --group-by container\n"
	  "  stacktally record -F 999 -o build.folded -- make -j8\n"
	  "  stacktally record --interval 60s --dir /var/lib/stacktally --keep 7d\n"
	  "  stacktally record -d 30s --host admin@web1 --sudo -o web1.html\n",
	  FOR_RECORD, true, record_run },
	{ "top", "[INPUT... | -- COMMAND [ARG]...]", "Show the busiest functions, live or stored.",
	  "  stacktally top\n"
	  "  stacktally top -p 1234 --sort total\n"
	  "  stacktally top -K --batch -d 10s\n"
	  "  stacktally top p.pb.gz\n"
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
	{ "list", "[GLOB]", "Show the events that can be counted here.",
	  "  stacktally list\n"
	  "  stacktally list 'syscalls:*sync*'\n"
	  "  stacktally list 'uprobe:libc:*alloc'\n"
	  "  stacktally list -p 1234 'uprobe:*'\n",
	  FOR_LIST, false, list_run },
	{ "check", "", "Tell what works on this host, and how to mend the rest.",
	  "  stacktally check\n"
	  "  stacktally check -p 1234 --json\n",
	  FOR_CHECK, false, check_run },
	{ "completion", "bash|zsh|fish", "Print a shell's completions.",
	  "  stacktally completion bash > ~/.local/share/bash-completion/completions/stacktally\n",
	  FOR_HELPERS, false, completion_run },
	{ "manual", "[COMMAND]", "Print a man page.", "  stacktally manual record | man -l -\n",
	  FOR_HELPERS, false, manual_run },
	{ 0 },
};

const struct command *command_named(const char *name)
{
	for (size_t i = 0; commands[i].name; i++)
		if (!strcmp(commands[i].name, name))
			return &commands[i];
	return NULL;
}
