#include "cli/config.h"

#include "cli/labels.h"
#include "cli/option_table.h"

#define BLANKS " \t"
#define MAX_LINES 1000
#define MAX_CONFIG_LINE (16 * KIB)

/* Takes off quotes, or else a comment. */
static struct error *bare_value(char **value)
{
	char *text = *value, *end;

	if (*text == '"' || *text == '\'') {
		end = strchr(text + 1, *text);
		if (!end || !strchr("#", end[1 + strspn(end + 1, BLANKS)]))
			return error_usage(
				"its quotes do not enclose the value; close them at its end");
		*end = '\0';
		++*value;
		return NULL;
	}
	for (end = text; *end && (*end != '#' || (end > text && !strchr(BLANKS, end[-1])));)
		end++;
	while (end > text && strchr(BLANKS, end[-1]))
		end--;
	*end = '\0';
	return NULL;
}

static struct error *apply_flag(struct options *options, const struct option_spec *spec,
				const char *value)
{
	if (!strcmp(value, "false") || !strcmp(value, "no"))
		return NULL;
	if (*value && strcmp(value, "true") != 0 && strcmp(value, "yes") != 0)
		return error_usage("bad value '%.40s' for %s; give true or false", value,
				   spec->name);
	return option_apply(options, spec, NULL);
}

/* Else these would be checked later, and told without their line. */
static struct error *check_values(const struct options *options)
{
	struct probe_spec probe = { 0 };

	if (options->event)
		TRY(probe_spec_parse(&probe, options->event, NULL));
	if (options->event && !probe.source)
		TRY(event_parse(&(struct event){ 0 }, options->event, 0, 0));
	TRY(labels_check(options, NULL, 0));
	return agent_check(&options->agent);
}

/* -F and -c both set the rate. */
static bool is_overruled(const struct options *options, const struct command *command,
			 const struct option_spec *spec)
{
	if (spec->letter == 'F' || spec->letter == 'c')
		return option_was_given(options, option_named(command, "frequency")) ||
		       option_was_given(options, option_named(command, "count"));
	return option_was_given(options, spec);
}

static struct error *apply_line(struct options *options, const struct command *command, char *line)
{
	scoped(options_free) struct options overruled = { 0 };
	char *value = line + strcspn(line, BLANKS "="), *end = value;
	const struct option_spec *spec;

	value += strspn(value, BLANKS);
	value += *value == '=';
	value += strspn(value, BLANKS);
	*end = '\0';
	spec = option_named(command, line + (starts_with(line, "--") ? 2 : 0));
	if (!spec)
		return error_usage("unknown option '%.60s'; use the long names that stacktally %s "
				   "--help lists",
				   line, command->name);
	if (!strcmp(spec->name, "config") || !strcmp(spec->name, "help"))
		return error_usage("%s is for the command line; remove this line", spec->name);
	TRY(bare_value(&value));
	/* Such a line is checked all the same. */
	if (is_overruled(options, command, spec))
		options = &overruled;
	if (!spec->value)
		return apply_flag(options, spec, value);
	if (!*value)
		return error_usage("%s needs a value; add = %s", spec->name, spec->value);
	TRY(option_apply(options, spec, value));
	return check_values(options);
}

static struct error *take_line(struct options *options, const struct command *command,
			       const char *line, size_t len)
{
	if (len > MAX_CONFIG_LINE || strlen(line) != len || options->config_lines.len >= MAX_LINES)
		return error_usage("this is no config file; give text of at most %d options, in "
				   "lines of at most 16 KiB",
				   MAX_LINES);
	line += strspn(line, BLANKS);
	if (!*line || *line == '#')
		return NULL;
	if (!vec_push(&options->config_lines, NULL) ||
	    !(*vec_last(&options->config_lines) = strdup(line)))
		return error_nomem();
	return apply_line(options, command, *vec_last(&options->config_lines));
}

struct error *config_read(struct options *options, const struct command *command)
{
	scoped(input_close) struct input input = { 0 };
	size_t len;

	TRY(check_values(options));
	TRY(input_open(&input, options->config));
	input_expect_text(&input);
	for (const char *line; (line = input_line(&input, &len));) {
		struct error *cause = take_line(options, command, line, len), *error;

		if (!cause)
			continue;
		error = input_bad_line(&input, "%s", cause->message);
		error->usage = true;
		error_free(cause);
		return error;
	}
	return input_check(&input);
}
