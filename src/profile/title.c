#include "profile/title.h"

#include "base/name.h"
#include "base/text.h"

const char *path_tail(const char *path, unsigned int parts)
{
	const char *at = path + strlen(path);

	while (at > path && (at[-1] != '/' || --parts))
		at--;
	return at;
}

void title_add_name(struct buffer *text, const char *name, size_t width)
{
	autovec struct buffer fitted = { 0 };

	buffer_text(text, name_fit(&fitted, name, width));
	text->failed |= fitted.failed;
}

/* A container's 64 digits, ECS's 32 and a number, or a pod's uid. */
bool title_is_id(const char *text)
{
	size_t len = strspn(text, HEX_DIGITS "-");

	return len >= 32 && !text[len] && strspn(text, HEX_DIGITS) >= 8;
}

void title_add(struct buffer *text, const struct view_frame *frame, size_t width)
{
	size_t origin = frame->origin ? MIN(text_length(frame->origin), width / 2) : 0;

	if (frame->kind == FRAME_GROUP && title_is_id(frame->name)) {
		buffer_add(text, frame->name, SHORT_ID);
		return;
	}
	title_add_name(text, frame->name, width - (origin ? origin + strlen(" []") : 0));
	if (!origin)
		return;
	buffer_text(text, " [");
	title_add_name(text, frame->origin, origin);
	buffer_byte(text, ']');
}
