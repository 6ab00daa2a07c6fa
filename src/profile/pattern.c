#include "profile/pattern.h"

#include <fnmatch.h>

#include "base/name.h"
#include "profile/homonyms.h"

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
		if (*at == '+' || (*at == '{' && at[1] && strchr("0123456789,", at[1])))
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

/* A shortened name, or one of stacktally's own, which as a set of letters would match anything. */
static bool is_surely_name(const char *text)
{
	bool one_pair = *text == '[' && text[1] != '^' &&
			strpbrk(text + 1, "[]") == text + strlen(text) - 1;

	return strstr(text, ELLIPSIS) ||
	       (one_pair && (strstr(text, "+0x") || !fnmatch("*[a-z][a-z][a-z]*", text, 0)));
}

/* As operator[] and main.(*T).run have, whereas a mistyped expression mostly lacks a bracket. */
static bool has_paired_brackets(const char *text)
{
	size_t opened = 0, closed = 0;

	for (; *text; text++) {
		opened += strchr("([{", *text) != NULL;
		closed += strchr(")]}", *text) != NULL;
	}
	return opened && opened == closed;
}

static struct error *compile(struct pattern *pattern, const char *text)
{
	char why[128];
	int code;

	TRY(check_limits(text));
	code = regcomp(&pattern->regex, text, REG_EXTENDED | REG_NOSUB);
	pattern->is_regex = !code;
	if (!code || (code != REG_ESPACE && has_paired_brackets(text)))
		return NULL;
	regerror(code, &pattern->regex, why, sizeof(why));
	return error_usage("bad pattern '%.200s': %s; write it as for grep -E", text, why);
}

struct error *patterns_add(pattern_vec *patterns, const char *text)
{
	autofree char *copy = strdup(text);
	struct pattern *pattern;

	if (!copy || !vec_reserve(patterns, 1))
		return error_nomem();
	pattern = &patterns->at[patterns->len];
	*pattern = (struct pattern){ 0 };
	if (!is_surely_name(text))
		TRY(compile(pattern, text));
	pattern->has_origin = !fnmatch("?* \\[?*]", text, 0);
	pattern->text = take(&copy);
	patterns->len++;
	return NULL;
}

/* A name with no other sign than dots finds itself as an expression, and so stays one. */
void patterns_settle(const pattern_vec *patterns, const struct view *view)
{
	vec_each(pattern, patterns) {
		const char *text = pattern->text;
		bool may_be_part = strstr(text, "()");

		pattern->is_name = false;
		if (!strpbrk(text, "()[]{}*+?|^$\\"))
			continue;
		for (uint32_t id = 0; id < dict_count(&view->frames) && !pattern->is_name; id++) {
			const char *name = view_frame(view, id)->name;

			pattern->is_name = may_be_part ? name_has(name, text) : !strcmp(name, text);
		}
	}
}

bool patterns_have_origin(const pattern_vec *patterns)
{
	vec_each(pattern, patterns)
		if (pattern->has_origin)
			return true;
	return false;
}

bool patterns_match(const pattern_vec *patterns, const struct view_frame *frame)
{
	vec_each(pattern, patterns) {
		if (pattern->is_regex && !pattern->is_name ?
			    !regexec(&pattern->regex, frame->name, 0, NULL, 0) :
			    name_has(frame->name, pattern->text))
			return true;
		if (pattern->has_origin && homonyms_has_title(frame, pattern->text))
			return true;
	}
	return false;
}

void patterns_free(pattern_vec *patterns)
{
	vec_each(pattern, patterns) {
		if (pattern->is_regex)
			regfree(&pattern->regex);
		free(pattern->text);
	}
	vec_free(patterns);
}
