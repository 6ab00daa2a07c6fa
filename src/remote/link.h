/* The showing side's end of the wire: a process that serves, or an ssh that leads to one. */
#pragma once

#include <termios.h>

#include "remote/wire.h"

struct remote_settings {
	const char *host; /* NULL for this one */
	const char *path; /* of stacktally there, or NULL */
	bool sudo;
};

struct link {
	/* The caller sets these. @say gets each raw line of the other side's standard error. */
	const struct remote_settings *settings;
	void (*say)(void *context, const char *line);
	void *context;

	pid_t pid; /* 0 if there is none */
	int wire, errors;
	struct wire_reader reader;
	struct buffer request, line;
	char complaint[300]; /* the last line before the greeting */
	uint64_t last_ping;
	struct termios modes; /* of the terminal before ssh, if @has_modes */
	bool has_modes;
	bool greeted, ended, stopping;
	int status; /* the other side's exit status, once it has @ended */
};

/* Runs the user's ssh. @command is as WIRE_COMMAND has it. Call link_close() in any case. */
struct error *link_open_remote(struct link *link, struct cursor command, bool slices);
/* Forks, and has the child exit with what @run gives. Its standard streams are the wire. */
struct error *link_spawn(struct link *link, int (*run)(void *context), void *context);
/* Waits for the other side, for one of @fds, or for a second. Fails if the other side has gone. */
struct error *link_wait(struct link *link, const int *fds, size_t count);
/* The next frame that has come, but for WIRE_END, which sets @ended. */
bool link_next(struct link *link, struct wire_frame *frame);
/* Asks the other side to finish. */
void link_stop(struct link *link);
void link_close(struct link *link);
