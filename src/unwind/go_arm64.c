#include "unwind/go_frames.h"

/* Before it injects a call, the handler pushes the link register, in a frame of this size. */
#define INJECTED_FRAME 16

/* The return address is at the stack pointer, and the caller's frame pointer just below that. */
struct unwind_rule go_frame_rule(uint32_t size, bool injected)
{
	struct unwind_rule rule = { .kind = RULE_OFFSET,
				    .reg = REG_SP,
				    .offset = (int32_t)size,
				    .how = { SAVED_IN_REG, SAVED_SAME, SAVED_LOST },
				    .at[TRACK_RA] = REG_RA };

	if (size) {
		rule.how[TRACK_RA] = rule.how[TRACK_FP] = SAVED_AT_BASE;
		rule.at[TRACK_RA] = 0;
		rule.at[TRACK_FP] = -8;
	}
	if (injected) {
		rule.offset = (int32_t)(size + INJECTED_FRAME);
		rule_save_at(&rule, TRACK_THIRD, -INJECTED_FRAME);
	}
	return rule;
}

/* The caller's frame pointer lies 8 bytes below its stack pointer. */
struct unwind_rule go_switch_rule(void)
{
	return (struct unwind_rule){ .kind = RULE_DEREF,
				     .reg = REG_FP,
				     .addend = 8,
				     .how = { SAVED_AT_BASE, SAVED_AT_BASE, SAVED_LOST },
				     .at[TRACK_RA] = 8 };
}
