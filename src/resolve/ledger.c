#include "resolve/ledger.h"

#include <stdio.h>

#include "host/container.h"

#define MOST_RECENT 65536 /* stacks */
#define LEAST_MERGED 4096 /* entries */

struct callers {
	size_t first; /* in @caller_frames */
	uint32_t count;
	uint32_t stop; /* of a ticket's, which include the leaf; STOP_COUNT if frames are missing */
};

struct entry {
	uint64_t stack, jit;
	uint32_t leaf; /* TABLE_NONE if there are no frames */
	uint32_t task : 26, stop : 5, waiting : 1;
};

struct tally {
	struct amount amount; /* with the weight in periods */
	uint32_t more_slots;  /* of time that it covers, after that of the entry's @jit */
};

/* What an entry has become in the profile. */
struct woven {
	struct entry key;
	uint32_t stack;
	enum stop stop;
};

_Static_assert(STOP_COUNT < 32, "a stop must fit its field");

void ledger_init(struct ledger *ledger)
{
	*ledger = (struct ledger){ .callers = TABLE_OF(struct callers),
				   .cgroups = TABLE_OF(char *),
				   .functions = TABLE_OF(struct buffer),
				   .counts = TABLE_OF(struct tally) };
}

void ledger_free(struct ledger *ledger)
{
	for (uint32_t id = 0; id < table_count(&ledger->cgroups); id++)
		free_pointer(table_value(&ledger->cgroups, id));
	for (uint32_t id = 0; id < table_count(&ledger->functions); id++)
		free_pointer(table_value(&ledger->functions, id));
	table_free(&ledger->functions);
	table_free(&ledger->jits);
	table_free(&ledger->frames);
	table_free(&ledger->callers);
	vec_free(&ledger->caller_frames);
	table_free(&ledger->tasks);
	table_free(&ledger->cgroups);
	table_free(&ledger->counts);
}

struct error *ledger_check(const struct ledger *ledger)
{
	return ledger->failed || ledger->frames.failed || ledger->counts.failed ||
			       ledger->jits.failed ?
		       error_nomem() :
		       NULL;
}

size_t ledger_bytes(const struct ledger *ledger)
{
	return table_bytes(&ledger->frames) + table_bytes(&ledger->callers) +
	       ledger->caller_frames.cap * sizeof(uint32_t) + table_bytes(&ledger->tasks) +
	       table_bytes(&ledger->cgroups) + table_bytes(&ledger->counts) +
	       table_bytes(&ledger->functions) + ledger->function_bytes;
}

/* NULL if they are known already, or memory has run out. */
static struct callers *new_callers(struct ledger *ledger, uint64_t id)
{
	struct callers *callers = table_put(&ledger->callers, &id, sizeof(id));

	ledger->failed |= !callers;
	if (!callers || callers->count)
		return NULL;
	callers->first = ledger->caller_frames.len;
	return callers;
}

static void add_caller(struct ledger *ledger, struct callers *callers, const struct frame *frame)
{
	uint32_t id = table_add(&ledger->frames, frame, sizeof(*frame));

	if (id != TABLE_NONE && vec_push(&ledger->caller_frames, id)) {
		callers->count++;
	} else {
		callers->stop = STOP_COUNT;
		ledger->failed = true;
	}
}

void ledger_add_stack(struct ledger *ledger, uint64_t id, struct cursor frames)
{
	struct callers *callers = new_callers(ledger, id);
	const struct frame *frame;

	cursor_bytes(&frames, sizeof(*frame)); /* the leaf is in each sample's key */
	while (callers && (frame = cursor_bytes(&frames, sizeof(*frame))))
		add_caller(ledger, callers, frame);
}

void ledger_redeem(struct ledger *ledger, uint64_t ticket, const struct stack *stack,
		   enum stop stop)
{
	struct callers *callers = new_callers(ledger, ticket);

	if (!callers)
		return;
	callers->stop = stop;
	for (uint32_t i = 0; i < stack->depth; i++)
		add_caller(ledger, callers, &stack->frames[i]);
}

static bool has_lines(struct cursor function)
{
	struct cursor at = cursor_at(&function, offsetof(struct function_record, format));

	return cursor_u32(&at) != FORMAT_UNREAD;
}

void ledger_add_function(struct ledger *ledger, struct cursor record)
{
	struct cursor at = cursor_at(&record, offsetof(struct function_record, id));
	uint64_t id = cursor_u64(&at);
	struct buffer *kept = table_put(&ledger->functions, &id, sizeof(id));

	if (kept && !has_lines(buffer_cursor(kept))) {
		ledger->function_bytes -= kept->cap;
		kept->len = 0;
		buffer_add(kept, record.data, record.size);
		ledger->function_bytes += kept->cap;
	}
	ledger->failed |= !kept || kept->failed;
}

void ledger_add_cgroup(struct ledger *ledger, uint64_t id, const char *path)
{
	char **kept = table_put(&ledger->cgroups, &id, sizeof(id));

	if (kept && !*kept)
		*kept = strdup(path);
	ledger->failed |= !kept || !*kept;
}

static uint32_t task_number(struct ledger *ledger, const struct task_key *task)
{
	if (ledger->last_task >= table_count(&ledger->tasks) ||
	    memcmp(table_key(&ledger->tasks, ledger->last_task), task, sizeof(*task)) != 0)
		ledger->last_task = table_add(&ledger->tasks, task, sizeof(*task));
	return ledger->last_task;
}

static struct entry entry_of(struct ledger *ledger, const struct sample_key *key)
{
	uint32_t task = task_number(ledger, &key->task);
	struct entry entry = { key->stack, key->jit, TABLE_NONE, task, key->stop, key->waiting };

	if (key->leaf.file != FILE_NONE)
		entry.leaf = table_add(&ledger->frames, &key->leaf, sizeof(key->leaf));
	if (key->jit)
		table_add(&ledger->jits, &(uint64_t){ key->jit & ~JIT_SLOT_MASK },
			  sizeof(uint64_t));
	if (entry.task != task || (key->leaf.file != FILE_NONE && entry.leaf == TABLE_NONE)) {
		entry = (struct entry){ .leaf = TABLE_NONE, .stop = STOP_COUNT };
		ledger->failed = true;
	}
	return entry;
}

static void add_amount(struct tally *total, struct amount amount)
{
	total->amount.count += amount.count;
	total->amount.weight += amount.weight;
}

static void add_batch(struct ledger *ledger, const struct sample_key *keys,
		      const struct amount *amounts, size_t count)
{
	struct entry entries[TABLE_BATCH];
	struct cursor wanted[TABLE_BATCH];

	for (size_t i = 0; i < count; i++)
		wanted[i] = cursor_over(&keys[i].leaf, sizeof(keys[i].leaf));
	table_warm(&ledger->frames, wanted, count);
	for (size_t i = 0; i < count; i++) {
		entries[i] = entry_of(ledger, &keys[i]);
		wanted[i] = cursor_over(&entries[i], sizeof(entries[i]));
	}
	table_warm(&ledger->counts, wanted, count);
	for (size_t i = 0; i < count; i++) {
		struct tally *total = table_put(&ledger->counts, &entries[i], sizeof(entries[i]));

		ledger->samples += amounts[i].count;
		if (total)
			add_amount(total, amounts[i]);
	}
}

void ledger_add_counts(struct ledger *ledger, const struct sample_key *keys,
		       const struct amount *amounts, size_t count)
{
	for (size_t i = 0; i < count; i += TABLE_BATCH)
		add_batch(ledger, keys + i, amounts + i, MIN(count - i, TABLE_BATCH));
}

void ledger_add_count(struct ledger *ledger, const struct sample_key *key, struct amount amount)
{
	add_batch(ledger, key, &amount, 1);
}

void ledger_carry(struct ledger *to, const struct ledger *from, const struct sample_key *key)
{
	const struct callers *old = table_get(&from->callers, &key->stack, sizeof(key->stack));
	char *const *cgroup =
		table_get(&from->cgroups, &key->task.cgroup, sizeof(key->task.cgroup));
	struct callers *callers = old ? new_callers(to, key->stack) : NULL;

	if (cgroup && *cgroup)
		ledger_add_cgroup(to, key->task.cgroup, *cgroup);
	if (!callers)
		return;
	callers->stop = old->stop;
	for (uint32_t i = 0; i < old->count; i++) {
		const struct frame *frame =
			table_key(&from->frames, from->caller_frames.at[old->first + i]);
		const struct buffer *function =
			table_get(&from->functions, &frame->file, sizeof(frame->file));

		add_caller(to, callers, frame);
		if (function)
			ledger_add_function(to, buffer_cursor(function));
	}
}

void ledger_add_walk(struct ledger *ledger, const struct stack *stack, struct sample_key *key)
{
	key->leaf = stack->depth ? stack->frames[0] : (struct frame){ FILE_NONE, 0 };
	key->stack = stack->depth > 1 ? stack->id : 0;
	if (stack->depth > 1)
		ledger_add_stack(ledger, stack->id,
				 cursor_over(stack->frames, stack->depth * sizeof(struct frame)));
}

static uint32_t label_task(const struct ledger *ledger, const struct task_key *task,
			   const char *host, struct profile *profile)
{
	char *const *known = table_get(&ledger->cgroups, &task->cgroup, sizeof(task->cgroup));
	char pid[16], tid[16], process[NAME_SIZE + 1], thread[NAME_SIZE + 1];
	struct container container;
	const char *cgroup = known ? *known : "";
	const char *const pairs[] = { "process", process,	"pid",	     pid,
				      "thread",	 thread,	"tid",	     tid,
				      "cgroup",	 cgroup,	"container", container.id,
				      "pod",	 container.pod, "host",	     host };

	snprintf(pid, sizeof(pid), "%u", task->pid);
	snprintf(tid, sizeof(tid), "%u", task->tid);
	snprintf(thread, sizeof(thread), "%.16s", task->thread);
	/* Each CPU's idle thread has a name of its own. */
	snprintf(process, sizeof(process), "%.16s",
		 !task->pid && starts_with(thread, "swapper/") ? "swapper" : task->process);
	container_from_cgroup(cgroup, &container);
	return profile_add_labels(profile, pairs, COUNT_OF(pairs));
}

/* Gives the entry's frames and how its walk ended; STOP_COUNT if its stack never came. */
static enum stop gather(const struct ledger *ledger, const struct entry *entry,
			uint32_t ids[MAX_FRAMES], size_t *depth)
{
	const struct callers *callers =
		table_get(&ledger->callers, &entry->stack, sizeof(entry->stack));

	*depth = 0;
	if (entry->stack && !callers)
		return entry->waiting ? STOP_NOT_WALKED : STOP_COUNT;
	if (callers && callers->stop == STOP_COUNT)
		return STOP_COUNT;
	if (entry->leaf != TABLE_NONE)
		ids[(*depth)++] = entry->leaf;
	for (uint32_t i = 0; callers && i < callers->count && *depth < MAX_FRAMES; i++)
		ids[(*depth)++] = ledger->caller_frames.at[callers->first + i];
	return entry->stop == WALK_ON && callers ? callers->stop : entry->stop;
}

/* A hash of the names of the generated frames, which are the same all through the slots. */
static uint64_t hash_names(const struct ledger *ledger, struct jits *jits,
			   const struct entry *entry, uint32_t more_slots)
{
	uint32_t ids[MAX_FRAMES];
	uint64_t hash = 0;
	size_t depth;

	/* A stack that is still to come has any names. */
	if (gather(ledger, entry, ids, &depth) == STOP_COUNT || (entry->stack && !depth))
		return entry->jit;
	for (size_t i = 0; i < depth; i++) {
		const struct frame *frame = table_key(&ledger->frames, ids[i]);

		if (frame->file == FILE_JIT)
			hash = hash_mix(hash + 1, (uintptr_t)jits_name(jits, entry->jit, more_slots,
								       frame->offset));
	}
	return hash;
}

/* Entries that differ only in their slots, and have the same names. */
struct slot_run {
	struct entry entry;
	uint64_t names;
};

struct aged_entry {
	uint64_t order; /* the oldest first */
	uint32_t id, age;
};

/* True if the entry has been added to that of its run, which @runs finds in @merged. */
static bool join_run(struct ledger *ledger, struct jits *jits, uint32_t id, struct table *runs,
		     struct table *merged)
{
	const struct entry *entry = table_key(&ledger->counts, id);
	const struct tally *tally = table_value(&ledger->counts, id);
	struct slot_run key = { *entry, hash_names(ledger, jits, entry, tally->more_slots) };
	const struct entry *first;
	struct tally *total;
	uint32_t *run, more;

	key.entry.jit &= ~JIT_SLOT_MASK;
	run = table_put(runs, &key, sizeof(key));
	if (run && *run) {
		first = table_key(merged, *run - 1);
		total = table_value(merged, *run - 1);
		more = MAX(((entry->jit - first->jit) & JIT_SLOT_MASK) + tally->more_slots,
			   total->more_slots);
		/* The code may have had another name in between. */
		if (hash_names(ledger, jits, first, more) == key.names) {
			total->more_slots = more;
			add_amount(total, tally->amount);
			return true;
		}
	}
	if (run)
		*run = table_count(merged) + 1;
	return false;
}

void ledger_merge_slots(struct ledger *ledger, struct jits *jits, uint64_t now)
{
	scoped(table_free) struct table runs = TABLE_OF(uint32_t), merged = TABLE_OF(struct tally);
	autovec VEC(struct aged_entry) aged = { 0 };
	uint32_t count = table_count(&ledger->counts);

	if (!table_count(&ledger->jits) || count < MAX(2 * ledger->merged, LEAST_MERGED) ||
	    !vec_reserve(&aged, count))
		return;
	for (uint32_t id = 0; id < count; id++) {
		uint64_t jit = ((const struct entry *)table_key(&ledger->counts, id))->jit;
		uint32_t age = jit ? jits_settled_age(jits, jit, now) : 0;

		aged.at[aged.len++] = (struct aged_entry){ JIT_SLOT_MASK - age, id, age };
	}
	vec_sort_by_key(&aged);
	vec_each(each, &aged) {
		struct tally *kept;

		if (each->age && join_run(ledger, jits, each->id, &runs, &merged))
			continue;
		kept = table_put(&merged, table_key(&ledger->counts, each->id),
				 sizeof(struct entry));
		if (!kept)
			return; /* the ledger stays as it was */
		*kept = *(struct tally *)table_value(&ledger->counts, each->id);
	}
	merged.failed = ledger->counts.failed;
	table_free(&ledger->counts);
	ledger->counts = merged;
	ledger->merged = table_count(&merged);
	merged = (struct table){ 0 };
}

/* Adds the entry's named stack to the profile, unless the stop is STOP_COUNT. */
static struct woven weave_entry(const struct ledger *ledger, struct weaver *weaver,
				const struct entry *entry, uint32_t more_slots)
{
	uint32_t ids[MAX_FRAMES], stack[MAX_FRAMES + 2];
	struct raw_stack raw = {
		.ids = ids, .jit = entry->jit, .more_slots = more_slots, .waiting = entry->waiting
	};
	enum stop stop = gather(ledger, entry, ids, &raw.depth);
	struct profile *profile = weaver->profile;
	size_t depth = 0;

	if (stop >= STOP_COUNT)
		return (struct woven){ .stop = STOP_COUNT };
	raw.whole = stop == STOP_COMPLETE;
	raw.broken = stop == STOP_INTERPRETER;
	if (entry->waiting && ledger->marks_waits)
		stack[depth++] = profile_add_named(
			profile, &(struct profile_location){ .kind = FRAME_MARK }, OFF_CPU_NAME);
	depth += weave(weaver, &raw, stack + depth);
	if (!raw.whole)
		stack[depth++] = profile_add_truncated(profile);
	return (struct woven){ .stack = profile_add_stack(profile, stack, depth), .stop = stop };
}

static size_t count_recent(const struct ledger *ledger)
{
	return MIN(table_count(&ledger->counts) / 4 + 1, MOST_RECENT);
}

/* Many entries differ only in their thread, or in leaves that have come to be one location. */
static struct woven recall_entry(const struct ledger *ledger, struct weaver *weaver, uint32_t id,
				 struct woven *recent)
{
	const struct entry *entry = table_key(&ledger->counts, id);
	const struct tally *tally = table_value(&ledger->counts, id);
	struct entry key = *entry;
	struct woven *slot;

	if (!entry->stack || entry->jit || entry->leaf == TABLE_NONE)
		return weave_entry(ledger, weaver, entry, tally->more_slots);
	key.leaf = weaver->locations[entry->leaf];
	key.task = weaver->traits[entry->leaf];
	slot = &recent[(key.stack + key.leaf) % count_recent(ledger)];
	if (memcmp(&slot->key, &key, sizeof(key)) != 0) {
		*slot = weave_entry(ledger, weaver, entry, 0);
		slot->key = key;
	}
	return *slot;
}

static void add_samples(const struct ledger *ledger, struct weaver *weaver, uint32_t first,
			const uint32_t *labels, struct woven *recent, uint64_t stops[STOP_COUNT])
{
	size_t count = MIN(table_count(&ledger->counts) - first, TABLE_BATCH);
	struct profile_sample samples[TABLE_BATCH];
	struct profile *profile = weaver->profile;
	struct cursor wanted[TABLE_BATCH];
	enum stop ends[TABLE_BATCH];

	for (uint32_t i = 0; i < count; i++) {
		const struct entry *entry = table_key(&ledger->counts, first + i);
		struct woven woven = recall_entry(ledger, weaver, first + i, recent);

		samples[i] = (struct profile_sample){ woven.stack, labels[entry->task] };
		wanted[i] = cursor_over(&samples[i], sizeof(samples[i]));
		ends[i] = woven.stop;
	}
	table_warm(&profile->samples, wanted, count);
	for (uint32_t i = 0; i < count; i++) {
		const struct amount *amount =
			&((struct tally *)table_value(&ledger->counts, first + i))->amount;

		if (ends[i] == STOP_COUNT)
			continue; /* the books will show it */
		profile_add_sample(
			profile, samples[i].stack, samples[i].labels,
			(struct amount){ amount->count, amount->weight * profile->period });
		stops[ends[i]] += amount->count;
	}
}

struct error *ledger_resolve(struct ledger *ledger, struct binaries *binaries,
			     const struct kernel_source *kernel,
			     const struct runtime_source *runtimes, const char *host,
			     struct profile *profile, uint64_t stops[STOP_COUNT])
{
	autofree uint32_t *locations = calloc(table_count(&ledger->frames) + 1, sizeof(*locations));
	autofree uint32_t *labels = calloc(table_count(&ledger->tasks) + 1, sizeof(*labels));
	autofree struct woven *recent = calloc(count_recent(ledger), sizeof(*recent));
	scoped(weaver_free) struct weaver weaver = { .source = runtimes,
						     .binaries = binaries,
						     .profile = profile,
						     .frames = &ledger->frames,
						     .locations = locations };

	if (!locations || !labels || !recent)
		return error_nomem();
	TRY(jits_catch_up(runtimes->jits, &ledger->jits));
	TRY(sites_resolve(binaries, kernel, &ledger->frames, profile, locations));
	TRY(weaver_prepare(&weaver, &ledger->functions));
	for (uint32_t id = 0; id < table_count(&ledger->tasks); id++)
		labels[id] = label_task(ledger, table_key(&ledger->tasks, id), host, profile);
	for (size_t first = 0; first < table_count(&ledger->counts); first += TABLE_BATCH)
		add_samples(ledger, &weaver, first, labels, recent, stops);
	return profile_check(profile);
}
