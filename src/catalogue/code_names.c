#include "catalogue/code_names.h"

#include "runtime/code_map.h"

#define LEAST_PRUNED (4 * MIB)

struct code_name {
	uint32_t chain; /* its number + 1, or 0 */
	uint32_t used;	/* in seconds, rounded up */
};

struct link {
	uint32_t function, line;
};

static uint32_t seconds(uint64_t time)
{
	return time / SECOND + 1;
}

static struct code_name *enter(struct code_names *names, const struct frame *frame)
{
	names->frames.value_size = sizeof(struct code_name);
	return dict_put(&names->frames, frame, sizeof(*frame));
}

bool code_names_want(struct code_names *names, struct frame frame, uint64_t since, uint64_t now)
{
	struct code_name *name = enter(names, &frame);
	bool wanted = name && !name->chain && name->used < seconds(since);

	if (wanted || (name && name->chain))
		name->used = seconds(now);
	return wanted;
}

static uint32_t add_chain(struct code_names *names, struct cursor frames)
{
	struct link links[MAX_CODE_FRAMES];
	size_t count = 0;

	for (; cursor_left(&frames) && count < MAX_CODE_FRAMES; count++) {
		size_t start = frames.pos;

		links[count].line = code_frame_read(&frames).line;
		if (frames.overrun)
			return 0;
		links[count].function = dict_add(&names->functions, frames.data + start,
						 frames.pos - start - sizeof(links->line));
		if (links[count].function == DICT_NONE)
			return 0;
	}
	return count ? dict_add(&names->chains, links, count * sizeof(*links)) + 1 : 0;
}

void code_names_add(struct code_names *names, struct cursor answers)
{
	while (cursor_left(&answers)) {
		struct code_name *name;
		struct cursor frames;
		struct frame frame;

		cursor_read(&answers, &frame, sizeof(frame));
		frames = cursor_block(&answers);
		name = dict_get(&names->frames, &frame, sizeof(frame));
		if (name && !name->chain)
			name->chain = add_chain(names, frames);
	}
}

const void *code_names_find(struct code_names *names, struct frame frame, uint64_t now)
{
	struct code_name *name = dict_get(&names->frames, &frame, sizeof(frame));

	if (!name || !name->chain)
		return NULL;
	name->used = seconds(now);
	return dict_key(&names->chains, name->chain - 1);
}

void code_names_write(const struct code_names *names, struct frame frame, struct buffer *frames)
{
	const struct code_name *name = dict_get(&names->frames, &frame, sizeof(frame));
	const struct link *link, *end;

	if (!name || !name->chain)
		return;
	link = dict_key(&names->chains, name->chain - 1);
	end = link + dict_key_len(&names->chains, name->chain - 1) / sizeof(*link);
	for (; link < end; link++) {
		buffer_add(frames, dict_key(&names->functions, link->function),
			   dict_key_len(&names->functions, link->function));
		buffer_add(frames, &link->line, sizeof(link->line));
	}
}

void code_names_prune(struct code_names *names, uint64_t time)
{
	autovec struct buffer frames = { 0 };
	struct code_names kept = { 0 };

	if (code_names_bytes(names) < MAX(names->pruned + names->pruned / 4, LEAST_PRUNED))
		return;
	for (uint32_t id = 0; id < dict_count(&names->frames); id++) {
		const struct code_name *old = dict_value(&names->frames, id);
		const struct frame *frame = dict_key(&names->frames, id);
		struct code_name *name = old->used < seconds(time) ? NULL : enter(&kept, frame);

		if (!name)
			continue;
		frames.len = 0;
		code_names_write(names, *frame, &frames);
		*name = (struct code_name){ add_chain(&kept, buffer_cursor(&frames)), old->used };
	}
	kept.frames.failed |= frames.failed;
	kept.pruned = code_names_bytes(&kept);
	code_names_free(names);
	*names = kept;
}

bool code_names_failed(const struct code_names *names)
{
	return names->frames.failed || names->functions.failed || names->chains.failed;
}

size_t code_names_bytes(const struct code_names *names)
{
	return dict_bytes(&names->frames) + dict_bytes(&names->functions) +
	       dict_bytes(&names->chains);
}

void code_names_free(struct code_names *names)
{
	dict_free(&names->frames);
	dict_free(&names->functions);
	dict_free(&names->chains);
	*names = (struct code_names){ 0 };
}
