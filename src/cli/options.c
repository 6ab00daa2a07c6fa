#include "cli/options.h"

#include <sys/stat.h>

#include "base/text.h"
#include "cli/option_table.h"
#include "cli/print.h"

#define HELP_COLUMN 32

/* Long names are never abbreviated, so that a new option cannot change what a script means. */
static const struct option_spec *find(const struct command *command, const char *name, size_t len,
				      bool is_long)
{
	for (const struct option_spec *spec = option_table; spec->help; spec++)
		if (spec->name && (spec->commands & command->bit) &&
		    (is_long ? strlen(spec->name) == len && !strncmp(spec->name, name, len) :
			       spec->letter == *name))
			return spec;
	return NULL;
}

const struct option_spec *option_named(const struct command *command, const char *name)
{
	return find(command, name, strlen(name), true);
}

bool option_was_given(const struct options *options, const struct option_spec *spec)
{
	return options->given[(spec - option_table) / 64] >> (spec - option_table) % 64 & 1;
}

/* They are the table's first section. */
bool options_name_targets(const struct options *options)
{
	for (const struct option_spec *spec = option_table + 1; spec->name; spec++)
		if (option_was_given(options, spec))
			return true;
	return false;
}

struct error *option_apply(struct options *options, const struct option_spec *spec, char *value)
{
	struct buffer *kept =
		spec->commands & ON_SERVER ? &options->for_server : &options->filters_given;

	if (spec->commands & (ON_SERVER | IS_FILTER))
		buffer_printf(kept, "--%s%s%s%c", spec->name, value ? "=" : "", value ? value : "",
			      '\0');
	return spec->apply(spec, (char *)options + spec->offset, value);
}

static bool is_number(const char *word)
{
	return word && *word && !word[strspn(word, DIGITS)];
}

/* Applies the option at @name. Its value is @attached or else the next argument. */
static struct error *apply(struct options *options, const struct option_spec *spec, char *attached,
			   char ***args)
{
	if (!spec->value && attached)
		return error_usage("--%s takes no value; leave out '=%.40s'", spec->name, attached);
	if (spec->value && !attached) {
		attached = (*args)[1];
		if (!attached)
			return error_usage("%s needs a value; add %s", **args, spec->value);
		++*args;
	}
	/* perf would count both. */
	if (spec->letter == 'e' && option_was_given(options, spec))
		warn_with(
			print_warning,
			"a run counts one event, so only the last -e, '%.60s', counts; record the "
			"others apart",
			attached);
	options->given[(spec - option_table) / 64] |= 1ULL << (spec - option_table) % 64;
	TRY(option_apply(options, spec, attached));
	/* As in -p $(pgrep x). A command that is called 1234 needs its --. */
	while ((spec->letter == 'p' || spec->letter == 't') && is_number((*args)[1]))
		TRY(option_apply(options, spec, *++*args));
	return NULL;
}

static struct error *unknown(const struct command *command, const char *dashes, const char *name,
			     size_t len)
{
	for (const struct command *other = commands; other->name; other++)
		if (dashes[1] && find(other, name, len, true))
			return error_usage(
				"--%.*s is an option of stacktally %s, and not of %s; see "
				"stacktally %s --help",
				(int)len, name, other->name, command->name, command->name);
	return error_usage("unknown option %s%.*s; see stacktally %s --help", dashes,
			   (int)MIN(len, 60), name, command->name);
}

static struct error *parse_option(struct options *options, const struct command *command,
				  char ***args)
{
	const struct option_spec *spec;
	char *at = **args + 1;

	if (*at == '-') {
		size_t len = strcspn(++at, "=");

		spec = find(command, at, len, true);
		return spec ? apply(options, spec, at[len] ? at + len + 1 : NULL, args) :
			      unknown(command, "--", at, len);
	}
	for (; *at; at++) {
		spec = find(command, at, 1, false);
		if (!spec)
			return unknown(command, "-", at, 1);
		if (spec->value)
			return apply(options, spec, at[1] ? at + 1 : NULL, args);
		TRY(apply(options, spec, NULL, args));
	}
	return NULL;
}

static bool is_program(const char *path)
{
	struct stat status;

	return !stat(path, &status) && S_ISREG(status.st_mode) && !access(path, X_OK);
}

static bool is_on_path(const char *name)
{
	char path[PATH_MAX];

	for (const char *at = getenv("PATH"); at && *at; at += *at == ':') {
		int len = (int)strcspn(at, ":");

		if (snprintf(path, sizeof(path), "%.*s/%s", len, at, name) < PATH_MAX &&
		    is_program(path))
			return true;
		at += len;
	}
	return false;
}

/* A command needs no -- before it, so what could be run is taken for one. */
static bool is_stored(const char *operand)
{
	if (format_of_path(operand) || !strcmp(operand, "-"))
		return true;
	return !access(operand, F_OK) && !is_program(operand) &&
	       (strchr(operand, '/') || !is_on_path(operand));
}

struct error *options_parse(struct options *options, const struct command *command, char **args)
{
	bool ended = false;
	char **operand = args;

	*options = (struct options){ .operands = args,
				     .fail_above = -1,
				     .live = command->bit == FOR_TOP ? SECOND : 0,
				     .write = { .node_threshold = DEFAULT_NODE_THRESHOLD,
						.edge_threshold = DEFAULT_EDGE_THRESHOLD } };
	for (; *args; args++) {
		if (!ended && !strcmp(*args, "--")) {
			ended = true;
			if (!args[1] && command->options_first)
				return error_usage(
					"nothing follows --; add the command to profile");
		} else if (!ended && **args == '-' && (*args)[1]) {
			TRY(parse_option(options, command, &args));
		} else {
			if (command->bit == FOR_TOP && !ended && operand == options->operands)
				options->browsing = is_stored(*args);
			*operand++ = *args;
			ended |= command->options_first && !options->browsing;
		}
	}
	*operand = NULL;
	if (*options->operands && !*command->operands)
		return error_usage("unexpected argument '%.60s'; see stacktally %s --help",
				   *options->operands, command->name);
	return NULL;
}

void options_free(struct options *options)
{
	vec_free(&options->sampler.pids);
	vec_free(&options->sampler.tids);
	vec_free(&options->sampler.cpus);
	vec_free(&options->sampler.cgroups);
	vec_free(&options->sampler.containers);
	vec_free(&options->sampler.names);
	vec_free(&options->sampler.users);
	vec_free(&options->sampler.units);
	vec_free(&options->sampler.pods);
	vec_free(&options->sampler.naming.debug_dirs);
	vec_free(&options->write.listing.source_dirs);
	vec_free(&options->outputs);
	vec_free(&options->write.view.group_by);
	vec_free(&options->agent.formats);
	vec_free(&options->agent.push.labels);
	vec_each(line, &options->config_lines)
		free(*line);
	vec_free(&options->config_lines);
	vec_free(&options->for_server);
	vec_free(&options->filters_given);
	filter_free(&options->filter);
}

static void describe(FILE *out, const struct command *command, const struct option_spec *spec)
{
	int width = spec->letter ? fprintf(out, "  -%c, ", spec->letter) : fprintf(out, "      ");

	width += fprintf(out, "--%s%s%s", spec->name, spec->value ? " " : "",
			 spec->value ? spec->value : "");
	for (const char *line = spec->help; *line; width = 0) {
		size_t len = strcspn(line, "\n");

		fprintf(out, "%*s%.*s\n", MAX(HELP_COLUMN - width, 1), "", (int)len, line);
		line += len + !!line[len];
	}
	for (const struct format *format = formats; spec->letter == 'f' && format->name; format++)
		if (command->bit != FOR_DIFF || format->write_diff)
			fprintf(out, "%*s  %-10s %s%s%s\n", HELP_COLUMN, "", format->name,
				format->patterns[0], format->patterns[1] ? ", " : "",
				format->patterns[1] ? format->patterns[1] : "");
}

void options_help(FILE *out, const struct command *command)
{
	fprintf(out, "Usage: stacktally %s [OPTION]...%s%s\n%s\n", command->name,
		*command->operands ? " " : "", command->operands, command->summary);
	for (const struct option_spec *spec = option_table; spec->help; spec++) {
		if (!(spec->commands & command->bit))
			continue;
		if (spec->name)
			describe(out, command, spec);
		else
			fprintf(out, "\n%s:\n", spec->help);
	}
	fprintf(out, "\nExamples:\n%s", command->examples);
}
