#include "profile/title.h"

#include "base/name.h"
#include "base/text.h"

#define ID_DIGITS 64
#define MAX_ENGINE 20 /* bytes, as of "cri-containerd-" */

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

bool title_add_id(struct buffer *text, const char *name)
{
	const char *dash = strrchr(name, '-'), *id = dash ? dash + 1 : "";

	if (title_is_id(name)) {
		buffer_add(text, name, SHORT_ID);
		return true;
	}
	if (strspn(id, HEX_DIGITS) != ID_DIGITS || strcmp(id + ID_DIGITS, ".scope") != 0 ||
	    id - name > MAX_ENGINE || strchr(name, '/'))
		return false;
	buffer_add(text, name, id - name + SHORT_ID);
	buffer_text(text, id + ID_DIGITS);
	return true;
}

void title_add(struct buffer *text, const struct view_frame *frame, size_t width)
{
	size_t origin = frame->origin ? MIN(text_length(frame->origin), width / 2) : 0;
	autovec struct buffer id = { 0 };

	if (frame->kind == FRAME_GROUP && title_add_id(&id, frame->name)) {
		title_add_name(text, buffer_string(&id), width);
		text->failed |= id.failed;
		return;
	}
	title_add_name(text, frame->name, width - (origin ? origin + strlen(" []") : 0));
	if (!origin)
		return;
	buffer_text(text, " [");
	title_add_name(text, frame->origin, origin);
	buffer_byte(text, ']');
}
