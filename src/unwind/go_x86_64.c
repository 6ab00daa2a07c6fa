#include "unwind/go_frames.h"

struct unwind_rule go_frame_rule(uint32_t size, bool injected)
{
	struct unwind_rule rule = plain_rule(REG_SP, (int32_t)(size + 8));

	(void)injected; /* it looks like any other */
	/* Go keeps no register across a call but the frame pointer. */
	rule.how[TRACK_THIRD] = SAVED_LOST;
	if (size)
		rule_save_at(&rule, TRACK_FP, -16);
	return rule;
}

struct unwind_rule go_switch_rule(void)
{
	struct unwind_rule rule = go_frame_rule(8, false);

	rule.kind = RULE_SWITCH;
	rule.reg = REG_FP;
	rule.inferred = true;
	rule.how[TRACK_THIRD] = SAVED_SAME;
	return rule;
}
