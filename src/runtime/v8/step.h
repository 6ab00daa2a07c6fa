/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The steps through one frame of V8's code, compiled for BPF and for deferred walks. Every frame is
 * on the chain of frame pointers, and has its function in a slot. So a frame is never skipped for
 * want of a return address: that only says where in the function it is.
 *
 * A deferred walk reads nothing but the stack, since the collector may have moved the rest.
 */
#pragma once

#if HAS_LINK_REGISTER
#include "runtime/v8/edge_arm64.h"
#else
#include "runtime/v8/edge_x86_64.h"
#endif

#define V8_STEPS(ROW) ROW(V8_EDGE, js_edge) ROW(V8_FUNCTION, js_function) ROW(V8_OTHER, js_other)
#define V8_STEP_NUMBER(NUMBER, function) NUMBER,

enum v8_step {
	V8_BEGIN,
	V8_END,
	V8_STEPS(V8_STEP_NUMBER)
};

STEP __u64 slot_at(struct walk *walk, __u64 address)
{
	__u64 word = 0;

	return walk_read(walk, address, &word) ? word : 0;
}

STEP enum v8_step v8_end_with(struct v8 v8, enum stop stop)
{
	v8.state->stop = stop;
	return V8_END;
}

STEP enum v8_step v8_enter_caller(struct v8 v8)
{
	struct walk *walk = v8.walk;

	if (!v8.state->caller_sp)
		return v8_end_with(v8, follow_frame_pointer(walk));
	walk->regs.pc = without_signature(v8.state->caller_pc);
	walk->regs.at[REG_SP] = v8.state->caller_sp;
	walk->known &= 1U << REG_SP | 1U << REG_FP;
	walk->interrupted = false;
	walk->guessed = true;
	return v8_end_with(v8, WALK_ON);
}

STEP enum v8_step v8_record(struct v8 v8)
{
	walk_push_generated(v8.walk, v8_pack(&v8.state->found));
	return v8_enter_caller(v8);
}

STEP bool v8_is_marked(struct v8 v8, enum v8_marker marker)
{
	return v8.layout->markers[marker] && v8.state->marker == v8.layout->markers[marker];
}

/* Reads the slots that all frames have, and says which step is for such a frame. */
STEP enum v8_step v8_read_slots(struct v8 v8, enum v8_kind kind, __u64 place)
{
	struct v8_walk *state = v8.state;

	state->marker = slot_at(v8.walk, state->frame + V8_MARKER_SLOT);
	state->found.object = slot_at(v8.walk, state->frame + V8_FUNCTION_SLOT);
	state->found.kind = kind;
	state->found.place = place;
	return v8_is_object(state->marker) && v8_is_object(state->found.object) ? V8_FUNCTION :
										  V8_OTHER;
}

/* What is not yet in its slot is still in the register in which it was passed. */
STEP enum v8_step guess_function(struct v8 v8)
{
	struct v8_walk *state = v8.state;

	state->marker = 0;
	state->found = (struct v8_frame){ .kind = V8_GUESSED, .place = v8.walk->regs.pc };
	return !get_reg(v8.walk, V8_FUNCTION_REG, &state->found.object) &&
			       v8_is_object(state->found.object) ?
		       V8_FUNCTION :
		       V8_OTHER;
}

STEP bool v8_has_slots(struct v8 v8)
{
	return v8.walk->regs.at[REG_SP] <= v8.state->frame + V8_FUNCTION_SLOT;
}

STEP bool v8_is_on_stack(struct v8 v8)
{
	return v8.state->frame - v8.walk->regs.at[REG_SP] <= MAX_GUESSED_FRAME;
}

STEP enum v8_step begin_builtin(struct v8 v8, enum v8_builtin builtin)
{
	struct v8_walk *state = v8.state;
	struct walk *walk = v8.walk;
	enum v8_step next;

	if (builtin == V8_INTERPRETER && !walk->interrupted && v8_is_on_stack(v8) &&
	    v8_read_slots(v8, V8_INTERPRETED, slot_at(walk, state->frame + V8_OFFSET_SLOT) >> 32) ==
		    V8_FUNCTION)
		return V8_FUNCTION;
	if (builtin != V8_PADDING)
		push_native_frame(walk);
	if (!v8_is_on_stack(v8))
		return v8_end_with(v8, STOP_NO_RULE);
	if ((builtin == V8_FRAMED && !walk->interrupted) || !v8_has_slots(v8))
		return v8_enter_caller(v8);
	next = v8_read_slots(v8, V8_INTERPRETED, 0);
	if (builtin == V8_JUMPED_TO && v8_is_marked(v8, V8_INTERNAL)) {
		walk->regs.at[REG_FP] = state->frame = slot_at(walk, state->frame);
		walk->in_memory &= ~(1U << REG_FP);
		if (!v8_is_on_stack(v8))
			return v8_end_with(v8, STOP_NO_RULE);
		next = v8_read_slots(v8, V8_INTERPRETED, 0);
	}
	if (next == V8_FUNCTION)
		return next;
	if (v8_is_marked(v8, V8_WASM_MARKER))
		push_frame(&walk->stack, FILE_JIT, 0);
	return v8_enter_caller(v8);
}

STEP enum v8_step js_begin(struct v8 v8)
{
	struct v8_walk *state = v8.state;
	struct walk *walk = v8.walk;

	state->caller_sp = 0;
	state->pc = walk->regs.pc;
	if (get_reg(walk, REG_FP, &state->frame))
		return v8_end_with(v8, WALK_GENERATED);
	if (walk->runtime_rule)
		return begin_builtin(v8, walk->runtime_rule);
	if (walk->interrupted)
		return V8_EDGE;
	return v8_is_on_stack(v8) ? v8_read_slots(v8, V8_COMPILED, walk_address(walk)) :
				    v8_end_with(v8, WALK_GENERATED);
}

/* js_begin() for the commonest callers, which is short enough to be part of their callee's step. */
STEP enum v8_step begin_caller(struct v8 v8)
{
	struct v8_walk *state = v8.state;
	struct walk *walk = v8.walk;
	__u64 place = walk_address(walk);

	state->caller_sp = 0;
	state->pc = walk->regs.pc;
	if ((walk->runtime_rule && walk->runtime_rule != V8_INTERPRETER) ||
	    get_reg(walk, REG_FP, &state->frame) || !v8_is_on_stack(v8))
		return V8_BEGIN;
	if (walk->runtime_rule)
		place = slot_at(walk, state->frame + V8_OFFSET_SLOT) >> 32;
	return v8_read_slots(v8, walk->runtime_rule ? V8_INTERPRETED : V8_COMPILED, place) ==
			       V8_FUNCTION ?
		       V8_FUNCTION :
		       V8_BEGIN;
}

STEP enum v8_step js_edge(struct v8 v8)
{
	struct v8_walk *state = v8.state;
	struct walk *walk = v8.walk;
	__u64 fp = state->frame, pc = walk->regs.pc;
	enum v8_edge edge =
		walk_read_memory(walk, state->code, sizeof(state->code), pc - V8_CODE_BEFORE) ?
			v8_find_edge(walk, state) :
			V8_BODY;

	if (edge == V8_ENTERING)
		return guess_function(v8);
	/* The frame still lies below the stack pointer. Once that has moved on, it has returned. */
	if (edge == V8_LEFT)
		return state->frame && slot_at(walk, state->frame) == fp ?
			       v8_read_slots(v8, V8_GUESSED, pc) :
			       v8_enter_caller(v8);
	state->caller_sp = 0;
	state->frame = fp;
	if (!v8_is_on_stack(v8))
		return v8_end_with(v8, WALK_GENERATED);
	return v8_has_slots(v8) ? v8_read_slots(v8, V8_COMPILED, pc) : guess_function(v8);
}

STEP bool v8_check_line(struct v8 v8, __u32 mask)
{
	const __u64 size = V8_LINE_WORDS * 8;

	if (!walk_read_memory(v8.walk, v8.state->code, size, v8.state->found.place & -size))
		return false;
	v8.state->found.check |= v8_line_check(v8.state->code) & mask;
	return true;
}

STEP __u32 shared_u32(const __u32 *shared, __u64 offset)
{
	offset /= 4;
	opaque(offset);
	return shared[offset % (NEARBY_OBJECT / 4)];
}

STEP enum v8_step record_closure(struct v8 v8)
{
	struct v8_frame *found = &v8.state->found;

	/* Most likely it is the builtin's own. */
	if (v8.walk->runtime_rule == V8_FRAMED)
		return v8_enter_caller(v8);
	if (found->kind == V8_INTERPRETED)
		found->place = slot_at(v8.walk, v8.state->frame + V8_BYTECODE_SLOT)
				       << V8_OFFSET_BITS |
			       v8_low_bits(found->place, V8_OFFSET_BITS);
	found->kind = found->kind == V8_INTERPRETED ? V8_CLOSURE_INTERPRETED : V8_CLOSURE_COMPILED;
	found->check = 0;
	return v8_record(v8);
}

STEP __u32 id_beside_literal(struct v8 v8, const __u32 *shared)
{
	struct v8_walk *state = v8.state;
	__u64 script;

	if (v8.layout->unique_ids)
		return shared_u32(shared, v8.layout->shared_literal_id + 4);
	script = (__u64)shared_u32(shared, v8.layout->shared_script + 4) << 32 |
		 shared_u32(shared, v8.layout->shared_script);
	if (script != state->script || v8.walk->stack.id != state->stack_id ||
	    v8.walk->stack.depth < 2)
		state->script_id = walk_memory_word(v8.walk, script - 1 + V8_SCRIPT_ID) >> 32;
	state->script = script;
	return state->script_id;
}

/* The SharedFunctionInfo of the closure that was found, which it sets *@address to. Or NULL. */
STEP const __u32 *view_shared(struct v8 v8, __u64 *address)
{
	const __u64 *slot =
		v8.near ? nearby_view(v8.walk, v8.near, sizeof(*slot),
				      v8.state->found.object - 1 + v8.layout->function_shared) :
			  NULL;

	*address = slot ? *slot : 0;
	return v8_is_object(*address) ?
		       nearby_view(v8.walk, v8.near + 1, V8_SHARED_BYTES, *address - 1) :
		       NULL;
}

/* Closures come and go, so a frame is recorded by what all closures of its function share. */
STEP enum v8_step js_function(struct v8 v8)
{
	struct v8_walk *state = v8.state;
	struct v8_frame *found = &state->found;
	__u64 address, key;
	const __u32 *shared = view_shared(v8, &address);
	__u32 literal_id, id;
	__u16 size;

	if (!shared)
		return found->kind == V8_GUESSED && !state->marker ? V8_OTHER : record_closure(v8);
	if (shared_u32(shared, V8_SHARED_DATA) % 8 != 1)
		return v8.walk->runtime_rule ? v8_enter_caller(v8) : V8_OTHER;
	found->object = address;
	literal_id = shared_u32(shared, v8.layout->shared_literal_id);
	id = id_beside_literal(v8, shared);
	key = hash_mix(address + found->kind, found->place) + ((__u64)literal_id << 32 | id);
	if (!walk_recall(v8.walk, key, &size)) {
		found->check = v8_function_check(literal_id, id);
		if (found->kind != V8_INTERPRETED && !v8_check_line(v8, V8_LINE_CHECK_MASK)) {
			found->kind = V8_INTERPRETED;
			found->place = 0;
		}
		walk_push_generated(v8.walk, v8_pack(found));
		walk_remember(v8.walk, key, v8_pack(found), 0);
	}
	state->stack_id = v8.walk->stack.id;
	return v8_enter_caller(v8);
}

/* Before it had a marker, its frame began with a pointer. */
STEP bool is_regexp(struct v8 v8)
{
	const struct v8_walk *state = v8.state;

	if (v8.layout->markers[V8_REGEXP_MARKER])
		return v8_is_marked(v8, V8_REGEXP_MARKER);
	return state->marker >> 16 && !v8_is_object(state->found.object) &&
	       v8_is_object(slot_at(v8.walk, state->frame + V8_REGEXP_SLOT));
}

STEP enum v8_step record_regexp(struct v8 v8)
{
	struct v8_walk *state = v8.state;
	__u64 source = slot_at(v8.walk, state->frame + V8_REGEXP_SLOT), head;

	if (v8.layout->regexp_data)
		source = walk_memory_word(v8.walk, source - 1 + v8.layout->regexp_data);
	source = walk_memory_word(v8.walk, source - 1 + v8.layout->regexp_source);
	head = walk_memory_word(v8.walk, source - 1 + V8_STRING_HEAD);
	state->found = (struct v8_frame){ .kind = V8_REGEXP };
	if (v8_is_object(source) && v8_has_hash(head)) {
		state->found.object = source;
		state->found.check = v8_check(head, 0);
	}
	return v8_record(v8);
}

/* Generated code whose frame has no function of JavaScript. */
STEP enum v8_step js_other(struct v8 v8)
{
	struct v8_walk *state = v8.state;
	struct v8_frame *found = &state->found;
	bool wasm = v8_is_marked(v8, V8_WASM_MARKER) || v8_is_marked(v8, V8_WASM_SEGMENT);

	if (is_regexp(v8))
		return record_regexp(v8);
	for (int marker = V8_JS_TO_WASM; marker < V8_MARKERS; marker++) {
		if (v8_is_marked(v8, marker)) {
			*found = (struct v8_frame){ .kind = V8_WRAPPER, .place = marker };
			return v8_record(v8);
		}
	}
	if (!wasm && found->kind != V8_GUESSED)
		return v8_end_with(v8, WALK_GENERATED);
	if (!wasm && get_reg(v8.walk, V8_INSTANCE_REG, &found->object))
		found->object = 0;
	found->kind = V8_WASM;
	found->check = 0;
	if (v8_check_line(v8, ~0U))
		return v8_record(v8);
	push_frame(&v8.walk->stack, FILE_JIT, found->place);
	return v8_enter_caller(v8);
}
