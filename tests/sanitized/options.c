/*
 * Linked into the sanitized programs, so that these hold also where a test, sudo or systemd clears
 * the environment. SIGBUS is how a parser ends when its file shrinks.
 */
#include <sanitizer/asan_interface.h>

#ifndef REPORTS
#define REPORTS "."
#endif
#define OPTIONS "log_path=" REPORTS "/report:allocator_may_return_null=1:handle_sigbus=0"

/* NOLINTBEGIN(bugprone-reserved-identifier): the runtimes look for these names */
const char *__tsan_default_options(void);

const char *__asan_default_options(void)
{
	return OPTIONS;
}

const char *__tsan_default_options(void)
{
	return OPTIONS;
}
/* NOLINTEND(bugprone-reserved-identifier) */
