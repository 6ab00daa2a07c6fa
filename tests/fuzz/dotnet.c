/* The memory of .NET, which is walked and named as a deferred walk's is. */
#include "fuzz.h"
#include "runtime/code_map.h"
#include "runtime/dotnet/layout.h"
#include "runtime/stepper.h"

static void name_each(const struct process_state *state, int memory, const struct stack *stack)
{
	scoped(dict_free) struct dict kept = { 0 };
	struct memory_cache cache = { .memory = memory, .kept = &kept };

	for (uint32_t i = 0; i < MIN(stack->depth, 16); i++) {
		autovec struct buffer frames = { 0 };

		dotnet_runtime.name_code(state, &cache, stack->frames[i], &frames);
		for (struct cursor rest = buffer_cursor(&frames); cursor_left(&rest);)
			assert(*code_frame_read(&rest).name && !rest.overrun);
	}
	dict_free(&cache.lines);
}

/* The input is the memory from address 0, and the stack too. It begins: layout, u64 pc, sp, fp. */
void fuzz_dotnet(struct cursor input)
{
	scoped(fuzz_file_close) struct fuzz_file file = fuzz_file_of(input);
	struct process_state state = { .runtime.kind = RUNTIME_DOTNET };
	autovec VEC(__u64) words = { 0 };
	static struct stepper stepper;
	struct walk *walk = &stepper.walk;
	struct cursor rest = input;

	for (uint64_t i = 0; cursor_left(&rest); i++)
		if (!vec_push(&words,
			      i << COPY_VALUE_BITS | cursor_u64(&rest) % (1ULL << COPY_VALUE_BITS)))
			abort();
	cursor_read(&input, state.runtime.layout, sizeof(struct dotnet_layout));
	if (!dotnet_runtime.attach(&state, file.fd))
		return;
	stepper.copy = (struct stack_copy){ 0, input.size, words.at, words.len };
	stepper.memory = file.fd;
	walk->regs.pc = cursor_u64(&input);
	walk->regs.at[REG_SP] = cursor_u64(&input);
	walk->regs.at[REG_FP] = cursor_u64(&input);
	walk->known = ALL_REGS;
	walk->in_memory = walk->stack.depth = 0;
	walk->interrupted = true;
	dotnet_runtime.step(&stepper, &state);
	name_each(&state, file.fd, &walk->stack);
}
