#include "runtime/memory.h"

#define LINE_BYTES 512 /* so a line lies within a page, and is there whole or not at all */
#define MAX_LINES 8192

struct line {
	uint8_t bytes[LINE_BYTES];
	bool read;
};

static const struct line *find_line(struct memory_cache *cache, uint64_t start)
{
	struct line *line;

	if (dict_count(&cache->lines) >= MAX_LINES)
		dict_free(&cache->lines);
	cache->lines.value_size = sizeof(*line);
	line = dict_put(&cache->lines, &start, sizeof(start));
	if (line && !line->read)
		line->read = memory_read(cache->memory, line->bytes, LINE_BYTES, start);
	return line && line->read ? line : NULL;
}

struct cursor memory_cached(struct memory_cache *cache, uint64_t address, void *to, size_t size)
{
	size_t done = 0;

	while (done < size) {
		size_t at = (address + done) % LINE_BYTES, len = MIN(size - done, LINE_BYTES - at);
		const struct line *line = find_line(cache, address + done - at);

		if (!line)
			break;
		memcpy((char *)to + done, line->bytes + at, len);
		done += len;
	}
	return cursor_over(to, done);
}
