#include "host/engine_files.h"

#include <limits.h>

#include "base/json_scan.h"

#define LEAST_ID 12 /* characters that must be left of an id in a name that was cut */
#define AT(member) offsetof(struct container_names, member)

/* Annotations and labels: containerd's, CRI-O's and cri-dockerd's, ECS's, and nerdctl's. */
static const struct {
	const char *key;
	size_t offset;
} marks[] = {
	{ "io.kubernetes.cri.sandbox-namespace", AT(namespace) },
	{ "io.kubernetes.cri.sandbox-name", AT(pod) },
	{ "io.kubernetes.cri.container-name", AT(container) },
	{ "io.kubernetes.pod.namespace", AT(namespace) },
	{ "io.kubernetes.pod.name", AT(pod) },
	{ "io.kubernetes.container.name", AT(container) },
	{ "com.amazonaws.ecs.container-name", AT(container) },
	{ "nerdctl/name", AT(container) },
};

/* One that is too long would be wrong if it were cut. */
static void fill(char *name, const char *text, size_t len)
{
	if (*name || len >= CONTAINER_NAME_SIZE)
		return;
	memcpy(name, text, len);
	name[len] = '\0';
}

static void fill_all(struct container_names *names, const struct container_names *from)
{
	fill(names->namespace, from->namespace, strlen(from->namespace));
	fill(names->pod, from->pod, strlen(from->pod));
	fill(names->container, from->container, strlen(from->container));
}

/* No name in Kubernetes has an underscore. */
void names_from_pod_folder(const char *entry, const char *uid, struct container_names *names)
{
	const char *first = strchr(entry, '_'), *second = first ? strchr(first + 1, '_') : NULL;

	if (!second || strcmp(second + 1, uid) != 0)
		return;
	fill(names->namespace, entry, first - entry);
	fill(names->pod, first + 1, second - first - 1);
}

void names_from_log_link(const char *entry, const char *id, struct container_names *names)
{
	const char *first = strchr(entry, '_'), *second = first ? strchr(first + 1, '_') : NULL;
	const char *dash = second ? strrchr(second, '-') : NULL;
	size_t len;

	if (!dash || !ends_with(dash, ".log"))
		return;
	len = strlen(dash + 1) - strlen(".log");
	/* The kubelet cuts a name that is too long for a file, from the end of the id. */
	if (len < (strlen(entry) == NAME_MAX ? LEAST_ID : strlen(id)) ||
	    strncmp(dash + 1, id, len) != 0)
		return;
	fill(names->pod, entry, first - entry);
	fill(names->namespace, first + 1, second - first - 1);
	fill(names->container, second + 1, dash - second - 1);
}

static bool is_sound(const struct json_scan *scan)
{
	return !scan->from.overrun && !scan->raw.failed && !scan->text.failed;
}

/* The next two pass over a value of another type, such as Go's null for an empty map. */
static bool opens(struct json_scan *scan, char bracket)
{
	bool is_one = json_peek(scan) == bracket;

	if (is_one)
		json_open(scan, bracket);
	else
		json_skip(scan);
	return is_one;
}

static const char *text_of(struct json_scan *scan)
{
	if (json_peek(scan) == '"')
		return json_string(scan);
	json_skip(scan);
	return "";
}

static void take_name(struct json_scan *scan, char *name)
{
	const char *text = text_of(scan);

	if (name)
		fill(name, text, strlen(text));
}

static void read_marks(struct json_scan *scan, struct container_names *names)
{
	if (!opens(scan, '{'))
		return;
	for (const char *key; (key = json_key(scan));) {
		char *name = NULL;

		for (size_t i = 0; i < COUNT_OF(marks); i++)
			if (!strcmp(key, marks[i].key))
				name = (char *)names + marks[i].offset;
		take_name(scan, name);
	}
}

static void read_docker_config(struct json_scan *scan, struct container_names *names)
{
	if (!opens(scan, '{'))
		return;
	for (const char *key; (key = json_key(scan));)
		if (!strcmp(key, "Labels"))
			read_marks(scan, names);
		else
			json_skip(scan);
}

void names_from_config(struct cursor json, struct container_names *names)
{
	scoped(json_scan_free) struct json_scan scan = json_scan_of(json);
	struct container_names found = { 0 };
	char docker[CONTAINER_NAME_SIZE] = "";

	json_open(&scan, '{');
	for (const char *key; (key = json_key(&scan));)
		if (!strcmp(key, "annotations"))
			read_marks(&scan, &found);
		else if (!strcmp(key, "Config"))
			read_docker_config(&scan, &found);
		else
			take_name(&scan, !strcmp(key, "Name") ? docker : NULL);
	/* Under Kubernetes and ECS, Docker's own name is another in each instance. */
	if (*docker == '/')
		fill(found.container, docker + 1, strlen(docker + 1));
	if (is_sound(&scan))
		fill_all(names, &found);
}

/* True if it is the container @id. */
static bool read_stored(struct json_scan *scan, const char *id, char *name)
{
	bool found = false;

	*name = '\0';
	json_open(scan, '{');
	for (const char *key; (key = json_key(scan));)
		if (!strcmp(key, "id"))
			found = !strcmp(text_of(scan), id);
		else if (strcmp(key, "names") != 0)
			json_skip(scan);
		else if (opens(scan, '['))
			while (json_item(scan))
				take_name(scan, name);
	return found && is_sound(scan);
}

void names_from_storage(struct cursor json, const char *id, struct container_names *names)
{
	scoped(json_scan_free) struct json_scan scan = json_scan_of(json);
	char name[CONTAINER_NAME_SIZE];

	json_open(&scan, '[');
	while (!*names->container && json_item(&scan))
		if (read_stored(&scan, id, name))
			fill(names->container, name, strlen(name));
}

bool folder_from_daemon_json(struct cursor json, char *folder, size_t size)
{
	scoped(json_scan_free) struct json_scan scan = json_scan_of(json);

	json_open(&scan, '{');
	for (const char *key; (key = json_key(&scan));) {
		if (!strcmp(key, "data-root"))
			return (size_t)snprintf(folder, size, "%s", text_of(&scan)) < size &&
			       *folder == '/';
		json_skip(&scan);
	}
	return false;
}

bool folder_from_storage_conf(struct cursor toml, char *folder, size_t size)
{
	while (cursor_left(&toml)) {
		char line[PATH_MAX], *at = line, *end;
		size_t len = 0;

		for (char byte; cursor_left(&toml) && (byte = (char)cursor_u8(&toml)) != '\n';)
			if (len < sizeof(line) - 1)
				line[len++] = byte;
		line[len] = '\0';
		at += strspn(at, " \t");
		if (!starts_with(at, "graphroot"))
			continue;
		at += strlen("graphroot");
		at += strspn(at, " \t=");
		end = *at == '"' || *at == '\'' ? strchr(at + 1, *at) : NULL;
		if (end && at[1] == '/')
			return (size_t)snprintf(folder, size, "%.*s", (int)(end - at - 1), at + 1) <
			       size;
	}
	return false;
}
