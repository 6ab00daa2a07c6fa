#include "host/container.h"

#include "base/util.h"

#define ID_LENGTH 64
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
		find_pod(path, len, container);
		path += len + (path[len] == '/');
	}
}
