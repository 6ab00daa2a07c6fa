#include "perfdata/tasks.h"

#include <stdio.h>

struct thread {
	char name[NAME_SIZE];
	bool alive;
};

void tasks_init(struct tasks *tasks)
{
	*tasks = (struct tasks){ .threads = DICT_OF(struct thread),
				 .spaces = DICT_OF(struct space) };
}

void tasks_free(struct tasks *tasks)
{
	for (uint32_t id = 0; id < dict_count(&tasks->spaces); id++)
		vec_free(&((struct space *)dict_value(&tasks->spaces, id))->regions);
	dict_free(&tasks->spaces);
	dict_free(&tasks->threads);
}

static void *entry(struct tasks *tasks, struct dict *table, uint32_t id)
{
	void *value = dict_put(table, &id, sizeof(id));

	tasks->failed |= !value;
	return value;
}

static struct thread *live_thread(struct tasks *tasks, uint32_t pid, uint32_t tid)
{
	struct thread *thread = entry(tasks, &tasks->threads, tid);
	struct space *space = entry(tasks, &tasks->spaces, pid);

	if (!thread || !space)
		return NULL;
	space->threads += !thread->alive;
	thread->alive = true;
	return thread;
}

void tasks_fork(struct tasks *tasks, struct task_ids ids, bool listed)
{
	const struct thread *parent =
		dict_get(&tasks->threads, &ids.parent_tid, sizeof(ids.parent_tid));
	const struct space *from =
		dict_get(&tasks->spaces, &ids.parent_pid, sizeof(ids.parent_pid));
	struct thread *thread = live_thread(tasks, ids.pid, ids.tid);
	struct space *space = entry(tasks, &tasks->spaces, ids.pid);

	if (!thread || !space || listed)
		return;
	*thread = parent ? *parent : (struct thread){ 0 };
	thread->alive = true;
	if (ids.pid == ids.parent_pid)
		return;
	space->regions.len = 0;
	space->threads = 1;
	space->has_stale = from && from->has_stale;
	for (size_t i = 0; from && i < from->regions.len; i++)
		tasks->failed |= !vec_push(&space->regions, from->regions.at[i]);
}

/* A task is still sampled for a moment after its exit record, so its mappings go later. */
void tasks_exit(struct tasks *tasks, struct task_ids ids)
{
	struct thread *thread = dict_get(&tasks->threads, &ids.tid, sizeof(ids.tid));
	struct space *space = dict_get(&tasks->spaces, &ids.pid, sizeof(ids.pid));
	uint32_t *oldest;

	if (!thread || !thread->alive || !space)
		return;
	thread->alive = false;
	if (space->threads && --space->threads)
		return;
	oldest = &tasks->ended[tasks->end_count++ % KEPT_AFTER_EXIT];
	space = dict_get(&tasks->spaces, oldest, sizeof(*oldest));
	if (space && !space->threads && *oldest != ids.pid)
		vec_free(&space->regions);
	*oldest = ids.pid;
}

void tasks_rename(struct tasks *tasks, uint32_t pid, uint32_t tid, const char *name, bool exec)
{
	struct thread *thread = live_thread(tasks, pid, tid);
	struct space *space = entry(tasks, &tasks->spaces, pid);

	if (!thread || !space)
		return;
	memset(thread->name, 0, sizeof(thread->name));
	memcpy(thread->name, name, strnlen(name, sizeof(thread->name)));
	if (!exec)
		return;
	space->has_stale = true;
	vec_each(region, &space->regions)
		region->stale = true;
}

void tasks_map(struct tasks *tasks, uint32_t pid, struct region region)
{
	struct space *space = entry(tasks, &tasks->spaces, pid);
	struct region pieces[3], *at;
	size_t first, end, count = 0;

	if (!space || region.end <= region.start)
		return;
	if (!vec_reserve(&space->regions, COUNT_OF(pieces))) {
		tasks->failed = true;
		return;
	}
	at = space->regions.at;
	first = vec_count_up_to(&space->regions, region.start);
	first -= first && at[first - 1].end > region.start;
	end = vec_count_up_to(&space->regions, region.end - 1);
	if (first < end && at[first].start < region.start) {
		pieces[count] = at[first];
		pieces[count++].end = region.start;
	}
	if (region.file != FILE_NONE)
		pieces[count++] = region;
	if (first < end && at[end - 1].end > region.end) {
		pieces[count] = at[end - 1];
		pieces[count++].start = region.end;
	}
	memmove(at + first + count, at + end, (space->regions.len - end) * sizeof(*at));
	memcpy(at + first, pieces, count * sizeof(*at));
	space->regions.len += count - (end - first);
}

static void name_of(const struct tasks *tasks, uint32_t tid, char name[NAME_SIZE])
{
	const struct thread *thread = dict_get(&tasks->threads, &tid, sizeof(tid));

	if (thread && *thread->name)
		memcpy(name, thread->name, NAME_SIZE);
	else
		snprintf(name, NAME_SIZE, tid ? ":%d" : "swapper", (int)tid); /* as perf has them */
}

void tasks_label(const struct tasks *tasks, struct task_key *key)
{
	bool has_leader = dict_get(&tasks->threads, &key->pid, sizeof(key->pid));

	name_of(tasks, has_leader ? key->pid : key->tid, key->process);
	name_of(tasks, key->tid, key->thread);
}

const struct space *tasks_space(struct tasks *tasks, uint32_t pid, bool in_user)
{
	struct space *space = dict_get(&tasks->spaces, &pid, sizeof(pid));
	size_t kept = 0;

	if (!space || !space->has_stale || !in_user)
		return space;
	vec_each(region, &space->regions)
		if (!region->stale)
			space->regions.at[kept++] = *region;
	space->regions.len = kept;
	space->has_stale = false;
	return space;
}

const struct region *space_find(const struct space *space, uint64_t address)
{
	size_t count = space ? vec_count_up_to(&space->regions, address) : 0;

	return count && address < space->regions.at[count - 1].end ? &space->regions.at[count - 1] :
								     NULL;
}
