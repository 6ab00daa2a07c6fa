/* A JVM's memory, which is attached, walked and named as a deferred walk's is. */
#include "fuzz.h"
#include "runtime/code_map.h"
#include "runtime/memory.h"
#include "runtime/steps.h"

static void name_each(const struct process_state *state, int memory, const struct stack *stack)
{
	scoped(dict_free) struct dict kept = { 0 };
	struct memory_cache cache = { .memory = memory, .kept = &kept };

	for (uint32_t i = 0; i < stack->depth; i++) {
		autovec struct buffer frames = { 0 };
		struct cursor rest;

		hotspot_runtime.name_code(state, &cache, stack->frames[i], &frames);
		rest = buffer_cursor(&frames);
		while (cursor_left(&rest))
			assert(*code_frame_read(&rest).name && !rest.overrun);
	}
	dict_free(&cache.lines);
}

/*
 * The input is the memory from address 0, and the stack too. It begins with what recognising the
 * binary would give: char version[16], a block with the layout. Then come u64 pc, sp and fp.
 */
void fuzz_jvm(struct cursor input)
{
	scoped(fuzz_file_close) struct fuzz_file file = fuzz_file_of(input);
	struct process_state state = { .runtime.kind = RUNTIME_HOTSPOT };
	autovec struct buffer questions = { 0 }, answers = { 0 };
	autovec VEC(__u64) words = { 0 };
	static struct walk walk;
	struct cursor rest = input;

	for (uint64_t i = 0; cursor_left(&rest); i++)
		if (!vec_push(&words,
			      i << COPY_VALUE_BITS | cursor_u64(&rest) % (1ULL << COPY_VALUE_BITS)))
			abort();
	cursor_read(&input, state.runtime.version, sizeof(state.runtime.version) - 1);
	cursor_u8(&input);
	rest = cursor_block(&input);
	cursor_read(&rest, state.runtime.layout, MIN(rest.size, sizeof(state.runtime.layout)));
	if (!hotspot_runtime.attach(&state, file.fd))
		return;
	for (int interrupted = 0; interrupted < 2; interrupted++) {
		rest = input;
		walk.regs.pc = cursor_u64(&rest);
		walk.regs.at[REG_SP] = cursor_u64(&rest);
		walk.regs.at[REG_FP] = cursor_u64(&rest);
		walk.known = ALL_REGS;
		walk.interrupted = interrupted;
		steps_ask(&questions, 0, &walk,
			  &(struct stack_copy){ 0, input.size, words.at, words.len });
	}
	steps_answer(&state, file.fd, buffer_cursor(&questions), &answers);
	for (rest = buffer_cursor(&answers); cursor_left(&rest);) {
		cursor_u64(&rest);
		walk.stack.depth = 0;
		steps_take(&walk, cursor_block(&rest));
		name_each(&state, file.fd, &walk.stack);
	}
}
