/* Standard error. Whatever is printed is cleaned first, for it may quote foreign text. */
#pragma once

#include "base/error.h"

enum exit_status {
	EXIT_DONE,
	EXIT_FAILED,
	EXIT_USAGE,
	EXIT_REGRESSION,
};

/* Prints and frees @error, and gives the exit status for it. NULL gives EXIT_DONE. */
int print_error(struct error *error);
printf_like(1, 2) void print_note(const char *format, ...);
/* A line that continues a note. */
printf_like(1, 2) void print_detail(const char *format, ...);
warn_fn print_warning, print_verbose;
/* Rewrites the last line, on a terminal only. The next message, or NULL, removes it. */
void print_progress(const char *text);
