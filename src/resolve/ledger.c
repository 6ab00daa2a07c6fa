#include "resolve/ledger.h"

#include <stdio.h>

#include "host/container.h"

struct callers {
	size_t first; /* in @caller_frames */
	uint32_t count;
};

struct entry {
	uint64_t stack;
	uint32_t leaf; /* TABLE_NONE if there are no frames */
	uint32_t task : 27, stop : 5;
};

_Static_assert(STOP_COUNT <= 32, "a stop must fit its field");

void ledger_init(struct ledger *ledger)
{
	*ledger = (struct ledger){ .callers = TABLE_OF(struct callers),
				   .cgroups = TABLE_OF(char *),
				   .counts = TABLE_OF(struct amount) };
}

void ledger_free(struct ledger *ledger)
{
	for (uint32_t id = 0; id < table_count(&ledger->cgroups); id++)
		free_pointer(table_value(&ledger->cgroups, id));
	table_free(&ledger->frames);
	table_free(&ledger->callers);
	vec_free(&ledger->caller_frames);
	table_free(&ledger->tasks);
	table_free(&ledger->cgroups);
	table_free(&ledger->counts);
}

struct error *ledger_check(const struct ledger *ledger)
{
	return ledger->failed || ledger->frames.failed || ledger->counts.failed ? error_nomem() :
										  NULL;
}

size_t ledger_bytes(const struct ledger *ledger)
{
	return table_bytes(&ledger->frames) + table_bytes(&ledger->callers) +
	       ledger->caller_frames.cap * sizeof(uint32_t) + table_bytes(&ledger->tasks) +
	       table_bytes(&ledger->cgroups) + table_bytes(&ledger->counts);
}

void ledger_add_stack(struct ledger *ledger, uint64_t id, struct cursor frames)
{
	struct callers *callers = table_put(&ledger->callers, &id, sizeof(id));
	const struct frame *frame;

	ledger->failed |= !callers;
	if (!callers || callers->count)
		return;
	callers->first = ledger->caller_frames.len;
	cursor_bytes(&frames, sizeof(*frame)); /* the leaf is in each sample's key */
	while ((frame = cursor_bytes(&frames, sizeof(*frame))))
		ledger->failed |= !vec_push(&ledger->caller_frames,
					    table_add(&ledger->frames, frame, sizeof(*frame)));
	callers->count = ledger->caller_frames.len - callers->first;
}

void ledger_add_cgroup(struct ledger *ledger, uint64_t id, const char *path)
{
	char **kept = table_put(&ledger->cgroups, &id, sizeof(id));

	if (kept && !*kept)
		*kept = strdup(path);
	ledger->failed |= !kept || !*kept;
}

void ledger_add_count(struct ledger *ledger, const struct sample_key *key, struct amount amount)
{
	uint32_t task = table_add(&ledger->tasks, &key->task, sizeof(key->task));
	struct entry entry = { key->stack, TABLE_NONE, task, key->stop };
	struct amount *total;

	if (key->leaf.file != FILE_NONE)
		entry.leaf = table_add(&ledger->frames, &key->leaf, sizeof(key->leaf));
	ledger->failed |= entry.task != task;
	ledger->samples += amount.count;
	total = table_put(&ledger->counts, &entry, sizeof(entry));
	if (total)
		*total = (struct amount){ total->count + amount.count,
					  total->weight + amount.weight };
}

void ledger_add_walk(struct ledger *ledger, const struct stack *stack, const struct task_key *task,
		     enum stop stop, struct amount amount)
{
	struct sample_key key = { .task = *task, .stop = stop };

	if (stack->depth)
		key.leaf = stack->frames[0];
	if (stack->depth > 1) {
		key.stack = stack->id;
		ledger_add_stack(ledger, stack->id,
				 cursor_over(stack->frames, stack->depth * sizeof(struct frame)));
	}
	ledger_add_count(ledger, &key, amount);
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

static void add_samples(const struct ledger *ledger, const uint32_t *locations,
			const uint32_t *labels, struct profile *profile, uint64_t stops[STOP_COUNT])
{
	for (uint32_t id = 0; id < table_count(&ledger->counts); id++) {
		const struct entry *entry = table_key(&ledger->counts, id);
		const struct callers *callers =
			table_get(&ledger->callers, &entry->stack, sizeof(entry->stack));
		const struct amount *amount = table_value(&ledger->counts, id);
		uint32_t stack[MAX_FRAMES + 1];
		size_t depth = 0;

		if ((entry->stack && !callers) || entry->stop >= STOP_COUNT)
			continue; /* the books will show it */
		if (entry->leaf != TABLE_NONE)
			stack[depth++] = locations[entry->leaf];
		for (uint32_t i = 0; callers && i < callers->count && depth < MAX_FRAMES; i++)
			stack[depth++] = locations[ledger->caller_frames.at[callers->first + i]];
		if (entry->stop != STOP_COMPLETE)
			stack[depth++] = profile_add_truncated(profile);
		profile_add_sample(
			profile, profile_add_stack(profile, stack, depth), labels[entry->task],
			(struct amount){ amount->count, amount->weight * profile->period });
		stops[entry->stop] += amount->count;
	}
}

struct error *ledger_resolve(struct ledger *ledger, struct binaries *binaries,
			     const struct kernel_source *kernel, const char *host,
			     struct profile *profile, uint64_t stops[STOP_COUNT])
{
	autofree uint32_t *locations = calloc(table_count(&ledger->frames) + 1, sizeof(*locations));
	autofree uint32_t *labels = calloc(table_count(&ledger->tasks) + 1, sizeof(*labels));

	if (!locations || !labels)
		return error_nomem();
	TRY(ledger_check(ledger));
	TRY(sites_resolve(binaries, kernel, &ledger->frames, profile, locations));
	for (uint32_t id = 0; id < table_count(&ledger->tasks); id++)
		labels[id] = label_task(ledger, table_key(&ledger->tasks, id), host, profile);
	add_samples(ledger, locations, labels, profile, stops);
	return profile_check(profile);
}
