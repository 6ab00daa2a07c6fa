#include "runtime/jit/jit_map.h"

#define MAX_OVERLAPS 1024 /* entries looked at for one address */
#define LEAST_PRUNED 4096

static bool add_code(struct jit_map *map, struct jit_code code, const char *name)
{
	struct jit_code *newest;

	map->newest.value_size = sizeof(code);
	newest = dict_put(&map->newest, &code.start, sizeof(code.start));
	code.name = dict_add(&map->names, name, strlen(name));
	if (!newest || code.name == DICT_NONE)
		return false;
	*newest = code;
	return vec_push(&map->codes, code);
}

static const struct jit_code *newest_at(const struct jit_map *map, uint64_t start)
{
	return dict_get(&map->newest, &start, sizeof(start));
}

bool jit_map_add(struct jit_map *map, struct cursor entries, struct time_span written, bool repeats)
{
	while (cursor_left(&entries)) {
		const struct jit_code *old;
		struct jit_entry entry;
		struct jit_code code;
		const char *name;

		cursor_read(&entries, &entry, sizeof(entry));
		name = cursor_string(&entries);
		code = (struct jit_code){
			entry.start, entry.start + entry.size, 0, written, map->added++, 0
		};
		entry.time += entry.time ? map->clock_shift : 0;
		/* A later time is of another clock. */
		if (entry.time && entry.time <= written.latest)
			code.written = (struct time_span){ entry.time, entry.time };
		old = newest_at(map, entry.moved_from ? entry.moved_from : entry.start);
		if (old && entry.moved_from)
			name = dict_key(&map->names, old->name);
		else if (old && repeats && old->end == code.end &&
			 !strcmp(dict_key(&map->names, old->name), name))
			continue;
		if (!entries.overrun && !add_code(map, code, name))
			return false;
	}
	return true;
}

static void settle(struct jit_map *map)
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
static size_t gather(const struct jit_map *map, uint64_t address,
		     const struct jit_code *found[MAX_OVERLAPS])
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
static const struct jit_code *last_before(const struct jit_code *const *found, size_t count,
					  uint64_t time)
{
	const struct jit_code *last = NULL;

	for (size_t i = 0; i < count; i++)
		if (found[i]->written.latest < time && (!last || found[i]->order > last->order))
			last = found[i];
	return last;
}

uint32_t jit_map_find(struct jit_map *map, uint64_t address, struct time_span sampled)
{
	const struct jit_code *found[MAX_OVERLAPS], *before, *live, *first = NULL;
	size_t count;

	settle(map);
	count = gather(map, address, found);
	if (count > MAX_OVERLAPS)
		return DICT_NONE;
	live = before = last_before(found, count, sampled.earliest);
	for (size_t i = 0; i < count; i++) {
		if (!first || found[i]->order < first->order)
			first = found[i];
		if (found[i]->written.earliest > sampled.latest ||
		    (before && found[i]->order <= before->order))
			continue;
		if (live && live->name != found[i]->name)
			return DICT_NONE;
		live = found[i];
	}
	/* An entry without a time of its own may be written long after its code has begun to run.
	 */
	if (!live && first && first->written.earliest != first->written.latest)
		live = first;
	return live && dict_key_len(&map->names, live->name) ? live->name : DICT_NONE;
}

static bool was_replaced(const struct jit_map *map, const struct jit_code *code, uint64_t time)
{
	const struct jit_code *found[MAX_OVERLAPS], *last;
	size_t count = gather(map, code->start, found);

	last = count > MAX_OVERLAPS ? NULL : last_before(found, count, time);
	return last && last->order > code->order;
}

bool jit_map_prune(struct jit_map *map, uint64_t time)
{
	struct jit_map kept = { .added = map->added, .clock_shift = map->clock_shift };
	bool room = true;

	if (map->codes.len < MAX(2 * map->pruned, LEAST_PRUNED))
		return true;
	settle(map);
	vec_each(code, &map->codes)
		if (room && !was_replaced(map, code, time))
			room = add_code(&kept, *code, dict_key(&map->names, code->name));
	kept.pruned = kept.codes.len;
	jit_map_free(map);
	*map = kept;
	return room;
}

size_t jit_map_bytes(const struct jit_map *map)
{
	return map->codes.cap * sizeof(*map->codes.at) + dict_bytes(&map->names) +
	       dict_bytes(&map->newest);
}

void jit_map_free(struct jit_map *map)
{
	vec_free(&map->codes);
	dict_free(&map->names);
	dict_free(&map->newest);
	*map = (struct jit_map){ 0 };
}
