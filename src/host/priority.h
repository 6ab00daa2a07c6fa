/*
 * Getting a CPU on an overloaded host. The process runs at nice -20, and in real time while even
 * that leaves it waiting. A priority that the user has chosen is left alone.
 */
#pragma once

#include "base/util.h"

/* The calling thread's time so far, on a CPU and waiting for one. Zeroes if that is not known. */
struct cpu_demand {
	uint64_t ran, queued;
};

struct cpu_demand priority_demand(void);
/* Whether a thread was starved between these two readings. */
bool priority_starved(struct cpu_demand from, struct cpu_demand to);

/* Whether the user has given us another than the usual one. */
bool priority_is_chosen(void);
bool priority_is_raised(void);
/*
 * Sets that of every thread, as far as is allowed, and of the threads and children to come. False
 * if it is @starved and cannot be helped. Real time would lift a cgroup's quota, so that bars it.
 */
bool priority_raise(bool starved);
/* In a child: goes back to what the user gave us. */
void priority_restore(void);

/* Whether each session has a share of the CPUs to itself. */
bool priority_by_session(void);
/*
 * For a helper, or with 0 the caller, that has a session of its own. It gets the user's priority,
 * unless we are starved and a session gives it no share: it would then never finish.
 */
void priority_of_helper(pid_t pid);
/* In such a helper: its child @pid keeps a raised priority only for light work. */
void priority_limit_child(pid_t pid);
