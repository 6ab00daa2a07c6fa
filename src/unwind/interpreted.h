/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * An interpreter's frames, and their places among the native ones. They come in runs, one for each
 * native call of the interpreter's loop. A run's anchor is the address of something in that call's
 * stack frame, which finds the frame exactly, in stripped, split and inlined code alike.
 *
 * Like step.h, this is compiled for BPF and for userspace.
 */
#pragma once

#include "unwind/step.h"

#define LEAST_NATIVE_FRAMES 512 /* are kept of a stack that is too deep */

/* Adds @found to @walk->stack, after the native frames, if place_step() is repeated until false. */
STEP void place_start(struct walk *walk, struct placing *placing, const struct interpreted *found,
		      enum stop stop)
{
	__u32 room = MAX_FRAMES - found->count;

	if (walk->stack.depth > room) {
		stop = STOP_DEPTH;
		room = room > LEAST_NATIVE_FRAMES ? room : LEAST_NATIVE_FRAMES;
		if (walk->stack.depth > room)
			walk->stack.depth = room;
	}
	*placing = (struct placing){ .natives = walk->stack.depth,
				     .bounded = walk->stack.depth - !!walk->stack.depth,
				     .stop = stop == STOP_COMPLETE ? found->stop : stop };
}

STEP bool place_step(struct walk *walk, struct placing *placing, const struct interpreted *found)
{
	__u64 next = placing->next, native = placing->native;
	struct frame frame;

	opaque(next);
	opaque(native);
	if (next >= MAX_INTERPRETED_FRAMES || next >= found->count)
		return false;
	frame = found->frames[next];
	if (frame.file == FILE_RUNTIME) {
		placing->file = frame.offset;
		placing->native = 0;
	} else if (frame.file == FILE_ANCHOR) {
		if (native < MAX_FRAMES - 1 && native < placing->bounded) {
			__u32 sp = walk->frame_sp[native];

			if (walk->stack.frames[native].file != placing->file ||
			    (__u32)frame.offset - sp >= walk->frame_sp[native + 1] - sp) {
				placing->native++;
				return true;
			}
		} else {
			/* The native walk has missed that call of the loop, whatever it has
			 * reached. */
			if (placing->stop == STOP_COMPLETE)
				placing->stop = STOP_INTERPRETER;
			native = placing->natives;
		}
		frame = (struct frame){ FILE_RUN_END, native };
	}
	push_frame(&walk->stack, frame.file, frame.offset);
	placing->next++;
	return true;
}
