/*
 * The process that keeps CAP_SYS_ADMIN once the sampler has given that up, where perf events need
 * it. All that it can be asked is to open the run's own event on a CPU that has come online.
 */
#pragma once

#include "host/event.h"

struct opener {
	pid_t pid; /* 0 if there is none */
	int socket;
};

/* It forks, so call it before any thread is made. */
struct error *opener_start(struct opener *opener, const struct event *event);
/* As event_open(), at the rate that the event had at the start. */
struct error *opener_open(const struct opener *opener, uint32_t cpu, int *fd);
void opener_stop(struct opener *opener);
