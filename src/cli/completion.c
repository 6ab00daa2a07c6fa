/* stacktally completion: scripts for three shells, from the tables of commands and options. */
#include "cli/option_table.h"
#include "cli/print.h"

enum shell {
	BASH,
	ZSH,
	FISH,
	SHELLS,
};

/* How each shell completes a kind of value. */
typedef const char *const actions[SHELLS];

static actions nothing = { "-W ''", " ", "-x" };
static actions files = { "-f", "_files", "-rF" };
static actions folders = { "-d", "_files -/", "-xa '(__fish_complete_directories)'" };
static actions pids = { "-W \"$(cd /proc && echo [0-9]*)\"", "_pids",
			"-xa '(__fish_complete_pids)'" };
static actions hosts = { "-A hostname", "_user_at_host", "-xa '(__fish_complete_user_at_hosts)'" };
static actions before_words = { "-W '", "(", "-xa '" }, after_words = { "'", ")", "'" };

static const struct {
	const char *option, *words;
} choices[] = {
	{ "event", "cpu-clock cycles instructions cache-misses branch-misses page-faults "
		   "context-switches syscalls" },
	{ "first-frame", "process function" },
	{ "group-by", "process pid thread tid cgroup container pod host none" },
	{ "sort", "self total address none" },
};

static void put_action(const struct option_spec *spec, enum shell shell)
{
	const char *words = NULL;

	for (size_t i = 0; i < COUNT_OF(choices); i++)
		if (!strcmp(choices[i].option, spec->name))
			words = choices[i].words;
	if (spec->letter == 'f') {
		for (const struct format *format = formats; format->name; format++)
			printf("%s%s", format == formats ? before_words[shell] : " ", format->name);
		fputs(after_words[shell], stdout);
	} else if (words) {
		printf("%s%s%s", before_words[shell], words, after_words[shell]);
	} else if (!strcmp(spec->value, "FILE") || !strcmp(spec->value, "CMD")) {
		fputs(files[shell], stdout);
	} else if (!strcmp(spec->value, "DIR") || !strcmp(spec->name, "cgroup")) {
		fputs(folders[shell], stdout);
	} else if (spec->letter == 'p') {
		fputs(pids[shell], stdout);
	} else {
		fputs(!strcmp(spec->name, "host") ? hosts[shell] : nothing[shell], stdout);
	}
}

#define each_option(spec, command)                                                  \
	for (const struct option_spec *spec = option_table; (spec)->help; (spec)++) \
		if ((spec)->name && ((spec)->commands & (command)->bit))

/* Within single quotes, with a backslash before each of @special. */
static void put_quoted(const char *text, const char *special)
{
	for (; *text; text++) {
		if (*text == '\'')
			fputs("'\\''", stdout);
		else
			printf("%s%c", strchr(special, *text) ? "\\" : "",
			       *text == '\n' ? ' ' : *text);
	}
}

static void bash_command(const struct command *command)
{
	printf("\t%s)\n\t\toptions='", command->name);
	each_option(spec, command)
		printf(" --%s", spec->name);
	puts("'\n\t\tcase $previous in");
	each_option(spec, command) {
		if (!spec->value)
			continue;
		printf(spec->letter ? "\t\t--%s | -%c) " : "\t\t--%s) ", spec->name, spec->letter);
		fputs("how=(", stdout);
		put_action(spec, BASH);
		puts(") ;;");
	}
	puts("\t\tesac ;;");
}

static void bash(void)
{
	fputs("_stacktally() {\n\tlocal current=$2 previous=$3 options='' how=() commands='",
	      stdout);
	for (const struct command *command = commands; command->name; command++)
		printf(" %s", command->name);
	puts("'\n\t[[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}\n\tcase "
	     "${COMP_WORDS[1]} in");
	for (const struct command *command = commands; command->name; command++)
		bash_command(command);
	puts("\tesac\n"
	     "\tif ((COMP_CWORD == 1)); then how=(-W \"$commands --help --version\")\n"
	     "\telif [[ $previous == -- ]]; then how=(-c)\n"
	     "\telif [[ \" ${COMP_WORDS[*]:0:COMP_CWORD} \" == *' -- '* ]]; then how=(-f)\n"
	     "\telif ((${#how[@]})); then :\n"
	     "\telif [[ $current == -* ]]; then how=(-W \"$options\")\n"
	     "\telse how=(-f); fi\n"
	     "\tmapfile -t COMPREPLY < <(compgen \"${how[@]}\" -- \"$current\")\n"
	     "}\ncomplete -o filenames -F _stacktally stacktally");
}

static void zsh_option(const struct option_spec *spec, bool as_letter)
{
	if (as_letter)
		printf(" \\\n\t'*-%c%s[", spec->letter, spec->value ? "+" : "");
	else
		printf(" \\\n\t'*--%s%s[", spec->name, spec->value ? "=" : "");
	put_quoted(spec->help, "[]:");
	putchar(']');
	if (spec->value) {
		printf(":%s:", spec->value);
		put_action(spec, ZSH);
	}
	putchar('\'');
}

static void zsh(void)
{
	puts("#compdef stacktally\nif ((CURRENT == 2)); then\n\tlocal -a known=(");
	for (const struct command *command = commands; command->name; command++) {
		printf("\t\t'%s:", command->name);
		put_quoted(command->summary, "");
		puts("'");
	}
	puts("\t)\n\t_describe command known\n\treturn\nfi\nshift words\n((CURRENT--))\ncase "
	     "$words[1] in");
	for (const struct command *command = commands; command->name; command++) {
		printf("%s) _arguments -s -S", command->name);
		each_option(spec, command) {
			zsh_option(spec, false);
			if (spec->letter)
				zsh_option(spec, true);
		}
		printf(" \\\n\t'%s' ;;\n",
		       command->options_first ? "*::command:_normal" : "*:file:_files");
	}
	puts("esac");
}

static void fish(void)
{
	for (const struct command *command = commands; command->name; command++) {
		printf("complete -c stacktally -n __fish_use_subcommand -fa %s -d '",
		       command->name);
		put_quoted(command->summary, "");
		puts("'");
		each_option(spec, command) {
			printf("complete -c stacktally -n '__fish_seen_subcommand_from %s' -l %s",
			       command->name, spec->name);
			if (spec->letter)
				printf(" -s %c", spec->letter);
			if (spec->value) {
				putchar(' ');
				put_action(spec, FISH);
			}
			fputs(" -d '", stdout);
			put_quoted(spec->help, "");
			puts("'");
		}
	}
}

int completion_run(struct options *options)
{
	const char *shell = *options->operands && !options->operands[1] ? *options->operands : "";

	if (!strcmp(shell, "bash"))
		bash();
	else if (!strcmp(shell, "zsh"))
		zsh();
	else if (!strcmp(shell, "fish"))
		fish();
	else
		return print_error(
			error_usage("completion takes one shell; give bash, zsh or fish"));
	return EXIT_DONE;
}
