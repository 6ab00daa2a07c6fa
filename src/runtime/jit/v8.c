#include "runtime/jit/v8.h"

#include <ctype.h>

static const char *after_tag(const char *full)
{
	static const char *const tags[] = { "JS:",   "LazyCompile:", "Function:",
					    "Eval:", "Script:",	     "InterpretedFunction:" };

	for (size_t i = 0; i < COUNT_OF(tags); i++)
		if (starts_with(full, tags[i]))
			return full + strlen(tags[i]);
	return NULL;
}

/* Where ":NUMBER" begins if the text up to @end ends so, else @end. */
static const char *before_number(const char *start, const char *end)
{
	const char *at = end;

	while (at > start && isdigit((unsigned char)at[-1]))
		at--;
	return at < end && at > start && at[-1] == ':' ? at - 1 : end;
}

/* A name may have spaces, as "get size" does, and so may a path. */
static const char *before_script(const char *text)
{
	const char *path = strstr(text, " /"), *url = strstr(text, " file:");

	return url ? url : path ? path : strrchr(text, ' ');
}

void v8_name_anonymous(struct buffer *name, const char *file, uint32_t line)
{
	buffer_printf(name, "(anonymous %s:%u)", base_name(file), line);
}

bool v8_split_name(const char *full, struct buffer *name, struct buffer *file, uint32_t *line)
{
	const char *text = after_tag(full), *space, *end;

	if (!text)
		return false;
	/* Entered in a loop; interpreted, baseline, Maglev or TurboFan; specialised to a context.
	 */
	text += starts_with(text, "o+") || starts_with(text, "o*");
	text += *text && strchr("~^+*", *text);
	text += *text == '\'';
	space = before_script(text);
	if (!space)
		space = text + strlen(text);
	end = before_number(space, before_number(space, space + strlen(space)));
	*line = *end ? (uint32_t)MIN(strtoull(end + 1, NULL, 10), INT32_MAX) : 0;
	name->len = file->len = 0;
	if (*space)
		buffer_add(file, space + 1, end - space - 1);
	if (space > text)
		buffer_add(name, text, space - text);
	else
		v8_name_anonymous(name, buffer_string(file), *line);
	return true;
}
