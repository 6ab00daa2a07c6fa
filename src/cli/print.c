#include "cli/print.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

static bool progress_shown;

void print_progress(const char *text)
{
	/* A job in the background would write over its shell's prompt. */
	bool show = text && tcgetpgrp(STDERR_FILENO) == getpgrp();

	if (text && !show && errno == ENOTTY)
		show = isatty(STDERR_FILENO); /* a terminal, but not our controlling one */
	if (show || progress_shown)
		fprintf(stderr, "\r%s\033[K", show ? text : "");
	progress_shown = show;
}

static void print_line(const char *prefix, const char *text)
{
	autovec struct buffer clean = { 0 };

	print_progress(NULL);
	text_clean(&clean, text);
	buffer_string(&clean);
	fprintf(stderr, "%s%s\n", prefix, clean.failed ? "out of memory" : clean.at);
}

static printf_like(2, 0) void print_formatted(const char *prefix, const char *format, va_list args)
{
	autofree char *text = NULL;

	if (vasprintf(&text, format, args) < 0)
		text = NULL;
	print_line(prefix, text ? text : "out of memory");
}

void print_note(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	print_formatted("stacktally: ", format, args);
	va_end(args);
}

void print_detail(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	print_formatted("  ", format, args);
	va_end(args);
}

void print_warning(const char *message)
{
	print_line("stacktally: warning: ", message);
}

void print_verbose(const char *message)
{
	autofree char *spaced = strdup(message);

	/* The verifier's log is indented with tabs. */
	for (char *tab = spaced; tab && (tab = strchr(tab, '\t'));)
		*tab = ' ';
	print_line("", spaced ? spaced : message);
}

int print_error(struct error *error)
{
	int status;

	if (!error)
		return EXIT_DONE;
	status = error->usage ? EXIT_USAGE : EXIT_FAILED;
	print_line("stacktally: ", error->message);
	error_free(error);
	return status;
}
