/* HotSpot's attach protocol, for the one command that has it write its perf map. */
#pragma once

#include "base/util.h"

struct jvm {
	uint32_t pid, own_pid; /* in our PID namespace, and in its own */
	uint32_t user, group;
	int pidfd;
	int tmp; /* its /tmp, with O_PATH */
};

enum jvm_answer {
	JVM_WROTE_MAP,
	JVM_NOT_READY, /* it is starting or ending */
	JVM_SILENT,
	JVM_TOO_OLD,
	JVM_OUT_OF_REACH,
	JVM_ANSWERS,
};

/* What went wrong and, after a semicolon, the remedy; NULL where nothing did. */
extern const char *const jvm_troubles[JVM_ANSWERS];

/* Takes on the JVM's user for good, so call it in a process of its own. */
enum jvm_answer jvm_ask_for_map(const struct jvm *jvm);
