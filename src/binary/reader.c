#include "binary/reader.h"

#include <malloc.h>
#include <sys/prctl.h>

#include "base/io.h"
#include "host/priority.h"
#include "host/sandbox.h"
#include "runtime/memory.h"
#include "runtime/steps.h"

#define MAX_HEAP (256 * MIB)
#define MAX_KEPT (8 * MIB)
#define LONGEST_KEPT (300 * SECOND) /* much of it is of code that has gone by then */
#define LARGE_READING (64 * KIB)

static void name_frames(const struct process_state *state, struct memory_cache *cache,
			struct cursor wanted, struct buffer *names)
{
	const struct runtime *runtime = runtime_of(state->runtime.kind);
	autovec struct buffer frames = { 0 };

	while (runtime->name_code && cursor_left(&wanted)) {
		struct frame frame;

		cursor_read(&wanted, &frame, sizeof(frame));
		frames.len = 0;
		runtime->name_code(state, cache, frame, &frames);
		buffer_add(names, &frame, sizeof(frame));
		buffer_block(names, frames.at, frames.len);
	}
	names->failed |= frames.failed || cache->lines.failed;
}

void reader_answer(const struct process_state *state, int memory, struct dict *kept,
		   struct cursor wanted, struct cursor questions, struct buffer *answer)
{
	struct memory_cache cache = { .memory = memory, .kept = kept };
	autovec struct buffer names = { 0 }, steps = { 0 };

	if (questions.size)
		steps_answer(state, memory, questions, &steps);
	name_frames(state, &cache, wanted, &names);
	dict_free(&cache.lines);
	buffer_block(answer, names.at, names.len);
	buffer_block(answer, steps.at, steps.len);
	answer->failed |= names.failed || steps.failed;
}

static bool receive(int socket, struct buffer *request)
{
	struct cursor whole;

	do {
		ssize_t got;

		if (!vec_reserve(request, READER_MESSAGE))
			return false;
		got = TEMP_FAILURE_RETRY(read(socket, request->at + request->len, READER_MESSAGE));
		if (got <= 0)
			return false;
		request->len += got;
		whole = buffer_cursor(request);
		cursor_block(&whole);
	} while (whole.overrun);
	return true;
}

static bool send_block(int socket, const struct buffer *contents)
{
	autovec struct buffer block = { 0 };

	buffer_block(&block, contents->at, contents->len);
	if (block.failed || contents->failed)
		return false;
	for (size_t at = 0; at < block.len; at += READER_MESSAGE)
		if (!write_all(socket, block.at + at, MIN(block.len - at, READER_MESSAGE)))
			return false;
	return true;
}

/* Gives the size of the request and the answer, or 0 if there can be no more. */
static size_t serve(int socket, int memory, struct dict *kept)
{
	autovec struct buffer request = { 0 }, answer = { 0 };
	struct cursor rest, wanted, questions;
	struct process_state state;

	if (!receive(socket, &request))
		return 0;
	rest = buffer_cursor(&request);
	rest = cursor_block(&rest);
	cursor_read(&rest, &state, sizeof(state));
	wanted = cursor_block(&rest);
	questions = cursor_block(&rest);
	if (rest.overrun || !runtime_of(state.runtime.kind))
		return 0;
	reader_answer(&state, memory, kept, wanted, questions, &answer);
	return send_block(socket, &answer) ? request.len + answer.len : 0;
}

void reader_run(int socket, int memory)
{
	scoped(dict_free) struct dict kept = { 0 };
	uint64_t emptied = now_ns();
	pid_t worker = getppid();

	/* From here on the requester keeps the time, and nobody would take a priority back. */
	alarm(0);
	priority_restore();
	if (prctl(PR_SET_NAME, "stacktally-read") || !limit_heap(MAX_HEAP) ||
	    !keep_only((int[]){ socket, memory }, 2) || !sandbox_enter(worker))
		return;
	for (size_t bytes; (bytes = serve(socket, memory, &kept));) {
		bool full = kept.failed || dict_bytes(&kept) > MAX_KEPT ||
			    now_ns() - emptied > LONGEST_KEPT;

		if (full) {
			dict_free(&kept);
			emptied = now_ns();
		}
		if (full || bytes > LARGE_READING)
			malloc_trim(0);
	}
}
