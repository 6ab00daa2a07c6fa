/* stacktally completion: scripts for three shells, from the tables of commands and options. */
#include "cli/option_table.h"
#include "cli/print.h"

enum value_kind {
	VALUE_FREE,
	VALUE_WORD,
	VALUE_FILE,
	VALUE_FOLDER,
	VALUE_PID,
	VALUE_HOST,
};

static const struct {
	const char *option, *words;
} choices[] = {
	{ "event",
	  "cpu-clock cycles instructions cache-misses branch-misses page-faults context-switches" },
	{ "group-by", "process pid thread tid cgroup container pod host none" },
	{ "sort", "self total address none" },
};

/* @words is set for VALUE_WORD. */
static enum value_kind kind_of(const struct option_spec *spec, struct buffer *words)
{
	words->len = 0;
	for (const struct format *format = formats; spec->letter == 'f' && format->name; format++)
		buffer_printf(words, "%s%s", words->len ? " " : "", format->name);
	for (size_t i = 0; i < COUNT_OF(choices); i++)
		if (!strcmp(choices[i].option, spec->name))
			buffer_text(words, choices[i].words);
	if (*buffer_string(words))
		return VALUE_WORD;
	if (!strcmp(spec->value, "FILE") || !strcmp(spec->value, "CMD"))
		return VALUE_FILE;
	if (!strcmp(spec->value, "DIR") || !strcmp(spec->name, "cgroup"))
		return VALUE_FOLDER;
	if (spec->letter == 'p')
		return VALUE_PID;
	return !strcmp(spec->name, "host") ? VALUE_HOST : VALUE_FREE;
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

static void bash_command(const struct command *command, struct buffer *words)
{
	static const char *const actions[] = { [VALUE_FREE] = "-W ''",
					       [VALUE_FILE] = "-f",
					       [VALUE_FOLDER] = "-d",
					       [VALUE_PID] = "-W \"$(cd /proc && echo [0-9]*)\"",
					       [VALUE_HOST] = "-A hostname" };

	printf("\t%s)\n\t\toptions='", command->name);
	each_option(spec, command) printf(" --%s", spec->name);
	puts("'\n\t\tcase $previous in");
	each_option(spec, command)
	{
		enum value_kind kind;

		if (!spec->value)
			continue;
		kind = kind_of(spec, words);
		printf(spec->letter ? "\t\t--%s | -%c) " : "\t\t--%s) ", spec->name, spec->letter);
		printf(kind == VALUE_WORD ? "how=(-W '%s') ;;\n" : "how=(%s) ;;\n",
		       kind == VALUE_WORD ? words->at : actions[kind]);
	}
	puts("\t\tesac ;;");
}

static void bash(struct buffer *words)
{
	fputs("_stacktally() {\n\tlocal current=$2 previous=$3 options='' how=() commands='",
	      stdout);
	for (const struct command *command = commands; command->name; command++)
		printf(" %s", command->name);
	puts("'\n\t[[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}\n\tcase "
	     "${COMP_WORDS[1]} in");
	for (const struct command *command = commands; command->name; command++)
		bash_command(command, words);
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

static void zsh_option(const struct option_spec *spec, bool as_letter, struct buffer *words)
{
	static const char *const actions[] = { [VALUE_FREE] = " ",
					       [VALUE_FILE] = "_files",
					       [VALUE_FOLDER] = "_files -/",
					       [VALUE_PID] = "_pids",
					       [VALUE_HOST] = "_user_at_host" };
	enum value_kind kind = spec->value ? kind_of(spec, words) : VALUE_FREE;

	if (as_letter)
		printf(" \\\n\t'*-%c%s[", spec->letter, spec->value ? "+" : "");
	else
		printf(" \\\n\t'*--%s%s[", spec->name, spec->value ? "=" : "");
	put_quoted(spec->help, "[]:");
	if (spec->value)
		printf(kind == VALUE_WORD ? "]:%s:(%s)'" : "]:%s:%s'", spec->value,
		       kind == VALUE_WORD ? words->at : actions[kind]);
	else
		fputs("]'", stdout);
}

static void zsh(struct buffer *words)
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
		each_option(spec, command)
		{
			zsh_option(spec, false, words);
			if (spec->letter)
				zsh_option(spec, true, words);
		}
		printf(" \\\n\t'%s' ;;\n",
		       command->options_first ? "*::command:_normal" : "*:file:_files");
	}
	puts("esac");
}

static void fish(struct buffer *words)
{
	static const char *const actions[] = { [VALUE_FREE] = " -x",
					       [VALUE_FILE] = " -rF",
					       [VALUE_FOLDER] =
						       " -xa '(__fish_complete_directories)'",
					       [VALUE_PID] = " -xa '(__fish_complete_pids)'",
					       [VALUE_HOST] =
						       " -xa '(__fish_complete_user_at_hosts)'" };

	for (const struct command *command = commands; command->name; command++) {
		printf("complete -c stacktally -n __fish_use_subcommand -fa %s -d '",
		       command->name);
		put_quoted(command->summary, "");
		puts("'");
		each_option(spec, command)
		{
			enum value_kind kind = spec->value ? kind_of(spec, words) : VALUE_FREE;

			printf("complete -c stacktally -n '__fish_seen_subcommand_from %s' -l %s",
			       command->name, spec->name);
			if (spec->letter)
				printf(" -s %c", spec->letter);
			if (spec->value)
				printf(kind == VALUE_WORD ? " -xa '%s'" : "%s",
				       kind == VALUE_WORD ? words->at : actions[kind]);
			fputs(" -d '", stdout);
			put_quoted(spec->help, "");
			puts("'");
		}
	}
}

int completion_run(struct options *options)
{
	const char *shell = *options->operands && !options->operands[1] ? *options->operands : "";
	autovec struct buffer words = { 0 };

	if (!strcmp(shell, "bash"))
		bash(&words);
	else if (!strcmp(shell, "zsh"))
		zsh(&words);
	else if (!strcmp(shell, "fish"))
		fish(&words);
	else
		return print_error(
			error_usage("completion takes one shell; give bash, zsh or fish"));
	return print_error(words.failed ? error_nomem() : NULL);
}
