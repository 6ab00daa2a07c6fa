#include "export/push_marker.h"

#include <fcntl.h>

#include "base/io.h"

#define MAX_MARKER (16 * MIB)

bool marker_open(struct marker *marker, int queue, const char *name)
{
	*marker = (struct marker){
		.fd = openat(queue, name, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC),
	};
	return marker->fd >= 0 && read_all(marker->fd, MAX_MARKER, &marker->states);
}

void marker_close(struct marker *marker)
{
	if (marker->fd >= 0)
		close(marker->fd);
	vec_free(&marker->states);
}

bool marker_is_settled(const struct marker *marker, size_t part)
{
	return part < marker->states.len &&
	       (marker->states.at[part] == PART_TAKEN || marker->states.at[part] == PART_REFUSED);
}

bool marker_has(const struct marker *marker, enum part_state state)
{
	return marker->states.len && memchr(marker->states.at, (int)state, marker->states.len);
}

bool marker_note(struct marker *marker, size_t part, enum part_state state)
{
	struct buffer *states = &marker->states;
	size_t known = states->len, first = MIN(part, known), len = part + 1 - first;

	while (states->len <= part && !states->failed)
		buffer_byte(states, PART_OWED);
	errno = states->failed ? ENOMEM : ENOSPC; /* a short write sets none */
	if (states->failed)
		return false;
	states->at[part] = (char)state;
	/* The usual case takes no block, and so works on a full disk. */
	if (part == known && state == PART_TAKEN)
		return !ftruncate(marker->fd, (off_t)part + 1);
	return pwrite(marker->fd, states->at + first, len, (off_t)first) == (ssize_t)len;
}
