/* What a profile of waits says of its threads, beside their stacks. */
#pragma once

#define STATE_LABEL "state"
/* The frame after a waiter's leaf. Its waker follows, from the leaf out to the process. */
#define WAKER_MARK "--"
/* Their unit stays "samples", as released programs and the other dumps of a folder expect. */
#define FOLDED_WAITS_COMMENT "the counts of these folded stacks are microseconds of waits"

enum thread_state {
	STATE_NONE,
	STATE_RUNNING,
	STATE_QUEUED,
	STATE_THROTTLED,
	STATE_SLEEP,
	STATE_LOCK,
	STATE_DISK,
	STATE_NETWORK,
	STATE_POLL,
	STATE_CHILD,
	STATE_STOPPED,
	STATE_OTHER,
	STATE_COUNT,
};

/* The values of the label. That of STATE_NONE is empty. */
extern const char *const state_names[STATE_COUNT];

/* STATE_NONE for NULL, and for a name that is not ours. */
enum thread_state state_named(const char *name);
