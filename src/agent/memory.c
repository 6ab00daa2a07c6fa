#include "agent/memory.h"

#include <fcntl.h>

#include "base/io.h"
#include "base/text.h"
#include "host/cgroup.h"

#define FOR_A_SMALL_HOST (512 * MIB)
#define FOR_EACH_CPU (16 * MIB) /* docs/performance.md works this out */
#define SHARE_OF_RAM 8
#define SHARE_OF_LIMIT 2 /* the rest is for the parsers and the pushers */

uint64_t memory_limit_of(const char *mount, const char *path)
{
	uint64_t lowest = UINT64_MAX, limit;

	for (int len = (int)strlen(path); len >= 0; len--) {
		char name[2 * PATH_MAX], text[32];

		if (path[len] && path[len] != '/')
			continue;
		snprintf(name, sizeof(name), "%s%.*s/memory.max", mount, len, path);
		if (read_line(AT_FDCWD, name, text, sizeof(text)) &&
		    parse_number(text, INT64_MAX, &limit))
			lowest = MIN(lowest, limit);
	}
	return lowest;
}

static uint64_t own_limit(void)
{
	autovec struct buffer text = { 0 };
	struct cgroup_layout layout;

	error_free(cgroup_layout(&layout)); /* it is then empty, and the sampler tells of it */
	if (!*layout.v2 || !read_whole(AT_FDCWD, "/proc/self/cgroup", MIB, &text))
		return UINT64_MAX;
	for (char *rest = text.at, *line; (line = strsep(&rest, "\n"));)
		if (starts_with(line, "0::"))
			return memory_limit_of(layout.v2, line + strlen("0::"));
	return UINT64_MAX;
}

struct host_memory memory_of_host(void)
{
	long cpus = sysconf(_SC_NPROCESSORS_ONLN), pages = sysconf(_SC_PHYS_PAGES);

	return (struct host_memory){ MAX(cpus, 1), (uint64_t)MAX(pages, 0) * getpagesize(),
				     own_limit() };
}

uint64_t memory_default(struct host_memory host)
{
	uint64_t bytes = MIN(host.cpus * FOR_EACH_CPU, host.ram / SHARE_OF_RAM);

	bytes = MAX(bytes, FOR_A_SMALL_HOST);
	bytes = MIN(bytes, host.limit / SHARE_OF_LIMIT);
	return MAX(bytes, LEAST_MEMORY);
}
