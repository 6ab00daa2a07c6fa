#include "sampler/deferred.h"

#include "host/cpus.h"
#include "runtime/steps.h"

#define HEAD_SIZE offsetof(struct deferred_record, words)
#define MAX_QUESTIONS 64 /* of one walk */

struct attempt {
	const struct binaries *binaries;
	struct processes *processes;
	const struct deferred_record *record;
	struct stack_copy copy;
	struct waiting_walk *walk;
	struct cursor answers;
	size_t runs;
	bool may_wait;
};

static bool read_copy(struct replay *replay, __u64 address, __u64 *value)
{
	return stack_copy_read(&((const struct attempt *)replay->context)->copy, address, value);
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

/* Steps one frame here, if the runtime that is attached to the process can. */
static bool replay_frame(struct replay *replay, enum stop *stop)
{
	const struct attempt *attempt = replay->context;
	const struct runtime_process *process =
		processes_find(attempt->processes, attempt->record->key.process);
	const struct process_state *state = process ? &process->reading.state : NULL;

	/* Once it has ended, only a perf map can still name its frames. */
	if (!state || !state->attached || process->ended || process->refused ||
	    !runtime_of(state->runtime.kind)->replay_frame)
		return false;
	*stop = runtime_of(state->runtime.kind)->replay_frame(replay, &state->runtime);
	return true;
}

/* Any binary in the copy may be that of the runtime, so this waits until all are known. */
static enum stop step_generated(struct replay *replay)
{
	struct attempt *attempt = replay->context;
	const struct deferred_record *record = attempt->record;
	struct buffer *questions;
	bool stepped = false, native = false;
	enum stop stop;

	if (replay_frame(replay, &stop))
		return stop;
	if (cursor_left(&attempt->answers)) {
		struct cursor answer = attempt->answers;

		/* No answer is the last. */
		if (cursor_block(&answer).size) {
			attempt->runs++;
			return steps_take(&replay->walk, cursor_block(&attempt->answers));
		}
		return WALK_GENERATED;
	}
	for (uint32_t i = 0; i < MIN(record->mapping_count, MAX_COPY_MAPPINGS); i++) {
		const struct mapping *mapping = &record->mappings[i];
		const struct binary *binary = binaries_find(attempt->binaries, mapping->file);
		const struct runtime *runtime = binary ? runtime_of(binary->runtime.kind) : NULL;

		stepped |= runtime && binary->runtime.walkable &&
			   (runtime->step || runtime->replay_frame);
		if (binary && binary->state == BINARY_LOADING)
			attempt->walk->file = mapping->file;
		native |= binary && mapping->table.state != TABLE_NOT_ELF;
	}
	/* A runtime's own stack may not lead to its binary, so then only the process can tell. */
	stepped |= !native;
	if (!stepped && attempt->walk->file && attempt->may_wait)
		return STOP_NO_TABLE;
	attempt->walk->file = 0;
	if (!stepped && record->key.process)
		processes_mark_plain(attempt->processes, record->key.process);
	questions = stepped ? processes_questions(attempt->processes, record->key.process) : NULL;
	if (!questions)
		return WALK_GENERATED;
	if (attempt->may_wait && attempt->runs < MAX_QUESTIONS) {
		steps_ask(questions, attempt->walk->number, &replay->walk, &attempt->copy);
		attempt->walk->asked = now_ns();
	}
	return STOP_NO_TABLE;
}

/* Counts the sample, or sets what it must still wait for and gives false. */
static bool try_walk(struct deferred *deferred, struct waiting_walk *walk, bool may_wait)
{
	const struct buffer *whole = &walk->record;
	const struct deferred_record *record = (const void *)whole->at;
	struct attempt attempt = {
		.binaries = deferred->binaries,
		.processes = deferred->processes,
		.record = record,
		.copy = { record->start, record->end, (const void *)(whole->at + HEAD_SIZE),
			  (whole->len - HEAD_SIZE) / sizeof(uint64_t) },
		.walk = walk,
		.answers = buffer_cursor(&walk->answers),
		.may_wait = may_wait,
	};
	struct replay *replay = &deferred->replay;
	struct stack *stack = &replay->walk.stack;
	struct sample_key key = record->key;
	enum stop stop;

	replay->read = read_copy;
	replay->map = find_mapping;
	replay->cell = find_cell;
	replay->generated = step_generated;
	replay->context = &attempt;
	walk->file = walk->asked = 0;
	replay->walk.regs = record->regs;
	stack->depth = 0;
	stack->id = deferred->binaries->tables.program->seed;
	for (uint32_t i = 0; i < MIN(record->kernel_depth, MAX_KERNEL_FRAMES); i++)
		stack_push(stack, FILE_KERNEL, record->kernel[i] - (i > 0));
	stop = replay_walk(replay);
	replay->context = NULL;
	if (stop == STOP_NO_TABLE && replay->walk.mapping.table.state == TABLE_PENDING)
		walk->file = replay->walk.mapping.file;
	if (may_wait && (walk->file || walk->asked))
		return false;
	/* The walk went beyond the copy; with a table in time it would not have needed one. */
	if (stop == STOP_UNREADABLE)
		stop = STOP_NO_TABLE;
	if (stop == STOP_COMPLETE && record->kernel_depth >= MAX_KERNEL_FRAMES)
		stop = STOP_KERNEL_STACK;
	if (record->interpreted && walk->interpreted.len) {
		memcpy(&deferred->found, walk->interpreted.at, walk->interpreted.len);
		stop = replay_place(replay, &deferred->found, stop);
	}
	for (uint32_t i = 0; i < stack->depth; i++)
		if (file_is_generated(stack->frames[i].file))
			error_keep(&deferred->error, processes_want(deferred->processes,
								    key.process, stack->frames[i]));
	if (key.deferred) {
		raw_profile_add_deferred(walk->raw, key.stack, stack, stop);
	} else {
		key.stop = stop;
		raw_profile_add_walk(walk->raw, stack, &key);
		raw_profile_add_count(walk->raw, &key, walk->amount);
	}
	deferred->finished++;
	return true;
}

static size_t bytes_of(const struct waiting_walk *walk)
{
	return walk->record.len + walk->interpreted.len;
}

static void walk_free(struct waiting_walk *walk)
{
	vec_free(&walk->record);
	vec_free(&walk->interpreted);
	vec_free(&walk->answers);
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

	if (!head || head->cpu / SCRATCH_SLOTS > MAX_CPU || record.size > sizeof(*head))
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

	if (!head || head->cpu / SCRATCH_SLOTS > MAX_CPU)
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
	walk->number = deferred->begun++;
	if (try_walk(deferred, walk, deferred->bytes < deferred->max_bytes))
		return take(&deferred->error);
	if (!vec_push(&deferred->waiting, *walk))
		return error_nomem();
	deferred->bytes += bytes_of(walk);
	*walk = (struct waiting_walk){ 0 };
	return NULL;
}

/* Those of one reading of @process. */
static struct error *take_answers(struct deferred *deferred, uint64_t process,
				  struct cursor answers)
{
	while (cursor_left(&answers)) {
		uint64_t number = cursor_u64(&answers);
		struct cursor answer = cursor_block(&answers), frames = steps_frames(answer);
		size_t count = vec_count_up_to(&deferred->waiting, number);
		struct waiting_walk *walk = count ? &deferred->waiting.at[count - 1] : NULL;

		if (!walk || walk->number != number || !walk->asked ||
		    ((const struct deferred_record *)walk->record.at)->key.process != process)
			continue;
		walk->asked = 0;
		buffer_block(&walk->answers, answer.data, answer.size);
		while (cursor_left(&frames)) {
			struct frame frame;

			cursor_read(&frames, &frame, sizeof(frame));
			TRY(processes_want(deferred->processes, process, frame));
		}
	}
	return NULL;
}

static bool can_go_on(const struct deferred *deferred, struct waiting_walk *walk)
{
	const struct deferred_record *record = (const void *)walk->record.at;
	const struct binary *binary = binaries_find(deferred->binaries, walk->file);

	if (walk->file)
		return binary && binary->state != BINARY_LOADING;
	if (walk->asked &&
	    !processes_have_answered(deferred->processes, record->key.process, walk->asked))
		return false;
	if (walk->asked)
		buffer_block(&walk->answers, NULL, 0);
	return true;
}

struct error *deferred_resume(struct deferred *deferred, uint64_t expired_before)
{
	struct processes *processes = deferred->processes;
	struct cursor answers = buffer_cursor(&processes->answers);
	struct error *error = NULL;
	size_t kept = 0;

	if (!expired_before && deferred->loads == deferred->binaries->loads &&
	    deferred->readings == processes->readings)
		return NULL;
	deferred->loads = deferred->binaries->loads;
	deferred->readings = processes->readings;
	while (cursor_left(&answers)) {
		uint64_t process = cursor_u64(&answers);

		error_keep(&error, take_answers(deferred, process, cursor_block(&answers)));
	}
	vec_free(&processes->answers);
	vec_each(walk, &deferred->waiting) {
		bool expired = walk->since < expired_before;

		if (!(can_go_on(deferred, walk) || expired) ||
		    !try_walk(deferred, walk, !expired && !walk->answers.failed)) {
			deferred->waiting.at[kept++] = *walk;
		} else {
			deferred->bytes -= bytes_of(walk);
			walk_free(walk);
		}
	}
	deferred->waiting.len = kept;
	error_keep(&error, take(&deferred->error));
	return error;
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
