/* The command of `record -- COMMAND`: forked early, and held back until sampling has begun. */
#pragma once

#include <limits.h>

#include "sampler/sampler.h"

struct child {
	pid_t pid; /* 0 if there is none */
	int gate;  /* a socket: a byte lets it go; it answers with errno if execve fails */
	uint32_t session;
	const char *name;
	char path[PATH_MAX];
	bool ended, terminated;
	int status; /* from waitpid */
};

/* With @divert its standard output goes to standard error. Call child_free() in any case. */
struct error *child_fork(struct child *child, char **argv, bool divert);
struct error *child_release(struct child *child);
/* Whether it has ended. Does not wait. */
bool child_poll(struct child *child);
void child_signal(const struct child *child, int signal);
/* Sends SIGTERM to it and to all that it has started, but for daemons, which have left it. */
struct error *child_terminate(struct child *child, const struct sampler *sampler);
/* As a shell would report it; 0 if it died of the SIGTERM that @terminated records. */
int child_exit_status(const struct child *child);
void child_free(struct child *child);
