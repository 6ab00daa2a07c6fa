/*
 * The process that runs the iterator over sleeping threads. Reading their memory can take as long
 * as their file systems like, so nothing ever waits for it without a limit.
 */
#pragma once

#include "base/error.h"

struct scanner {
	pid_t pid; /* 0 if there is none */
	int socket;
	bool busy;
	bool wanted; /* there are threads for another scan */
	uint64_t began, not_before, cpu_ns;
	uint32_t finished;
};

/* @iterator is the link. It forks, so call it before any thread is made. */
struct error *scanner_start(struct scanner *scanner, int iterator);
/* Takes the answer of a scan that has ended, and starts one if it is wanted and due. */
void scanner_poll(struct scanner *scanner, uint64_t now);
void scanner_stop(struct scanner *scanner);
