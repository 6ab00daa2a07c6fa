/* The toy runtime's walker, which becomes bpf/runtimes/toy.h. Its frames all have one size. */
#pragma once

#include "core/process.h"
#include "runtime/toy/layout.h"

GLOBAL toy_frame(void)
{
	const struct unwind_rule rule = { .kind = RULE_OFFSET,
					  .reg = REG_SP,
					  .offset = TOY_FRAME_BYTES,
					  .how[TRACK_RA] = SAVED_AT_CFA,
					  .at[TRACK_RA] = -8 };
	struct runtime_scratch *runtime = get_runtime_for(RUNTIME_TOY);
	struct scratch *scratch = get_scratch();
	const struct toy_layout *layout;
	__u64 address, version;

	if (!runtime || !scratch)
		return STEP_DONE;
	layout = (const void *)runtime->info.layout;
	address = walk_address(&scratch->walk);
	if (address - layout->code >= TOY_FUNCTIONS * TOY_CODE_BYTES)
		return RUNTIME_STEP(RUNTIME_JIT, RUNTIME_FRAME);
	version = read_user_word(layout->table + offsetof(struct toy_table, version));
	walk_push_generated(&scratch->walk, generated_frame(address, version, 0));
	return after_frame(scratch, scratch->walk.interrupted ? STOP_NO_RULE :
								apply_rule(&scratch->walk, &rule));
}

INLINE int toy_step(__u32 number)
{
	return number == RUNTIME_FRAME ? toy_frame() : STEP_COLLECT;
}
