#include "host/cpus.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/io.h"
#include "base/text.h"

#define LIST_SIZE 4096

/* Sets @bit in @marks for each CPU in one of the kernel's lists, and leaves its text in @text. */
static struct error *mark_listed(const char *name, uint8_t *marks, uint8_t bit, char *text)
{
	autovec u32_vec cpus = { 0 };
	char path[64];

	snprintf(path, sizeof(path), "/sys/devices/system/cpu/%s", name);
	if (!read_line(AT_FDCWD, path, text, LIST_SIZE))
		return error_hint(error_os(errno, "read %s", path), "mount sysfs on /sys");
	if (!parse_ranges(text, MAX_CPU, &cpus))
		return error_new("%s holds no list of CPUs; mount sysfs on /sys", path);
	vec_each(cpu, &cpus)
		marks[*cpu] |= bit;
	return NULL;
}

struct error *cpus_select(const u32_vec *wanted, warn_fn *warn, u32_vec *cpus)
{
	enum {
		PRESENT = 1,
		ONLINE = 2,
		WANTED = 4
	};
	uint8_t marks[MAX_CPU + 1] = { 0 };
	char online[LIST_SIZE];
	size_t offline = 0;

	TRY(mark_listed("present", marks, PRESENT, online));
	TRY(mark_listed("online", marks, ONLINE, online));
	vec_each(cpu, wanted) {
		if (!marks[*cpu])
			return error_new("there is no CPU %u; give -C some of %s", *cpu, online);
		marks[*cpu] |= WANTED;
	}
	for (uint32_t cpu = 0; cpu <= MAX_CPU; cpu++) {
		if (!marks[cpu] || (wanted->len && !(marks[cpu] & WANTED)))
			continue;
		if (!(marks[cpu] & ONLINE))
			offline++;
		else if (!vec_push(cpus, cpu))
			return error_nomem();
	}
	if (!cpus->len)
		return error_new("every CPU given to -C is offline; choose some of %s", online);
	if (offline)
		warn_with(warn,
			  "%zu offline CPU%s will be sampled only when online; online now: %s",
			  offline, offline == 1 ? "" : "s", online);
	return NULL;
}
