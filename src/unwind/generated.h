/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What a runtime's step may call beside frame.h. The BPF program defines these in core/process.h,
 * and userspace, for deferred walks, in runtime/stepper.h or replayer.h.
 */
#pragma once

#include "unwind/frame.h"

/* Reads the process's memory. In a deferred walk that is as it is now, so not for the stack. */
STEP bool walk_read_memory(struct walk *walk, void *to, __u64 size, __u64 address);
/* Records a generated_frame(). */
STEP void walk_push_generated(struct walk *walk, struct frame frame);

/*
 * A CPU keeps some frames for a moment, each with a size. The runtime chooses @key, and must
 * change that whenever code may have been freed. A frame that is recalled is recorded too.
 */
STEP bool walk_recall(struct walk *walk, __u64 key, __u16 *size);
STEP void walk_remember(struct walk *walk, __u64 key, struct frame frame, __u16 size);

/* 0 if it cannot be read. */
STEP __u64 walk_memory_word(struct walk *walk, __u64 address)
{
	__u64 word = 0;

	return walk_read_memory(walk, &word, sizeof(word), address) ? word : 0;
}
