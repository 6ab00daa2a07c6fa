#include "format/dumps.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>

#include "base/moment.h"

void dump_host(const char *name, char host[MAX_HOST + 1])
{
	snprintf(host, MAX_HOST + 1, "%s", *name ? name : "_");
	for (char *at = host; *at; at++)
		if (!isalnum((unsigned char)*at) && (at == host || !strchr(".-", *at)))
			*at = '_';
}

const char *dump_name_print(const struct dump_name *dump, char name[NAME_MAX + 1])
{
	char stamp[MOMENT_SIZE], serial[16] = "";

	if (dump->serial)
		snprintf(serial, sizeof(serial), ".%u", dump->serial);
	snprintf(name, NAME_MAX + 1, "%s-%s%s%s", dump->host, stamp_print(dump->start, stamp),
		 serial, dump->format->patterns[0] + 1);
	return name;
}

bool dump_name_parse(const char *name, struct dump_name *dump)
{
	const char *dash = strrchr(name, '-'), *rest;
	char printed[NAME_MAX + 1];

	*dump = (struct dump_name){ .format = format_of_path(name) };
	if (!dump->format || !dash || dash == name || dash - name > MAX_HOST)
		return false;
	memcpy(dump->host, name, dash - name);
	rest = stamp_parse(dash + 1, &dump->start);
	if (!rest || !*rest)
		return false;
	dump->serial = strtoul(rest + 1, NULL, 10);
	return !strcmp(dump_name_print(dump, printed), name);
}

int dump_compare(const void *left, const void *right)
{
	const struct dump_name *a = left, *b = right;

	if (a->start != b->start)
		return COMPARE(a->start, b->start);
	return a->serial != b->serial ? COMPARE(a->serial, b->serial) : strcmp(a->host, b->host);
}

bool dumps_list(int dir, dump_vec *dumps)
{
	autoclose int fd = openat(dir, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *folder = fd < 0 ? NULL : fdopendir(fd);
	const struct dirent *entry;
	struct dump_name dump;
	int code;

	if (!folder)
		return false;
	take_fd(&fd);
	while (errno = 0, entry = readdir(folder)) {
		if (dump_name_parse(entry->d_name, &dump) && !vec_push(dumps, dump)) {
			errno = ENOMEM;
			break;
		}
	}
	code = errno;
	closedir(folder);
	vec_sort(dumps, dump_compare);
	errno = code;
	return !code;
}
