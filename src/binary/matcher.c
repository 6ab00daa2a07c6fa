#include "binary/matcher.h"

#include <fnmatch.h>

#include "binary/demangle.h"

void matcher_init(struct matcher *matcher, struct cursor patterns, bool exact)
{
	*matcher = (struct matcher){ .exact = exact };
	for (; cursor_left(&patterns) && matcher->count < MAX_PATTERNS; matcher->count++) {
		const char *pattern = cursor_string(&patterns);
		uint32_t bit = exact ? 0 : 1U << matcher->count;

		matcher->patterns[matcher->count] = pattern;
		matcher->globs |= strpbrk(pattern, "*?[") ? 1U << matcher->count : 0;
		matcher->with_parameters |= strchr(pattern, '(') ? bit : 0;
		matcher->with_version |= strchr(pattern, '@') ? bit : 0;
	}
}

bool matcher_is_sound(const struct matcher *matcher)
{
	return !matcher->name.failed && !matcher->symbol.failed && !matcher->scratch.failed;
}

void matcher_free(struct matcher *matcher)
{
	nearest_free(&matcher->nearest);
	vec_free(&matcher->name);
	vec_free(&matcher->symbol);
	vec_free(&matcher->scratch);
}

/* Spaces do not count, so that "f(char *,int)" is "f(char*, int)". */
static bool is_same(const char *a, const char *b)
{
	for (;; a++, b++) {
		while (*a == ' ')
			a++;
		while (*b == ' ')
			b++;
		if (*a != *b || !*a)
			return *a == *b;
	}
}

/* With the patterns that are in @among, of which those in @globs may be globs. */
static void compare(struct matcher *matcher, const char *text, uint32_t among, uint32_t globs,
		    struct match *match)
{
	for (size_t i = 0; i < matcher->count; i++) {
		uint32_t bit = among & 1U << i;

		if (bit && is_same(matcher->patterns[i], text))
			match->literally |= bit;
		else if ((bit & globs & matcher->globs) && !fnmatch(matcher->patterns[i], text, 0))
			match->as_glob |= bit;
	}
	matcher->literal |= match->literally;
}

static const char *set(struct buffer *buffer, const char *text, size_t len)
{
	buffer->len = 0;
	buffer_add(buffer, text, len);
	return buffer_string(buffer);
}

size_t name_stem(const char *name)
{
	size_t len = strlen(name), depth = 0;

	for (size_t at = len; at-- && (depth || strchr(">]", name[at]));) {
		depth += !!strchr(">]", name[at]);
		depth -= !!strchr("<[", name[at]);
		/* Empty brackets belong to an operator. */
		if (!depth && name[at + 1] == ']')
			break;
		if (!depth)
			len = at;
	}
	return len;
}

static void compare_stem(struct matcher *matcher, struct match *match)
{
	const char *name = buffer_string(&matcher->name);
	size_t len = name_stem(name);

	if (name[len])
		compare(matcher, set(&matcher->scratch, name, len), UINT32_MAX, 0, match);
}

static void compare_name(struct matcher *matcher, struct match *match)
{
	const char *name = buffer_string(&matcher->name);

	compare(matcher, name, UINT32_MAX, UINT32_MAX, match);
	if (matcher->nearest.wanted)
		nearest_offer(&matcher->nearest, name);
}

struct match matcher_name(struct matcher *matcher, const char *name)
{
	struct match match = { 0 };

	set(&matcher->name, name, strlen(name));
	compare_name(matcher, &match);
	if (!matcher->exact)
		compare_stem(matcher, &match);
	return match;
}

/* Where the suffixes such as .isra.0 begin, or the end. Rust's older symbols have dots in pairs. */
static const char *find_suffix(const char *symbol)
{
	const char *dot = strchrnul(symbol + !!*symbol, '.');

	while (*dot && dot[1] == '.')
		dot = strchrnul(dot + 2, '.');
	return dot;
}

/* Whether it is a copy of the whole function, and so gets calls that the original would have. */
static bool is_clone(const char *suffix)
{
	static const char *const kinds[] = { ".isra.", ".constprop.", ".lto_priv.",
					     ".llvm.", ".__uniq.",    ".specialized." };

	for (size_t i = 0; i < COUNT_OF(kinds); i++)
		if (starts_with(suffix, kinds[i]))
			return !strstr(suffix, ".part.");
	return false;
}

static void compare_version(struct matcher *matcher, const char *symbol, const char *version,
			    struct match *match)
{
	for (int signs = 1; signs <= 2; signs++) {
		matcher->scratch.len = 0;
		buffer_printf(&matcher->scratch, "%s%.*s%s", symbol, signs, "@@", version);
		compare(matcher, buffer_string(&matcher->scratch), matcher->with_version,
			UINT32_MAX, match);
	}
}

struct match matcher_symbol(struct matcher *matcher, const char *symbol, const char *version)
{
	struct buffer *name = &matcher->name;
	struct match match = { 0 };
	const char *suffix;

	symbol = set(&matcher->symbol, symbol, strcspn(symbol, "@"));
	if (strstr(symbol, ".cold.") || ends_with(symbol, ".cold"))
		return match;
	/* A glob is for the name that people read, unless it begins as the symbol does. */
	for (size_t i = 0; i < matcher->count; i++)
		if (*matcher->patterns[i] == *symbol)
			compare(matcher, symbol, 1U << i, UINT32_MAX, &match);
	if (matcher->exact && !match.literally && !match.as_glob)
		return match;
	if (*version && matcher->with_version)
		compare_version(matcher, symbol, version, &match);
	suffix = find_suffix(symbol);
	name->len = 0;
	demangle(name, set(&matcher->scratch, symbol, suffix - symbol));
	if (!matcher->exact && (!*suffix || is_clone(suffix))) {
		if (*suffix)
			compare(matcher, buffer_string(name), UINT32_MAX, UINT32_MAX, &match);
		compare_stem(matcher, &match);
		matcher->scratch.len = 0;
		if (matcher->with_parameters &&
		    demangle_with_parameters(&matcher->scratch, symbol, suffix - symbol))
			compare(matcher, buffer_string(&matcher->scratch), matcher->with_parameters,
				UINT32_MAX, &match);
	}
	buffer_text(name, suffix);
	if (!matcher->exact)
		compare_name(matcher, &match);
	return match;
}
