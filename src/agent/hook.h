/* The program of --exec, run on one dump file at a time, and never waited for. */
#pragma once

#include "base/error.h"
#include "base/vec.h"

struct hook {
	char *words; /* the text that @argv points into; NULL if there is no hook */
	VEC(char *) argv;
	VEC(char *) waiting; /* paths */
	pid_t pid;	     /* of the run under way, or 0 */
	uint64_t started, failures;
	bool failing;
	warn_fn *warn;
};

/* @command is a program's path, or a program and arguments with blanks between, or NULL. */
struct error *hook_init(struct hook *hook, const char *command, warn_fn *warn);
void hook_add(struct hook *hook, const char *folder, const char *name);
/* Notes a run's end and starts the next. False when there is nothing left to do. */
bool hook_poll(struct hook *hook);
/* Ends the run under way. It and those that wait count as failed. */
void hook_free(struct hook *hook);
