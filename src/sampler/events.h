/* The perf event on each CPU, as CPUs come and go. */
#pragma once

#include "base/vec.h"
#include "sampler/opener.h"

struct cpu_event {
	uint32_t cpu;
	int fd;
	struct event_reading reading; /* the last */
};

struct events {
	struct event *event;
	const u32_vec *wanted; /* empty for all CPUs */
	VEC(struct cpu_event) all;
	struct opener opener;
	int program;
	uint64_t expected; /* samples, up to the last readings */
	bool missed_cpu;
};

/* Opens them disabled, on @cpus. Call events_free() in any case. */
struct error *events_open(struct events *events, struct event *event, const u32_vec *wanted,
			  const u32_vec *cpus);
/*
 * Gives up the capabilities that only opening the events, and the limit on locked memory, needed.
 * It may fork, and affects only the calling thread, so call it before any other is made.
 */
struct error *events_drop_privileges(struct events *events);
struct error *events_attach(struct events *events, int program);
/* Disabling an event interrupts its CPU, so no program is running afterwards. */
struct error *events_switch(struct events *events, bool on);
/* While they are on: takes up the CPUs that have come online, for the first time or again. */
void events_refresh(struct events *events, warn_fn *warn);
/* For an event that was given a frequency. */
struct error *events_set_frequency(struct events *events, uint64_t frequency);
void events_free(struct events *events);
