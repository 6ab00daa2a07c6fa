#include "resolve/labels.h"

#include <stdio.h>

#include "host/workload.h"
#include "profile/states.h"

#define SERVICE_SIZE (2 * CONTAINER_NAME_SIZE)

enum {
	FROM_ENVIRONMENT = 'e',
	FROM_COMMAND = 'c',
};

static void add_name(struct launches *launches, uint32_t pid, uint32_t launch, const char *name)
{
	const uint32_t key[] = { pid, launch };
	uint32_t id = dict_add(&launches->names, name, strlen(name)), *kept;

	launches->processes.value_size = sizeof(*kept);
	if (id == DICT_NONE || dict_get(&launches->processes, key, sizeof(key)))
		return;
	kept = dict_put(&launches->processes, key, sizeof(key));
	if (kept)
		*kept = id;
}

/* With its source in front; "" if there is none. */
static const char *name_of(const struct launches *launches, const struct task_key *task)
{
	const uint32_t key[] = { task->pid, task->launch };
	const uint32_t *id = dict_get(&launches->processes, key, sizeof(key));

	return id ? dict_key(&launches->names, *id) : "";
}

void launches_add(struct launches *launches, struct cursor record)
{
	struct cursor words = cursor_at(&record, offsetof(struct launch_record, pid)), command;
	uint32_t pid = cursor_u32(&words), launch = cursor_u32(&words);
	char name[WORD_BYTES + 1], source = FROM_ENVIRONMENT;
	const char *text = "";
	size_t last = 0;

	words = command = cursor_slice(&words, cursor_left(&words));
	while (cursor_left(&words)) {
		last = words.pos;
		text = cursor_string(&words);
	}
	if (!*text || strlen(text) >= WORD_BYTES - 1) {
		source = FROM_COMMAND;
		text = workload_of_command(cursor_slice(&command, last));
	}
	if (!text)
		return;
	snprintf(name, sizeof(name), "%c%s", source, text);
	add_name(launches, pid, launch, name);
}

void launches_carry(struct launches *to, const struct launches *from, const struct task_key *task)
{
	const char *name = name_of(from, task);

	if (*name)
		add_name(to, task->pid, task->launch, name);
}

size_t launches_bytes(const struct launches *launches)
{
	return dict_bytes(&launches->names) + dict_bytes(&launches->processes);
}

void launches_free(struct launches *launches)
{
	dict_free(&launches->names);
	dict_free(&launches->processes);
}

/* The first of its sources that has something, or NULL if that is only the process's name. */
static const char *choose_service(const struct label_source *source, const struct task_key *task,
				  const struct container *container,
				  const struct container_names *names, char text[SERVICE_SIZE])
{
	const char *own = name_of(source->launches, task);
	bool is_static = *container->pod && !strchr(container->pod, '-');

	if (*own == FROM_ENVIRONMENT)
		return own + 1;
	if (*names->namespace && *names->pod) {
		snprintf(text, SERVICE_SIZE, "%s/%.*s", names->namespace,
			 (int)workload_of_pod(names->pod, is_static ? source->host : ""),
			 names->pod);
		return text;
	}
	if (*names->container)
		return names->container;
	if (ends_with(container->unit, ".service"))
		return container->unit;
	return *own ? own + 1 : NULL;
}

uint32_t labels_add(struct profile *profile, const struct label_source *source,
		    const struct task_key *task, const char *cgroup, const char *state)
{
	static const struct container_names unknown;
	char pid[16], tid[16], process[NAME_SIZE + 1], thread[NAME_SIZE + 1], text[SERVICE_SIZE];
	const struct container_names *names = &unknown;
	struct container container;
	const char *service = "";

	snprintf(pid, sizeof(pid), "%u", task->pid);
	snprintf(tid, sizeof(tid), "%u", task->tid);
	snprintf(thread, sizeof(thread), "%.16s", task->thread);
	/* Each CPU's idle thread has a name of its own. */
	snprintf(process, sizeof(process), "%.16s",
		 !task->pid && starts_with(thread, "swapper/") ? "swapper" : task->process);
	container_from_cgroup(cgroup, &container);
	if (source->containers) {
		names = containers_names(source->containers, &container);
		service = choose_service(source, task, &container, names, text);
	}

	/* clang-format off */
	const char *const pairs[] = {
		"process", process, "pid", pid, "thread", thread, "tid", tid,
		"cgroup", cgroup, "container", container.id, "pod", container.pod,
		"host", source->host, STATE_LABEL, state,
		SERVICE_KEY, service ? service : process, "unit", container.unit,
		"namespace", names->namespace, "pod_name", names->pod,
		"container_name", names->container,
	};
	/* clang-format on */

	return profile_add_labels(profile, pairs, COUNT_OF(pairs));
}
