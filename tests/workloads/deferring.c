/* Preloaded into a perf of any age, it asks the kernel for deferred call chains. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FLAGS_AT 40
#define DEFER_CALLCHAIN (1ULL << 38)
#define DEFER_OUTPUT (1ULL << 39)

#ifndef DEFER
#define DEFER (DEFER_CALLCHAIN | DEFER_OUTPUT)
#endif

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's is reserved */
long syscall(long number, ...)
{
	long (*real)(long, ...) = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
	uint64_t flags;
	va_list list;
	long args[6];

	va_start(list, number);
	for (int i = 0; i < 6; i++)
		args[i] = va_arg(list, long);
	va_end(list);
	if (number == SYS_perf_event_open &&
	    (((struct perf_event_attr *)args[0])->sample_type & PERF_SAMPLE_CALLCHAIN)) {
		memcpy(&flags, (char *)args[0] + FLAGS_AT, sizeof(flags));
		flags |= DEFER;
		memcpy((char *)args[0] + FLAGS_AT, &flags, sizeof(flags));
	}
	return real(number, args[0], args[1], args[2], args[3], args[4], args[5]);
}
