#include "host/container.h"

#include <stdio.h>

#include "base/text.h"

#define ID_LENGTH 64
#define TASK_LENGTH 32
#define HEX "0123456789abcdef"

/* Under the cgroupfs driver a folder is the bare id; under systemd's, RUNTIME-ID.scope. */
static void find_id(const char *name, size_t len, struct container *container)
{
	static const char *const runtimes[] = { "",	   "docker-", "cri-containerd-",
						"crio-",   "libpod-", "libpod-payload-",
						"nerdctl-" };
	const char *colon = memrchr(name, ':', len);

	/* containerd without systemd's driver, on a slice: SLICE:cri-containerd:ID */
	if (colon) {
		len -= colon + 1 - name;
		name = colon + 1;
	}
	for (size_t i = 0; i < COUNT_OF(runtimes); i++) {
		size_t at = strlen(runtimes[i]), end = at + ID_LENGTH;

		if (starts_with(name, runtimes[i]) && strspn(name + at, HEX) == ID_LENGTH &&
		    (len == end || starts_with(name + end, ".scope")))
			memcpy(container->id, name + at, ID_LENGTH);
	}
}

/* Where ECS runs containers without Docker, an id is the task's and a number. */
static void find_ecs_id(const char *name, size_t len, struct container *container)
{
	if (len > TASK_LENGTH + 1 && len <= ID_LENGTH && strspn(name, HEX) == TASK_LENGTH &&
	    name[TASK_LENGTH] == '-' &&
	    strspn(name + TASK_LENGTH + 1, DIGITS) == len - TASK_LENGTH - 1)
		snprintf(container->id, sizeof(container->id), "%.*s", (int)len, name);
}

bool unit_has_type(const char *name)
{
	static const char *const types[] = { ".service", ".scope", ".slice",
					     ".socket",	 ".mount", ".swap" };

	for (size_t i = 0; i < COUNT_OF(types); i++)
		if (ends_with(name, types[i]))
			return true;
	return false;
}

bool unit_of_folder(const char *name, size_t len, char unit[NAME_MAX + 1])
{
	/* systemd escapes a name that a controller's file could have. */
	size_t escape = len && *name == '_';

	snprintf(unit, NAME_MAX + 1, "%.*s", (int)(len - escape), name + escape);
	return unit_has_type(unit);
}

static void find_unit(const char *name, size_t len, struct container *container)
{
	char unit[NAME_MAX + 1];

	/* That such a container lies below containerd's own unit says nothing of it. */
	if (memmem(name, len, ".slice:", strlen(".slice:")))
		*container->unit = '\0';
	else if (unit_of_folder(name, len, unit) && !ends_with(unit, ".slice"))
		memcpy(container->unit, unit, sizeof(unit));
}

static void find_user(const char *name, size_t len, struct container *container)
{
	size_t at = strlen("user-"), digits = len > at ? strspn(name + at, DIGITS) : 0;

	if (starts_with(name, "user-") && digits && digits <= 10 &&
	    starts_with(name + at + digits, ".slice") && !container->user)
		container->user = (uid_t)strtoul(name + at, NULL, 10);
}

/* podUID, or kubepods-CLASS-podUID.slice with underscores. A static pod's uid has no dashes. */
static void find_pod(const char *name, size_t len, struct container *container)
{
	for (const char *at = name; (at = memmem(at, name + len - at, "pod", 3)); at++) {
		size_t uid_len = strspn(at + 3, HEX "-_");

		if ((at != name && at[-1] != '-') || (uid_len != 32 && uid_len != 36))
			continue;
		for (size_t i = 0; i < uid_len; i++)
			container->pod[i] = (char)(at[3 + i] == '_' ? '-' : at[3 + i]);
		container->pod[uid_len] = '\0';
	}
}

void container_from_cgroup(const char *path, struct container *container)
{
	*container = (struct container){ 0 };
	/* With containers inside containers, the innermost wins. */
	while (*path) {
		size_t len = strcspn(path, "/");

		find_id(path, len, container);
		find_ecs_id(path, len, container);
		find_pod(path, len, container);
		find_unit(path, len, container);
		find_user(path, len, container);
		path += len + (path[len] == '/');
	}
}
