#include "host/clock.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/io.h"
#include "host/proc.h"

/* NAME SECONDS NANOSECONDS, of which the seconds may be negative */
static uint64_t offset_after(const char *text, const char *name)
{
	char *at = strstr(text, name);
	uint64_t seconds = at ? strtoull(at + strlen(name), &at, 10) : 0;

	return at ? seconds * SECOND + strtoull(at, NULL, 10) : 0;
}

/* The file is about the namespace of its children. A process that has another has only just made
 * that. */
static bool shares_with_children(int folder)
{
	struct stat own, children;

	return fstatat(folder, "ns/time", &own, 0) ||
	       fstatat(folder, "ns/time_for_children", &children, 0) ||
	       own.st_ino == children.st_ino;
}

struct clock_offsets clock_offsets_of(uint32_t pid)
{
	autoclose int folder = proc_open(pid, "");
	autoclose int fd = folder < 0 ? -1 : openat(folder, "timens_offsets", O_RDONLY | O_CLOEXEC);
	autovec struct buffer text = { 0 };

	if (fd < 0 || !shares_with_children(folder) || !read_all(fd, KIB, &text))
		return (struct clock_offsets){ 0 };
	return (struct clock_offsets){ offset_after(buffer_string(&text), "monotonic"),
				       offset_after(buffer_string(&text), "boottime") };
}
