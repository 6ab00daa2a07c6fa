#include "profile/pattern.h"

#define MAX_NESTING 100
#define MAX_COPIED 2000

/* Returns the last character of the bracket expression that opens at @at, or of the text. */
static const char *skip_brackets(const char *at)
{
	at += at[1] == '^';
	at += at[1] == ']';
	while (at[1] && *++at != ']') {
		const char *end = *at == '[' && at[1] && strchr(":=.", at[1]) ?
					  strstr(at + 2, (char[]){ at[1], ']', '\0' }) :
					  NULL;

		if (end)
			at = end + 1;
	}
	return at;
}

/* How many more copies the {N,M} at @at needs, and where it ends. */
static size_t read_interval(const char **at)
{
	size_t bound = 0, most = 1;

	while ((*at)[1] && *++*at != '}') {
		if (**at == ',')
			bound = 0;
		else if (**at >= '0' && **at <= '9')
			bound = MIN(10 * bound + (**at - '0'), MAX_COPIED + 2);
		most = MAX(most, bound + ((*at)[0] == ',' && (*at)[1] == '}' ? most + 1 : 0));
	}
	return most - 1;
}

/*
 * regcomp() recurses into groups, and copies whatever a + or an {N,M} repeats, so that each further
 * + doubles its time and memory. Bad syntax is left for it to find.
 */
static struct error *check_limits(const char *text)
{
	size_t opened_at[MAX_NESTING], depth = 0, size = 0, operand = 0, copied = 0;

	for (const char *at = text; *at; at++) {
		size_t copies = 0, added;

		if (*at == '(' && depth == MAX_NESTING)
			return error_usage(
				"bad pattern '%.200s': its groups nest more than %d deep; "
				"write it more simply",
				text, MAX_NESTING);
		if (*at == '+' || *at == '{')
			copies = *at == '+' ? 1 : read_interval(&at);
		else if (*at == '(')
			opened_at[depth++] = size;
		else if (*at == ')' && depth)
			operand = opened_at[--depth];
		else if (*at != '*' && *at != '?')
			operand = size;
		if (*at == '[')
			at = skip_brackets(at);
		else if (*at == '\\' && at[1])
			at++;
		added = copies * (size - operand);
		copied += added;
		size += added + 1;
		if (copied > MAX_COPIED)
			return error_usage(
				"bad pattern '%.200s': written out, its repeats add more "
				"than %d characters; use * in place of + and {N}",
				text, MAX_COPIED);
	}
	return NULL;
}

struct error *patterns_add(pattern_vec *patterns, const char *text)
{
	char why[128];
	int code;

	TRY(check_limits(text));
	if (!vec_reserve(patterns, 1))
		return error_nomem();
	code = regcomp(&patterns->at[patterns->len], text, REG_EXTENDED | REG_NOSUB);
	if (code) {
		regerror(code, &patterns->at[patterns->len], why, sizeof(why));
		return error_usage("bad pattern '%.200s': %s; write it as for grep -E", text, why);
	}
	patterns->len++;
	return NULL;
}

bool patterns_match(const pattern_vec *patterns, const char *name)
{
	vec_each(pattern, patterns)
		if (!regexec(pattern, name, 0, NULL, 0))
			return true;
	return false;
}

void patterns_free(pattern_vec *patterns)
{
	vec_each(pattern, patterns)
		regfree(pattern);
	vec_free(patterns);
}
