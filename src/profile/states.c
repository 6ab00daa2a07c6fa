#include "profile/states.h"

#include <string.h>

const char *const state_names[STATE_COUNT] = {
	[STATE_NONE] = "",	     [STATE_RUNNING] = "running",
	[STATE_QUEUED] = "queued",   [STATE_THROTTLED] = "throttled",
	[STATE_SLEEP] = "sleep",     [STATE_LOCK] = "lock",
	[STATE_DISK] = "disk",	     [STATE_NETWORK] = "network",
	[STATE_POLL] = "poll",	     [STATE_CHILD] = "child",
	[STATE_STOPPED] = "stopped", [STATE_OTHER] = "other",
};

enum thread_state state_named(const char *name)
{
	for (int state = STATE_RUNNING; name && state < STATE_COUNT; state++)
		if (!strcmp(name, state_names[state]))
			return state;
	return STATE_NONE;
}
