#include "runtime/code_map.h"

#define MAX_OVERLAPS 1024 /* entries looked at for one address */
#define LEAST_PRUNED 4096

void code_frame_write(struct buffer *frames, const struct code_frame *frame)
{
	buffer_cstring(frames, frame->name);
	buffer_cstring(frames, frame->file);
	buffer_u64(frames, (uint64_t)frame->line << 32 | frame->first_line);
}

void code_entry_write(struct buffer *entries, const struct code_entry *entry,
		      const struct code_frame *frames, size_t count)
{
	uint64_t size = 0;

	for (size_t i = 0; i < count; i++)
		size += strlen(frames[i].name) + strlen(frames[i].file) + 2 + sizeof(uint64_t);
	buffer_add(entries, entry, sizeof(*entry));
	buffer_u64(entries, size);
	for (size_t i = 0; i < count; i++)
		code_frame_write(entries, &frames[i]);
}

struct code_frame code_frame_read(struct cursor *frames)
{
	struct code_frame frame = { .name = cursor_string(frames) };

	frame.file = cursor_string(frames);
	frame.first_line = cursor_u32(frames);
	frame.line = cursor_u32(frames);
	return frame;
}

static struct cursor name_of(const struct code_map *map, const struct named_code *code)
{
	return code ? cursor_over(dict_key(&map->names, code->name),
				  dict_key_len(&map->names, code->name)) :
		      cursor_over(NULL, 0);
}

static bool add_code(struct code_map *map, struct named_code code, struct cursor name)
{
	struct named_code *newest;

	map->newest.value_size = sizeof(code);
	newest = dict_put(&map->newest, &code.start, sizeof(code.start));
	code.name = dict_add(&map->names, name.data, name.size);
	if (!newest || code.name == DICT_NONE)
		return false;
	*newest = code;
	return vec_push(&map->codes, code);
}

static const struct named_code *newest_at(const struct code_map *map, uint64_t start)
{
	return dict_get(&map->newest, &start, sizeof(start));
}

bool code_map_add(struct code_map *map, struct cursor entries, struct time_span written,
		  bool repeats)
{
	while (cursor_left(&entries)) {
		const struct named_code *old;
		struct code_entry entry;
		struct named_code code;
		struct cursor name;

		cursor_read(&entries, &entry, sizeof(entry));
		name = cursor_block(&entries);
		code = (struct named_code){
			entry.start, entry.start + entry.size, 0, written, map->added++, 0
		};
		entry.time += entry.time ? map->clock_shift : 0;
		/* A later time is of another clock. */
		if (entry.time && entry.time <= written.latest)
			code.written = (struct time_span){ entry.time, entry.time };
		old = newest_at(map, entry.moved_from ? entry.moved_from : entry.start);
		if (old && entry.moved_from)
			name = name_of(map, old);
		else if (old && repeats && old->end == code.end &&
			 old->name == dict_find(&map->names, name.data, name.size))
			continue;
		if (!entries.overrun && !add_code(map, code, name))
			return false;
	}
	return true;
}

static void settle(struct code_map *map)
{
	uint64_t reach = 0;

	if (map->sorted == map->codes.len)
		return;
	vec_sort_by_key(&map->codes);
	vec_each(code, &map->codes)
		code->reach = reach = MAX(reach, code->end);
	map->sorted = map->codes.len;
}

/* The entries that cover @address, or more than MAX_OVERLAPS if it takes too long to tell. */
static size_t gather(const struct code_map *map, uint64_t address,
		     const struct named_code *found[MAX_OVERLAPS])
{
	size_t after = vec_count_up_to(&map->codes, address), count = 0;

	for (size_t i = after; i-- && map->codes.at[i].reach > address;) {
		if (after - i > MAX_OVERLAPS)
			return MAX_OVERLAPS + 1;
		if (map->codes.at[i].end > address)
			found[count++] = &map->codes.at[i];
	}
	return count;
}

/* The last of them that had certainly been written before @time, or NULL. */
static const struct named_code *last_before(const struct named_code *const *found, size_t count,
					    uint64_t time)
{
	const struct named_code *last = NULL;

	for (size_t i = 0; i < count; i++)
		if (found[i]->written.latest < time && (!last || found[i]->order > last->order))
			last = found[i];
	return last;
}

struct cursor code_map_find(struct code_map *map, uint64_t address, struct time_span sampled)
{
	const struct named_code *found[MAX_OVERLAPS], *before, *live, *first = NULL;
	size_t count;

	settle(map);
	count = gather(map, address, found);
	if (count > MAX_OVERLAPS)
		return name_of(map, NULL);
	live = before = last_before(found, count, sampled.earliest);
	for (size_t i = 0; i < count; i++) {
		if (!first || found[i]->order < first->order)
			first = found[i];
		if (found[i]->written.earliest > sampled.latest ||
		    (before && found[i]->order <= before->order))
			continue;
		if (live && live->name != found[i]->name)
			return name_of(map, NULL);
		live = found[i];
	}
	/* An entry without a time may be written long after its code has begun to run. */
	if (!live && first && first->written.earliest != first->written.latest)
		live = first;
	return name_of(map, live);
}

static bool was_replaced(const struct code_map *map, const struct named_code *code, uint64_t time)
{
	const struct named_code *found[MAX_OVERLAPS], *last;
	size_t count = gather(map, code->start, found);

	last = count > MAX_OVERLAPS ? NULL : last_before(found, count, time);
	return last && last->order > code->order;
}

bool code_map_prune(struct code_map *map, uint64_t time)
{
	struct code_map kept = { .added = map->added, .clock_shift = map->clock_shift };
	bool room = true;

	if (map->codes.len < MAX(2 * map->pruned, LEAST_PRUNED))
		return true;
	settle(map);
	vec_each(code, &map->codes)
		if (room && !was_replaced(map, code, time))
			room = add_code(&kept, *code, name_of(map, code));
	kept.pruned = kept.codes.len;
	code_map_free(map);
	*map = kept;
	return room;
}

size_t code_map_bytes(const struct code_map *map)
{
	return map->codes.cap * sizeof(*map->codes.at) + dict_bytes(&map->names) +
	       dict_bytes(&map->newest);
}

void code_map_free(struct code_map *map)
{
	vec_free(&map->codes);
	dict_free(&map->names);
	dict_free(&map->newest);
	*map = (struct code_map){ 0 };
}
