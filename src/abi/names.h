/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the two sides exchange to name processes, and to choose them by name. */
#pragma once

#include "abi/rule.h"

#define SERVICE_VARIABLE "OTEL_SERVICE_NAME="
#define WORD_BYTES 256 /* a word that fills them has been cut */
#define OPTION_BYTES 64
#define COMMAND_BYTES 4096

/*
 * How a process was started, at its first sight in an interval. It is cut to the end of the last
 * word. Nothing else of the environment is sent.
 */
struct launch_record {
	__u32 type, unused;
	__u32 pid, launch; /* as in its struct task_key */
	/*
	 * The first arguments, each with a NUL, and with options cut to OPTION_BYTES. Then come
	 * the value of SERVICE_VARIABLE, which may be empty, and a NUL.
	 */
	char words[COMMAND_BYTES + 2 * WORD_BYTES];
};

#define MAX_TARGET_USERS 32
#define MAX_NAME_MATCHERS 8
#define MAX_JUDGED_CGROUPS 16384

/*
 * Some globs, as an automaton with a bit for each place in them. A byte moves a bit up by one if
 * @moves allows that, and a bit of @stars also stays.
 */
struct name_matcher {
	__u64 starts, stars, ends;
	__u64 moves[256];
};

struct target_rules {
	__u32 users[MAX_TARGET_USERS];
	struct name_matcher names[MAX_NAME_MATCHERS];
};

/*
 * Only userspace knows whether a cgroup is that of a wanted unit, pod or container. Until it has
 * said so the cgroup's tasks are sampled on trial, and it drops those that were not wanted.
 */
enum cgroup_verdict {
	VERDICT_NONE,
	VERDICT_WANTED,
	VERDICT_UNWANTED,
};

/* @name has 16 bytes. */
static inline __attribute__((always_inline)) bool name_matches(const struct name_matcher *matcher,
							       const char *name)
{
	__u64 places = matcher->starts;

	for (int i = 0; i < 15 && name[i]; i++)
		places = (places << 1 & matcher->moves[(__u8)name[i]]) | (places & matcher->stars);
	return places & matcher->ends;
}
