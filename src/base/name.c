#include "base/name.h"

#include <ctype.h>

#include "base/text.h"

static bool is_word(char c)
{
	return isalnum((unsigned char)c) || c == '_';
}

/* The length of the text at @at whose brackets are none: an operator's name, or an arrow. */
static size_t operator_length(const char *at)
{
	static const char *const signs[] = { "operator<=>", "operator<<", "operator>>",
					     "operator->",  "operator<",  "operator>",
					     "operator()",  "->" };

	for (size_t i = 0; (*at == 'o' || *at == '-') && i < COUNT_OF(signs); i++)
		if (starts_with(at, signs[i]))
			return strlen(signs[i]);
	return 0;
}

/* What follows no name is itself one: <module>, <T as Trait>, (anonymous namespace), main.(*T). */
static const char *fold(struct buffer *out, const char *name, const char pair[2])
{
	size_t depth = 0, kept = 0;
	const char *opened = NULL, *named = NULL;

	out->len = 0;
	for (const char *at = name; *at;) {
		size_t length = operator_length(at);

		if (length) {
			named = at + length;
		} else if (*at == *pair && depth) {
			depth++;
		} else if (*at == *pair && at > name &&
			   (is_word(at[-1]) || at[-1] == '>' || at == named ||
			    (at[-1] == ' ' && at - 1 == named))) {
			depth = 1;
			opened = at;
			kept = out->len + 1;
		} else if (*at == pair[1] && depth && !--depth && at > opened + 1) {
			out->len = MIN(kept, out->len);
			buffer_text(out, ELLIPSIS);
		}
		buffer_add(out, at, MAX(length, 1));
		at += MAX(length, 1);
	}
	return buffer_string(out);
}

const char *name_fold(struct buffer *out, const char *name)
{
	return fold(out, name, "<>");
}

/* After the last scope. A compiler's suffix, as in f.isra.0, is no method. */
static const char *method_of(const char *name)
{
	static const char *const suffixes[] = { "cold", "constprop.", "isra.", "part.", "llvm." };
	const char *method = name;

	for (const char *at = name; *at && *name != '['; at++) {
		bool begins = (*at == '.' || (*at == ':' && at > name && at[-1] == ':')) &&
			      (isalpha((unsigned char)at[1]) || at[1] == '_' || at[1] == '~');

		for (size_t i = 0; begins && *at == '.' && i < COUNT_OF(suffixes); i++)
			begins = !starts_with(at + 1, suffixes[i]);
		if (begins)
			method = at + 1;
	}
	return method;
}

const char *name_fit(struct buffer *out, const char *name, size_t characters)
{
	autovec struct buffer once = { 0 }, twice = { 0 };
	const char *method;

	if (text_length(name) > characters)
		name = name_fold(&once, name);
	if (text_length(name) > characters)
		name = fold(&twice, name, "()");
	method = method_of(name);
	out->len = 0;
	out->failed |= once.failed || twice.failed;
	if (text_length(name) <= characters)
		buffer_text(out, name);
	else if (text_length(method) < characters)
		buffer_printf(out, ELLIPSIS "%s",
			      name + text_fit(name, text_length(name) - characters + 1));
	else
		buffer_printf(out, "%.*s" ELLIPSIS, text_fit(method, characters - 1), method);
	return buffer_string(out);
}

bool name_has(const char *name, const char *text)
{
	for (const char *gap; (gap = strstr(text, ELLIPSIS)); text = gap + strlen(ELLIPSIS)) {
		name = memmem(name, strlen(name), text, gap - text);
		if (!name)
			return false;
		name += gap - text;
	}
	return strstr(name, text);
}
