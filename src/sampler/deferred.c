#include "sampler/deferred.h"

#define MAX_WAITING_BYTES (64 * MIB)

struct attempt {
	const struct tables *tables;
	const struct deferred_record *record;
	struct cursor pages;
	bool ran_out; /* the walk wanted more than the record holds */
};

static bool read_copy(struct replay *replay, __u64 address, __u64 *value)
{
	struct attempt *attempt = replay->context;
	uint64_t offset = address - attempt->record->address;
	struct cursor word = cursor_at(&attempt->pages, offset);

	*value = cursor_u64(&word);
	if (!word.overrun && (attempt->record->pages_read >> (offset / COPY_PAGE) & 1))
		return true;
	attempt->ran_out = true;
	return false;
}

static enum stop find_mapping(struct replay *replay, __u64 address, struct mapping *mapping)
{
	const struct attempt *attempt = replay->context;
	const struct deferred_record *record = attempt->record;

	for (uint32_t i = 0; i < MIN(record->mapping_count, MAX_COPY_MAPPINGS); i++) {
		if (address < record->mappings[i].start || address >= record->mappings[i].end)
			continue;
		*mapping = record->mappings[i];
		if (mapping->table.state == FILE_PENDING)
			mapping->table = tables_find(attempt->tables, mapping->file);
		return WALK_ON;
	}
	return STOP_BAD_FRAME;
}

static const union pool_cell *find_cell(struct replay *replay, __u32 cell)
{
	return tables_cell(((const struct attempt *)replay->context)->tables, cell);
}

/* Counts the sample and gives 0, or gives the file that it must still wait for. */
static uint64_t try_walk(struct deferred *deferred, const struct deferred_record *record,
			 size_t size, bool may_wait)
{
	struct attempt attempt = { deferred->tables, record,
				   cursor_over(record + 1, size - sizeof(*record)), false };
	struct replay *replay = &deferred->replay;
	struct stack *stack = &replay->walk.stack;
	struct sample_key key = { .task = record->task };

	replay->read = read_copy;
	replay->map = find_mapping;
	replay->cell = find_cell;
	replay->context = &attempt;
	replay->walk.regs = record->regs;
	stack->depth = 0;
	stack->id = deferred->tables->program->seed;
	for (uint32_t i = 0; i < MIN(record->kernel_depth, MAX_KERNEL_FRAMES); i++)
		stack_push(stack, FILE_KERNEL, record->kernel[i] - (i > 0));
	key.stop = replay_walk(replay);
	replay->context = NULL;
	if (key.stop == STOP_NO_TABLE && may_wait)
		return replay->walk.mapping.file;
	if (attempt.ran_out && key.stop == STOP_UNREADABLE)
		key.stop = STOP_NO_TABLE;
	if (key.stop == STOP_COMPLETE && record->kernel_depth >= MAX_KERNEL_FRAMES)
		key.stop = STOP_KERNEL_STACK;
	key.leaf = stack->frames[0];
	if (stack->depth > 1) {
		key.stack = stack->id;
		ledger_add_stack(deferred->ledger, stack->id,
				 cursor_over(stack->frames, stack->depth * sizeof(struct frame)));
	}
	ledger_add_count(deferred->ledger, &key, 1);
	deferred->finished++;
	return 0;
}

struct error *deferred_add(struct deferred *deferred, struct cursor record)
{
	const struct deferred_record *head = cursor_bytes(&record, sizeof(*head));
	struct waiting_walk walk = { .size = record.size, .since = now_ns() };

	if (!head || cursor_left(&record) > (size_t)MAX_COPY_PAGES * COPY_PAGE)
		return error_new("the BPF program sent a malformed stack; please report this");
	walk.file = try_walk(deferred, head, walk.size, deferred->bytes < MAX_WAITING_BYTES);
	if (!walk.file)
		return NULL;
	walk.record = malloc(walk.size);
	if (!walk.record || !vec_push(&deferred->waiting, walk)) {
		free(walk.record);
		return error_nomem();
	}
	memcpy(walk.record, head, walk.size);
	deferred->bytes += walk.size;
	return NULL;
}

static void revisit(struct deferred *deferred, uint64_t file, uint64_t expired_before)
{
	size_t kept = 0;

	vec_each(walk, &deferred->waiting) {
		bool expired = walk->since < expired_before;

		if (expired || walk->file == file)
			walk->file = try_walk(deferred, walk->record, walk->size, !expired);
		if (walk->file) {
			deferred->waiting.at[kept++] = *walk;
		} else {
			deferred->bytes -= walk->size;
			free(walk->record);
		}
	}
	deferred->waiting.len = kept;
}

void deferred_resume(struct deferred *deferred, uint64_t file)
{
	revisit(deferred, file, 0);
}

void deferred_expire(struct deferred *deferred, uint64_t time)
{
	revisit(deferred, FILE_NONE, time);
}

void deferred_free(struct deferred *deferred)
{
	vec_each(walk, &deferred->waiting)
		free(walk->record);
	vec_free(&deferred->waiting);
}
