/*
 * A reader serves the runtime that is attached to one process: it names frames and answers the
 * questions of deferred walks. It stays in the sandbox from one reading to the next, and has
 * nothing open but its socket and that process's memory.
 *
 * A request is a struct process_state and two blocks: the struct frame to name, and the questions
 * of steps.h. The answer is two blocks: each frame with a block of its code_frames, and the answers
 * of steps.h. Either travels as one block, cut into messages of at most READER_MESSAGE bytes.
 */
#pragma once

#include "base/dict.h"
#include "runtime/runtime.h"

#define READER_MESSAGE (32 * KIB)

/* In a sandbox: appends the answer for an attached process. @kept is as in a memory_cache. */
void reader_answer(const struct process_state *state, int memory, struct dict *kept,
		   struct cursor wanted, struct cursor questions, struct buffer *answer);
/* Makes a reader of the calling broker. It returns when it can serve @socket no longer. */
void reader_run(int socket, int memory);
