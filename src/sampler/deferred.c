#include "sampler/deferred.h"

#include "host/cpus.h"

#define HEAD_SIZE offsetof(struct deferred_record, words)
#define VALUE_MASK ((1ULL << COPY_VALUE_BITS) - 1)
#define NO_POINTER 1

struct attempt {
	const struct binaries *binaries;
	const struct deferred_record *record;
	const uint64_t *words;
	size_t word_count;
};

static bool read_copy(struct replay *replay, __u64 address, __u64 *value)
{
	const struct attempt *attempt = replay->context;
	const struct deferred_record *record = attempt->record;
	uint64_t number = (address - record->start) / 8;
	size_t count;

	if (address < record->start || address >= record->end)
		return false;
	count = count_up_to(attempt->words, attempt->word_count, sizeof(__u64),
			    number << COPY_VALUE_BITS | VALUE_MASK);
	*value = count && attempt->words[count - 1] >> COPY_VALUE_BITS == number ?
			 attempt->words[count - 1] & VALUE_MASK :
			 NO_POINTER;
	return true;
}

static enum stop find_mapping(struct replay *replay, __u64 address, struct mapping *mapping)
{
	const struct attempt *attempt = replay->context;
	const struct deferred_record *record = attempt->record;

	for (uint32_t i = 0; i < MIN(record->mapping_count, MAX_COPY_MAPPINGS); i++) {
		if (address < record->mappings[i].start || address >= record->mappings[i].end)
			continue;
		*mapping = record->mappings[i];
		if (mapping->table.state == TABLE_PENDING)
			mapping->table = binaries_table(attempt->binaries, mapping->file);
		return WALK_ON;
	}
	return record->partial ? STOP_UNREADABLE : STOP_BAD_FRAME;
}

static const union pool_cell *find_cell(struct replay *replay, __u32 cell)
{
	return tables_cell(&((const struct attempt *)replay->context)->binaries->tables, cell);
}

/* Counts the sample and gives 0, or gives the file that it must still wait for. */
static uint64_t try_walk(struct deferred *deferred, const struct waiting_walk *walk, bool may_wait)
{
	const struct buffer *whole = &walk->record;
	const struct deferred_record *record = (const void *)whole->at;
	struct attempt attempt = { deferred->binaries, record,
				   (const void *)(whole->at + HEAD_SIZE),
				   (whole->len - HEAD_SIZE) / sizeof(uint64_t) };
	struct replay *replay = &deferred->replay;
	struct stack *stack = &replay->walk.stack;
	struct sample_key key = record->key;
	enum stop stop;

	replay->read = read_copy;
	replay->map = find_mapping;
	replay->cell = find_cell;
	replay->context = &attempt;
	replay->walk.regs = record->regs;
	stack->depth = 0;
	stack->id = deferred->binaries->tables.program->seed;
	for (uint32_t i = 0; i < MIN(record->kernel_depth, MAX_KERNEL_FRAMES); i++)
		stack_push(stack, FILE_KERNEL, record->kernel[i] - (i > 0));
	stop = replay_walk(replay);
	replay->context = NULL;
	if (stop == STOP_NO_TABLE && may_wait)
		return replay->walk.mapping.file;
	/* The walk went beyond the copy; with a table in time it would not have needed one. */
	if (stop == STOP_UNREADABLE)
		stop = STOP_NO_TABLE;
	if (stop == STOP_COMPLETE && record->kernel_depth >= MAX_KERNEL_FRAMES)
		stop = STOP_KERNEL_STACK;
	if (record->interpreted && walk->interpreted.len) {
		memcpy(&deferred->found, walk->interpreted.at, walk->interpreted.len);
		stop = replay_place(replay, &deferred->found, stop);
	}
	if (key.waiting) {
		raw_profile_add_deferred(walk->raw, key.stack, stack, stop);
	} else {
		key.stop = stop;
		raw_profile_add_walk(walk->raw, stack, &key);
		raw_profile_add_count(walk->raw, &key, walk->amount);
	}
	deferred->finished++;
	return 0;
}

static size_t bytes_of(const struct waiting_walk *walk)
{
	return walk->record.len + walk->interpreted.len;
}

static void walk_free(struct waiting_walk *walk)
{
	vec_free(&walk->record);
	vec_free(&walk->interpreted);
}

static struct error *malformed(void)
{
	return error_new("the BPF program sent a malformed stack; please report this");
}

/* NULL when memory runs out. */
static struct waiting_walk *part_of(struct deferred *deferred, uint32_t cpu)
{
	while (deferred->parts.len <= cpu)
		if (!vec_push(&deferred->parts, (struct waiting_walk){ 0 }))
			return NULL;
	return &deferred->parts.at[cpu];
}

struct error *deferred_add_interpreted(struct deferred *deferred, struct cursor record)
{
	const struct interpreted *head =
		cursor_bytes(&record, offsetof(struct interpreted, frames));
	struct waiting_walk *walk;

	if (!head || head->cpu > MAX_CPU || record.size > sizeof(*head))
		return malformed();
	walk = part_of(deferred, head->cpu);
	if (!walk)
		return error_nomem();
	walk->interpreted.len = 0;
	buffer_add(&walk->interpreted, record.data, record.size);
	return walk->interpreted.failed ? error_nomem() : NULL;
}

struct error *deferred_add(struct deferred *deferred, struct cursor record, struct raw_profile *raw,
			   struct amount amount)
{
	const struct deferred_record *head = cursor_bytes(&record, HEAD_SIZE);
	struct waiting_walk *walk;
	struct buffer *whole;

	if (!head || head->cpu > MAX_CPU)
		return malformed();
	walk = part_of(deferred, head->cpu);
	if (!walk)
		return error_nomem();
	whole = &walk->record;
	/* If a last part did not fit in the ring, the kernel has counted that sample itself. */
	if (!head->part || !whole->len) {
		whole->len = 0;
		buffer_add(whole, head, HEAD_SIZE);
	}
	buffer_add(whole, record.data + record.pos, cursor_left(&record));
	if (whole->failed)
		return error_nomem();
	if (!head->last)
		return NULL;
	memcpy(whole->at, head, HEAD_SIZE);
	walk->since = now_ns();
	walk->raw = raw;
	walk->amount = amount;
	walk->file = try_walk(deferred, walk, deferred->bytes < deferred->max_bytes);
	if (!walk->file)
		return NULL;
	if (!vec_push(&deferred->waiting, *walk))
		return error_nomem();
	deferred->bytes += bytes_of(walk);
	*walk = (struct waiting_walk){ 0 };
	return NULL;
}

void deferred_resume(struct deferred *deferred, uint64_t expired_before)
{
	size_t kept = 0;

	if (!expired_before && deferred->loads == deferred->binaries->loads)
		return;
	deferred->loads = deferred->binaries->loads;
	vec_each(walk, &deferred->waiting) {
		const struct unwind_table table = binaries_table(deferred->binaries, walk->file);
		bool expired = walk->since < expired_before;

		if (expired || table.state != TABLE_PENDING)
			walk->file = try_walk(deferred, walk, !expired);
		if (walk->file) {
			deferred->waiting.at[kept++] = *walk;
		} else {
			deferred->bytes -= bytes_of(walk);
			walk_free(walk);
		}
	}
	deferred->waiting.len = kept;
}

/* They are kept in order of arrival. */
bool deferred_waits_for(const struct deferred *deferred, const struct raw_profile *raw)
{
	return deferred->waiting.len && deferred->waiting.at->raw == raw;
}

bool deferred_waits_for_load(const struct deferred *deferred, const struct raw_profile *raw)
{
	vec_each(walk, &deferred->waiting) {
		const struct binary *binary = binaries_find(deferred->binaries, walk->file);

		if (walk->raw != raw)
			break;
		if (binary && binary->state == BINARY_LOADING)
			return true;
	}
	return false;
}

void deferred_free(struct deferred *deferred)
{
	vec_each(walk, &deferred->waiting)
		walk_free(walk);
	vec_each(part, &deferred->parts)
		walk_free(part);
	vec_free(&deferred->waiting);
	vec_free(&deferred->parts);
}
