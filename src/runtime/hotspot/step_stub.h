/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The steps out of the JVM's own generated code. */
#pragma once

#include "runtime/hotspot/moves.h"

STEP __u64 stub_name(struct jvm jvm)
{
	return walk_memory_word(jvm.walk, blob_member(jvm, jvm.layout->blob_name));
}

STEP enum java_step java_stub(struct jvm jvm)
{
	__u64 name = stub_name(jvm);

	push_blob(jvm, 0);
	if (name == NAME_BEGINS("upcall_stub"))
		return JAVA_UPCALL;
	/* No other calls Java, so this is a barrier that is not known. */
	if (jvm.state->chained)
		return java_end(jvm, STOP_NO_RULE);
	jvm.state->after_stub = true;
	if (name == NAME_BEGINS("I2C/C2I adapters"))
		return JAVA_FRAMELESS;
	if (name != NAME_BEGINS("vtable chunks") && name != NAME_BEGINS("InlineCacheBuffer") &&
	    name != NAME_BEGINS("MethodHandles adapters"))
		return jvm.walk->interrupted || !jvm.state->blob.frame_bytes ? JAVA_STUB_TOP :
									       JAVA_STUB_FRAME;
	return return_at_once(jvm);
}

/* Its stub begins the blob, sets the frame pointer at once, and restores it last. */
STEP enum java_step java_upcall(struct jvm jvm)
{
	read_code(jvm, jvm.walk->regs.pc);
	if (jvm.walk->interrupted &&
	    (jvm.walk->regs.pc - jvm.state->blob.code < 8 || follow_epilogue(jvm)))
		return java_end(jvm, STOP_NO_RULE);
	return return_to_native(jvm);
}

/* Stubs are written by hand, and each kind treats the stack in its own way. */
STEP enum java_step java_stub_top(struct jvm jvm)
{
	struct java_walk *state = jvm.state;

	if (find_stub_frame(jvm))
		return JAVA_PARTIAL;
	if (HAS_LINK_REGISTER || !jvm.walk->interrupted)
		return java_end(jvm, STOP_NO_RULE);
	state->frame = (struct partial_frame){ 0, true, 0 };
	state->most_bytes = state->blob.frame_bytes ? state->blob.frame_bytes : MAX_STUB_FRAME / 4;
	return JAVA_SEARCH;
}

/* One that has built a frame of a fixed size. */
STEP enum java_step java_stub_frame(struct jvm jvm)
{
	__u64 name = stub_name(jvm);

	pop_frame(jvm, jvm.walk->regs.at[REG_SP] + jvm.state->blob.frame_bytes);
	/* The frames that take the place of a compiled one are not filled in yet. */
	if (in_interpreter(jvm, jvm.walk->regs.pc) &&
	    (name == NAME_BEGINS("DeoptimizationBlob") || name == NAME_BEGINS("UncommonTrapBlob")))
		return java_end(jvm, STOP_NO_RULE);
	return JAVA_CHECK_RETURN;
}
