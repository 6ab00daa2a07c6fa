#include <fcntl.h>
#include <fnmatch.h>

#include "base/io.h"
#include "base/nearest.h"
#include "base/text.h"
#include "probe/kernel.h"
#include "probe/kernel_fs.h"

#define MAX_LIST (256 * MIB)

static bool read_list(const char *type, const char *path, struct buffer *text)
{
	autoclose int root = kernel_fs_open(type);

	return root >= 0 && read_whole(root, path, MAX_LIST, text);
}

/* Each line is "START-END\tNAME". The kernel refuses these anyway, so the list may be missing. */
static bool read_blacklist(string_vec *names)
{
	autovec struct buffer text = { 0 };

	if (!read_list("debugfs", "kprobes/blacklist", &text))
		return true;
	for (char *rest = text.at, *line; (line = strsep(&rest, "\n"));)
		if (strsep(&line, "\t") && line && !strings_add(names, line, strcspn(line, " ")))
			return false;
	strings_sort(names);
	return true;
}

/* "ADDRESS TYPE NAME\t[MODULE]". What lies among the code of the boot has been freed. */
static char *code_in_kallsyms(char *line, bool *in_boot_code)
{
	char *type = strchr(line, ' ');

	if (!type || strlen(type) < 4 || !strchr("tTW", type[1]) || strstr(type, "\t[bpf]") ||
	    strstr(type, "\t[__builtin"))
		return NULL;
	if (!strcmp(type + 3, "_sinittext") || !strcmp(type + 3, "_einittext")) {
		*in_boot_code = type[4] == 's';
		return NULL;
	}
	return *in_boot_code ? NULL : type + 3;
}

static bool is_entry(const char *name)
{
	static const char *const marks[] = { "__pfx_", "__cfi_", "__ftrace_invalid_address", "$" };

	for (size_t i = 0; i < COUNT_OF(marks); i++)
		if (starts_with(name, marks[i]))
			return false;
	return *name && !strstr(name, ".cold");
}

struct error *kernel_function_names(string_vec *names)
{
	scoped(strings_free) string_vec blacklist = { 0 };
	autovec struct buffer text = { 0 };
	bool traceable = read_list("tracefs", "available_filter_functions", &text);
	bool in_boot_code = false;

	if (!traceable) {
		text.len = 0;
		if (!read_whole(AT_FDCWD, "/proc/kallsyms", MAX_LIST, &text))
			return error_new("cannot list the kernel's functions: neither tracefs nor "
					 "/proc/kallsyms has them; run as root");
	}
	if (!read_blacklist(&blacklist))
		return error_nomem();
	for (char *rest = text.at, *line; (line = strsep(&rest, "\n"));) {
		char *name = traceable ? line : code_in_kallsyms(line, &in_boot_code);

		name = strsep(&name, " \t");
		if (name && is_entry(name) && !strings_have(&blacklist, name) &&
		    !strings_add(names, name, SIZE_MAX))
			return error_nomem();
	}
	strings_sort(names);
	return NULL;
}

struct error *kernel_functions_find(const char *pattern, string_vec *found)
{
	scoped(strings_free) string_vec names = { 0 };
	size_t before = found->len;

	TRY(kernel_function_names(&names));
	vec_each(name, &names)
		if (!fnmatch(pattern, *name, 0) && !strings_add(found, *name, SIZE_MAX))
			return error_nomem();
	if (found->len > before)
		return NULL;
	return nearest_hint_among(
		error_usage("no kernel function that can be probed matches '%s'", pattern), pattern,
		&names, "it may be inlined, and stacktally list 'kprobe:*' shows the others");
}

struct error *probe_pmu_type(const char *name, uint32_t *type)
{
	bool in_kernel = !strcmp(name, "kprobe");
	char path[64], text[16];
	uint64_t number;

	snprintf(path, sizeof(path), "/sys/bus/event_source/devices/%s/type", name);
	if (read_line(AT_FDCWD, path, text, sizeof(text)) &&
	    parse_number(text, UINT32_MAX, &number)) {
		*type = number;
		return NULL;
	}
	if (access("/sys/bus/event_source/devices", X_OK))
		return error_hint(error_os(errno, "find %ss in /sys/bus/event_source", name),
				  "mount sysfs at /sys");
	return error_new("this kernel has no %ss; use %sa kernel with CONFIG_%s_EVENTS", name,
			 in_kernel ? "a tracepoint, or " : "", in_kernel ? "KPROBE" : "UPROBE");
}
