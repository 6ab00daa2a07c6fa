/*
 * The process that runs the iterator over sleeping threads. Reading their memory can take as long
 * as their file systems like, so nothing ever waits for it without a limit.
 */
#pragma once

#include "base/error.h"

struct scanner {
	pid_t pid; /* 0 if there is none */
	int socket, iterator;
	bool busy;
	bool wanted; /* there are threads for another scan */
	uint64_t began, not_before, cpu_ns;
	uint32_t finished;
	uint64_t restart; /* when one that has failed is replaced, or 0 */
	bool warned;
};

/* @iterator is the link, which is borrowed. */
struct error *scanner_start(struct scanner *scanner, int iterator);
/*
 * Takes the answer of a scan that has ended, and starts one if it is wanted and due. A scanner that
 * has failed is replaced, with one warning.
 */
void scanner_poll(struct scanner *scanner, uint64_t now, warn_fn *warn);
void scanner_stop(struct scanner *scanner);
