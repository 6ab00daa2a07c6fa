/*
 * The library's work is kept apart from its host, whose threads may have small stacks, and which
 * may fork at any moment.
 */
#pragma once

#include "profile/profile.h"

typedef struct error *make_fn(const void *request, struct profile *profile, warn_fn *warn);

/* Calls @work on a thread of our own, and waits. What it forks has that thread's stack too. */
struct error *on_own_thread(struct error *(*work)(void *context), void *context);
/*
 * Calls @make in a child process, and takes its profile and its warnings. So the host never holds a
 * BPF object, and its limits, capabilities and priority stay as they are.
 */
struct error *in_own_process(make_fn *make, const void *request, struct profile *profile,
			     warn_fn *warn);
