#include <fcntl.h>
#include <fnmatch.h>

#include "base/io.h"
#include "base/nearest.h"
#include "base/text.h"
#include "probe/kernel.h"
#include "probe/kernel_fs.h"

#define MAX_LIST (16 * MIB)

static struct error *unreadable(int code)
{
	if (code == ENODEV)
		return error_new("this kernel has no tracepoints; it needs CONFIG_EVENT_TRACING");
	if (code == ENOENT)
		return error_new("cannot find tracepoints: tracefs is not mounted; run as root, or "
				 "mount -t tracefs tracefs /sys/kernel/tracing");
	return error_hint(error_os(code, "read the tracepoints in tracefs"),
			  "run as root, or add CAP_DAC_READ_SEARCH");
}

static struct error *read_names(int tracefs, string_vec *names)
{
	autoclose int fd =
		tracefs < 0 ? -1 : openat(tracefs, "available_events", O_RDONLY | O_CLOEXEC);
	autovec struct buffer text = { 0 };

	if (fd < 0 || !read_all(fd, MAX_LIST, &text))
		return unreadable(tracefs >= 0 && errno == ENOENT ? ENODEV : errno);
	if (!*buffer_string(&text))
		return text.failed ? error_nomem() : unreadable(ENODEV);
	for (char *rest = text.at, *line; (line = strsep(&rest, "\n"));)
		if (strchr(line, ':') && !strings_add(names, line, SIZE_MAX))
			return error_nomem();
	strings_sort(names);
	return NULL;
}

struct error *tracepoint_names(string_vec *names)
{
	autoclose int tracefs = kernel_fs_open("tracefs");

	return read_names(tracefs, names);
}

static uint64_t number_after(const char *text, const char *label)
{
	const char *at = strstr(text, label);

	return at ? strtoull(at + strlen(label), NULL, 10) : 0;
}

/*
 * "field:TYPE NAME; offset:N; size:N; signed:N;". Gives the name if it is an integer of the
 * tracepoint's own: a BPF program does not get the common fields.
 */
static const char *parse_field(char *line, struct tracepoint *tracepoint)
{
	const char *declaration = strsep(&line, ";"), *name = strrchr(declaration, ' ');
	uint64_t offset = line ? number_after(line, "offset:") : 0;
	uint64_t size = line ? number_after(line, "size:") : 0;

	if (!starts_with(declaration, "\tfield:") || !name || strpbrk(declaration, "[*") ||
	    strstr(declaration, "_loc ") || starts_with(name, " common_") ||
	    starts_with(name, " __") || !size || size > 8 || !powerof2(size) || offset > UINT16_MAX)
		return NULL;
	tracepoint->field.offset = offset;
	tracepoint->field.size = size;
	tracepoint->field.is_signed = number_after(line, "signed:");
	return name + 1;
}

static struct error *find_field(char *format, const char *field, struct tracepoint *tracepoint)
{
	autovec struct buffer others = { 0 };

	for (char *line; (line = strsep(&format, "\n"));) {
		const char *name = parse_field(line, tracepoint);

		if (name && !strcmp(name, field))
			return NULL;
		if (name)
			buffer_printf(&others, "%s%s", others.len ? ", " : "", name);
	}
	if (others.failed)
		return error_nomem();
	return error_usage("the tracepoint %s has no integer field '%s'; %s%s", tracepoint->name,
			   field, others.len ? "it has " : "it has none, so count its hits",
			   buffer_string(&others));
}

static struct error *describe(int tracefs, const char *field, struct tracepoint *tracepoint)
{
	const char *name = tracepoint->name;
	int subsystem = (int)strcspn(name, ":");
	autovec struct buffer format = { 0 };
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "events/%.*s/%s/format", subsystem, name,
		 name + subsystem + 1);
	if (!read_whole(tracefs, path, MIB, &format))
		return error_os(errno, "read the format of the tracepoint %s", name);
	tracepoint->id = number_after(format.at, "\nID:");
	return field ? find_field(format.at, field, tracepoint) : NULL;
}

struct error *tracepoints_find(const char *pattern, const char *field, tracepoint_vec *found)
{
	scoped(strings_free) string_vec names = { 0 };
	autoclose int tracefs = kernel_fs_open("tracefs");
	size_t before = found->len;

	TRY(read_names(tracefs, &names));
	vec_each(name, &names) {
		if (fnmatch(pattern, *name, 0))
			continue;
		if (!vec_push(found, (struct tracepoint){ .name = strdup(*name) }) ||
		    !vec_last(found)->name)
			return error_nomem();
		TRY(describe(tracefs, field, vec_last(found)));
	}
	if (found->len > before)
		return NULL;
	return nearest_hint_among(error_usage("no tracepoint matches '%s'", pattern), pattern,
				  &names, "stacktally list shows those of this host");
}

void tracepoints_free(tracepoint_vec *tracepoints)
{
	vec_each(tracepoint, tracepoints)
		free(tracepoint->name);
	vec_free(tracepoints);
}
