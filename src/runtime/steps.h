/*
 * Questions and answers about a run of generated frames in a deferred walk. The main process has
 * the tables, and only the sandbox may read the process's memory, so the first asks the second.
 */
#pragma once

#include "runtime/runtime.h"
#include "unwind/replay.h"

/* @number is the asker's own, and comes back before the answer. */
void steps_ask(struct buffer *questions, uint64_t number, const struct walk *walk,
	       const struct stack_copy *copy);
/* In the sandbox: writes a number and a block for each of @questions. */
void steps_answer(const struct process_state *state, int memory, struct cursor questions,
		  struct buffer *answers);
/* The frames in that block. */
struct cursor steps_frames(struct cursor answer);
/* Moves @walk past them. WALK_GENERATED leaves the step to the frame pointer. */
enum stop steps_take(struct walk *walk, struct cursor answer);
