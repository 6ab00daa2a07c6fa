/*
 * A function that can fail returns a struct error *, NULL on success. The message is one line that
 * names the object, the cause and, after a semicolon, the remedy. Only src/cli prints it.
 */
#pragma once

#include <stdarg.h>
#include <stdio.h>

#include "base/util.h"

struct error {
	char *message;
	int code;   /* an errno value, or 0 */
	bool usage; /* the command line was wrong, not the system */
};

/* In a variadic function: its @format and arguments as an allocated string, or NULL. */
#define FORMATTED(format)                                 \
	({                                                \
		va_list args_;                            \
		char *text_;                              \
		va_start(args_, format);                  \
		if (vasprintf(&text_, format, args_) < 0) \
			text_ = NULL;                     \
		va_end(args_);                            \
		text_;                                    \
	})

#define makes_error must_check __attribute__((returns_nonnull))

makes_error printf_like(1, 2) struct error *error_new(const char *format, ...);
makes_error printf_like(1, 2) struct error *error_usage(const char *format, ...);
makes_error printf_like(2, 3) struct error *error_coded(int code, const char *format, ...);
/* "cannot FORMAT: strerror(@code)" */
makes_error printf_like(2, 3) struct error *error_os(int code, const char *format, ...);
makes_error struct error *error_nomem(void);
/* Appends "; FORMAT" to @error. */
makes_error printf_like(2, 3) struct error *error_hint(struct error *error, const char *format,
						       ...);
void error_free(struct error *error);
/* For work that goes on after a failure: takes @error, and keeps it if it is the @first. */
void error_keep(struct error **first, struct error *error);

/* Returns from the caller if @call fails. */
#define TRY(call)                              \
	do {                                   \
		struct error *error_ = (call); \
		if (error_)                    \
			return error_;         \
	} while (0)

/* Where a trouble goes that does not end the work. */
typedef void warn_fn(const char *message);

printf_like(2, 3) void warn_with(warn_fn *warn, const char *format, ...);
/* Takes @error, which may be NULL. */
void warn_of(warn_fn *warn, struct error *error);
