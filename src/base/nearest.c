#include "base/nearest.h"

#include <ctype.h>

#include "base/buffer.h"

#define MAX_WANTED 128
#define MAX_COMPARED 256
#define EDIT 1024 /* what a wrong character costs */

/* The fewest edits that turn @wanted into some part of @name. A swap is one, and case is none. */
static size_t edits(const char *wanted, size_t len, const char *name)
{
	uint8_t rows[3][MAX_WANTED + 1] = { 0 };
	size_t fewest = len;

	for (size_t i = 0; i <= len; i++)
		rows[2][i] = i;
	for (size_t at = 0; name[at] && at < MAX_COMPARED; at++) {
		uint8_t *row = rows[at % 3], *last = rows[(at + 2) % 3],
			*older = rows[(at + 1) % 3];
		int letter = tolower((unsigned char)name[at]);

		for (size_t i = 1; i <= len; i++) {
			int cost = MIN(MIN(row[i - 1], last[i]) + 1,
				       last[i - 1] + (wanted[i - 1] != letter));

			if (at && i > 1 && wanted[i - 2] == letter && wanted[i - 1] == name[at - 1])
				cost = MIN(cost, older[i - 2] + 1);
			row[i] = cost;
		}
		fewest = MIN(fewest, row[len]);
	}
	return fewest;
}

/* SIZE_MAX if they are not alike. */
static size_t distance_of(const char *wanted, const char *name)
{
	size_t len = 0, count, around, name_len = strlen(name);
	char plain[MAX_WANTED];

	for (; *wanted && len < MAX_WANTED; wanted++)
		if (*wanted != '*')
			plain[len++] = (char)tolower((unsigned char)*wanted);
	count = edits(plain, len, name);
	if (!len || count > MIN(len / 3, 6))
		return SIZE_MAX;
	/* Further characters cost up to two edits, and beyond that only break a tie. */
	around = MAX(name_len, len) - MIN(name_len, len);
	return count * EDIT + MIN(around, 16) * (EDIT / 8) + MIN(around, EDIT / 8);
}

void nearest_offer(struct nearest *nearest, const char *name)
{
	size_t distance = distance_of(nearest->wanted, name), at = 0;
	char *copy;

	if (distance == SIZE_MAX)
		return;
	for (; at < nearest->count && nearest->best[at].distance <= distance; at++)
		if (!strcmp(nearest->best[at].name, name))
			return;
	if (at == MAX_NEAREST)
		return;
	copy = strdup(name);
	nearest->failed |= !copy;
	if (!copy)
		return;
	if (nearest->count == MAX_NEAREST)
		free(nearest->best[--nearest->count].name);
	memmove(nearest->best + at + 1, nearest->best + at,
		(nearest->count++ - at) * sizeof(*nearest->best));
	nearest->best[at].name = copy;
	nearest->best[at].distance = distance;
}

bool nearest_names(const struct nearest *nearest, string_vec *names)
{
	/* Far worse ones would only distract from the best. */
	for (size_t i = 0; i < nearest->count; i++)
		if (nearest->best[i].distance < nearest->best->distance + EDIT &&
		    !vec_push(names, nearest->best[i].name))
			return false;
	return !nearest->failed;
}

void nearest_free(struct nearest *nearest)
{
	while (nearest->count)
		free(nearest->best[--nearest->count].name);
}

struct error *nearest_hint(struct error *error, const string_vec *names, const char *otherwise)
{
	autovec struct buffer text = { 0 };

	for (size_t i = 0; i < names->len; i++) {
		buffer_text(&text, !i ? "" : i + 1 < names->len ? ", " : " or ");
		buffer_text(&text, names->at[i]);
	}
	return *buffer_string(&text) ? error_hint(error, "did you mean %s?", text.at) :
				       error_hint(error, "%s", otherwise);
}

struct error *nearest_hint_among(struct error *error, const char *wanted, const string_vec *all,
				 const char *otherwise)
{
	scoped(nearest_free) struct nearest nearest = { .wanted = wanted };
	autovec string_vec names = { 0 };

	vec_each(name, all)
		nearest_offer(&nearest, *name);
	if (!nearest_names(&nearest, &names))
		names.len = 0;
	return nearest_hint(error, &names, otherwise);
}
