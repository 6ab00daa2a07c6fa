#include "base/error.h"

static struct error no_memory = { "out of memory; free some, or narrow the run", ENOMEM, false };

/* Takes @message, which is NULL if it could not be allocated. */
static struct error *wrap(char *message, int code, bool usage)
{
	struct error *error = message ? malloc(sizeof(*error)) : NULL;

	if (!error) {
		free(message);
		return &no_memory;
	}
	*error = (struct error){ message, code, usage };
	return error;
}

struct error *error_new(const char *format, ...)
{
	return wrap(FORMATTED(format), 0, false);
}

struct error *error_usage(const char *format, ...)
{
	return wrap(FORMATTED(format), 0, true);
}

struct error *error_coded(int code, const char *format, ...)
{
	return wrap(FORMATTED(format), code, false);
}

struct error *error_os(int code, const char *format, ...)
{
	autofree char *action = FORMATTED(format);

	return action ? error_coded(code, "cannot %s: %s", action, strerror(code)) : &no_memory;
}

struct error *error_nomem(void)
{
	return &no_memory;
}

struct error *error_hint(struct error *error, const char *format, ...)
{
	autofree char *hint = FORMATTED(format);
	char *message;

	if (!hint || asprintf(&message, "%s; %s", error->message, hint) < 0)
		return error;
	if (error == &no_memory)
		return wrap(message, ENOMEM, false);
	free(error->message);
	error->message = message;
	return error;
}

void error_free(struct error *error)
{
	if (error && error != &no_memory) {
		free(error->message);
		free(error);
	}
}

void error_keep(struct error **first, struct error *error)
{
	if (*first)
		error_free(error);
	else
		*first = error;
}

void warn_with(warn_fn *warn, const char *format, ...)
{
	autofree char *message = FORMATTED(format);

	if (warn)
		warn(message ? message : no_memory.message);
}

void warn_of(warn_fn *warn, struct error *error)
{
	if (error)
		warn_with(warn, "%s", error->message);
	error_free(error);
}
