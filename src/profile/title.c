#include "profile/title.h"

#include "base/text.h"

const char *path_tail(const char *path, unsigned int parts)
{
	const char *at = path + strlen(path);

	while (at > path && (at[-1] != '/' || --parts))
		at--;
	return at;
}

static size_t characters_of(const char *text)
{
	size_t count = 0;

	for (; *text; text++)
		count += (*text & 0xc0) != 0x80;
	return count;
}

/* The end of a name says most: it has the method. */
static void add_fitted(struct buffer *text, const char *name, size_t width)
{
	size_t len = characters_of(name), head = width / 3;

	if (len <= width)
		buffer_text(text, name);
	else
		buffer_printf(text, "%.*s..%s", text_fit(name, head), name,
			      name + text_fit(name, len - MIN(width - head - 2, len)));
}

void title_add(struct buffer *text, const struct view_frame *frame, size_t width)
{
	size_t origin = frame->origin ? MIN(characters_of(frame->origin), width / 2) : 0;

	add_fitted(text, frame->name, width - (origin ? origin + strlen(" []") : 0));
	if (!origin)
		return;
	buffer_text(text, " [");
	add_fitted(text, frame->origin, origin);
	buffer_byte(text, ']');
}
