#include "host/clock.h"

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

/* timens_offsets is of the children's namespace, which differs only just after unshare(2). */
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
	autovec struct buffer text = { 0 };

	if (folder < 0 || !read_whole(folder, "timens_offsets", KIB, &text) ||
	    !shares_with_children(folder))
		return (struct clock_offsets){ 0 };
	return (struct clock_offsets){ offset_after(text.at, "monotonic"),
				       offset_after(text.at, "boottime") };
}
