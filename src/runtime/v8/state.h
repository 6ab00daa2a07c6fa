/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the steps through one of V8's frames share. */
#pragma once

#include "runtime/v8/layout.h"
#include "unwind/nearby.h"

#define V8_CODE_BEFORE 40 /* bytes around an interrupted instruction */
#define V8_CODE_AFTER 72

enum v8_edge {
	V8_BODY,
	V8_ENTERING,
	V8_LEFT,
};

struct v8_walk {
	struct v8_frame found;
	__u64 frame;		    /* its frame pointer */
	__u64 marker;		    /* from its slot */
	__u64 caller_pc, caller_sp; /* of code without a frame; otherwise the second is 0 */
	__u64 pc;
	/* Of the last frame, if it has left the stack with this id. */
	__u64 stack_id, script;
	__u32 script_id;
	__u32 stop;
	__u64 code[(V8_CODE_BEFORE + V8_CODE_AFTER) / 8];
};

struct v8 {
	struct walk *walk;
	const struct v8_layout *layout;
	struct v8_walk *state;
	struct nearby *near; /* for closures and for their functions; NULL in a deferred walk */
};
