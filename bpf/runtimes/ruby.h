/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * CRuby's frames. Each call of vm_exec() runs them up to one that is marked as the last, and links
 * a tag on the machine stack into the context's list, to catch exceptions. That tag is the anchor.
 */
#pragma once

#include "runtime/ruby/yjit.h"
#include "runtimes/ruby_context.h"
#include "runtimes/ruby_names.h"

/* In the flags of a frame's environment. */
#define RUBY_MAGIC_MASK 0x7fff0001
#define RUBY_METHOD_MAGIC 0x11110001
#define RUBY_BLOCK_MAGIC 0x22220001
#define RUBY_CLASS_MAGIC 0x33330001
#define RUBY_TOP_MAGIC 0x44440001
#define RUBY_CFUNC_MAGIC 0x55550001
#define RUBY_IFUNC_MAGIC 0x66660001
#define RUBY_EVAL_MAGIC 0x77770001
#define RUBY_RESCUE_MAGIC 0x78880001
#define RUBY_DUMMY_MAGIC 0x79990001
#define RUBY_LOCAL_FLAG 0x2
#define RUBY_FINISH_FLAG 0x20

#define RUBY_MAX_NESTING 32 /* of blocks */

/* In struct rb_vm_tag: where __builtin_setjmp() will resume, and the next tag outwards. */
#define RUBY_TAG_RESUME 24
#define RUBY_TAG_PREVIOUS 56
/* The same with glibc's _setjmp() on x86-64, which builds with -fcf-protection use. */
#define RUBY_LIBC_TAG_SP 64
#define RUBY_LIBC_TAG_RESUME 72
#define RUBY_LIBC_TAG_PREVIOUS 216
#define RUBY_MAX_FRAME (1 << 24)

enum ruby_object {
	RUBY_ENTRY,
	RUBY_DEFINITION,
};

/* As rb_control_frame_t begins. */
struct ruby_frame {
	__u64 pc, sp, iseq, self, environment;
};

/* A frame's callers lie above it, so one read serves several. */
INLINE const struct ruby_frame *ruby_frame(struct ruby_walk *walk)
{
	__u64 at;

	if (walk->frame + sizeof(struct ruby_frame) > walk->window_end) {
		__u64 size = walk->frames_end - walk->frame;

		size = size < RUBY_WINDOW ? size : RUBY_WINDOW;
		walk->window_start = walk->frame;
		walk->window_end = walk->frame + size;
		opaque(size);
		if (size > RUBY_WINDOW || !read_user(walk->window, size, walk->frame))
			return NULL;
	}
	at = (walk->frame - afresh(walk->window_start)) / 8;
	opaque(at);
	return at < RUBY_WINDOW / 8 ? (const void *)(walk->window + at) : NULL;
}

/* Its words are then a method entry or the like, the environment around it, and the flags. */
INLINE bool ruby_read_environment(struct ruby_walk *walk, __u64 address)
{
	return ruby_read(walk, 24, address - 16);
}

/* Unless it has escaped to the heap, a frame's own lies just above those of its callers. */
INLINE bool ruby_read_own_environment(struct ruby_walk *walk, __u64 address)
{
	__u64 start = address - 16, end = address + 8, at;

	if (start < walk->context.stack || end > walk->frames_end || address % 8)
		return ruby_read_environment(walk, address);
	if (start < walk->values_start || end > walk->values_end) {
		__u64 size = end - walk->context.stack;

		size = size < RUBY_WINDOW ? size : RUBY_WINDOW;
		walk->values_start = end - size;
		walk->values_end = 0;
		opaque(size);
		if (size > RUBY_WINDOW || !read_user(walk->values, size, walk->values_start))
			return ruby_read_environment(walk, address);
		walk->values_end = end;
	}
	at = (start - afresh(walk->values_start)) / 8;
	opaque(at);
	if (at >= RUBY_WINDOW / 8)
		return false;
	__builtin_memcpy(walk->words, walk->values + at, 24);
	return true;
}

/* As ruby_read_object(), but it gives the words, or NULL. */
INLINE const __u64 *ruby_view_entry(struct runtime_scratch *runtime, __u64 value)
{
	const __u64 *words;

	if (!ruby_is_pointer(value))
		return NULL;
	words = view_object(runtime, RUBY_ENTRY, RUBY_OBJECT_BYTES, value);
	if (!words)
		ruby_walk_of(runtime)->unread = true;
	return words;
}

/* Makes it @method, if it is a method entry or holds one. */
INLINE bool ruby_take_method(struct runtime_scratch *runtime, __u64 entry)
{
	const __u64 *words = ruby_view_entry(runtime, entry);
	struct ruby_walk *walk = ruby_walk_of(runtime);

	if (words && (words[0] & RUBY_MEMO_MASK) == RUBY_SVAR_MEMO)
		words = ruby_view_entry(runtime, words[1]);
	if (!words || (words[0] & RUBY_MEMO_MASK) != RUBY_METHOD_MEMO)
		return false;
	walk->owner = words[4];
	walk->method =
		read_object(runtime, RUBY_DEFINITION, &walk->definition, words[2]) ? entry : 0;
	return !!walk->method;
}

/*
 * Tries the environment that was last read, and reads the one around it. Gives whether the search
 * is to go on. Code that eval has compiled may be freed while its method lives.
 */
INLINE bool ruby_try_environment(struct runtime_scratch *runtime)
{
	struct ruby_walk *walk = ruby_walk_of(runtime);
	__u64 outer = walk->words[1] & ~3ULL, flags = walk->words[2];

	if ((flags & RUBY_MAGIC_MASK) == RUBY_EVAL_MAGIC)
		walk->lasting = false;
	if (walk->words[0] &&
	    (walk->words[0] == walk->method || ruby_take_method(runtime, walk->words[0])))
		return false;
	if (flags % 2 && !(flags & RUBY_LOCAL_FLAG) && ruby_read_environment(walk, outer))
		return true;
	walk->method = 0;
	return false;
}

GLOBAL ruby_try_outer_environment(void)
{
	struct runtime_scratch *runtime = get_runtime_for(RUNTIME_RUBY);

	return runtime && ruby_try_environment(runtime);
}

/* A block belongs to the method of an environment around its own. */
INLINE void ruby_find_method(struct runtime_scratch *runtime)
{
	struct ruby_walk *walk = ruby_walk_of(runtime);

	walk->lasting = true;
	if (!ruby_try_environment(runtime))
		return;
	for (int i = 1; i < RUBY_MAX_NESTING; i++)
		if (!ruby_try_outer_environment())
			return;
	walk->method = 0;
}

INLINE int ruby_fail(struct runtime_scratch *runtime, enum stop stop)
{
	runtime->found.stop = stop;
	return STEP_COLLECT;
}

INLINE int ruby_next_frame(struct runtime_scratch *runtime)
{
	struct ruby_walk *walk = ruby_walk_of(runtime);

	walk->frame += ruby_layout_of(runtime)->frame_size;
	walk->ending = walk->frame >= walk->frames_end;
	if (walk->ending)
		return RUBY_ANCHOR;
	return --walk->frames_left ? RUBY_FRAME : ruby_fail(runtime, STOP_DEPTH);
}

INLINE bool ruby_is_c_function(const struct ruby_walk *walk)
{
	return (walk->flags & RUBY_MAGIC_MASK) == RUBY_CFUNC_MAGIC;
}

/* C methods that call each other share one anchor, and are placed by their functions. */
INLINE __u64 ruby_function_offset(struct runtime_scratch *runtime)
{
	const struct file_range *code = &ruby_layout_of(runtime)->code;
	__u64 address = ruby_walk_of(runtime)->definition.function, own = address - runtime->base;

	return own >= code->start && own < code->end ?
		       OFFSET_OWN_FUNCTION | own :
		       OFFSET_FOREIGN_FUNCTION | (address & FOREIGN_FUNCTION_BITS);
}

INLINE int ruby_add_frame(struct runtime_scratch *runtime)
{
	struct ruby_walk *walk = ruby_walk_of(runtime);

	add_interpreted(runtime, walk->last_id,
			ruby_is_c_function(walk) ? ruby_function_offset(runtime) : walk->line);
	walk->last_key = walk->key;
	walk->unanchored = true;
	return walk->flags & RUBY_FINISH_FLAG ? RUBY_ANCHOR : ruby_next_frame(runtime);
}

/* The innermost frame may be only half pushed. */
INLINE int ruby_pass_bad_frame(struct runtime_scratch *runtime)
{
	struct ruby_walk *walk = ruby_walk_of(runtime);

	return walk->frame == walk->context.frame ? ruby_next_frame(runtime) :
						    ruby_fail(runtime, STOP_INTERPRETER);
}

INLINE bool ruby_has_iseq_method(const struct ruby_walk *walk)
{
	return walk->method && (walk->definition.type & RUBY_DEFINITION_TYPES) == RUBY_ISEQ_METHOD;
}

GLOBAL ruby_walk_frame(void)
{
	struct runtime_scratch *runtime = get_runtime_for(RUNTIME_RUBY);
	const struct ruby_frame *frame;
	struct ruby_walk *walk;
	__u64 magic;

	if (!runtime)
		return STEP_COLLECT;
	walk = ruby_walk_of(runtime);
	walk->unread = false;
	frame = ruby_frame(walk);
	if (!frame || !ruby_read_own_environment(walk, frame->environment))
		return ruby_pass_bad_frame(runtime);
	walk->flags = walk->words[2];
	walk->pc = frame->pc;
	walk->iseq = frame->iseq;
	magic = walk->flags & RUBY_MAGIC_MASK;
	/* A backtrace leaves these out too. The last is around the start of an extension. */
	if (magic == RUBY_IFUNC_MAGIC || magic == RUBY_DUMMY_MAGIC ||
	    (magic == RUBY_TOP_MAGIC && !walk->pc))
		return ruby_next_frame(runtime);
	if (magic == RUBY_CFUNC_MAGIC)
		walk->pc = walk->iseq = 0;
	else if (magic != RUBY_METHOD_MAGIC && magic != RUBY_BLOCK_MAGIC &&
		 magic != RUBY_CLASS_MAGIC && magic != RUBY_TOP_MAGIC && magic != RUBY_EVAL_MAGIC &&
		 magic != RUBY_RESCUE_MAGIC)
		return ruby_pass_bad_frame(runtime);
	ruby_find_method(runtime);
	/* Addresses are reused, but no two definitions of a process have the same serial. */
	walk->key = hash_mix(walk->salt + walk->iseq, walk->pc);
	if (walk->method)
		walk->key = hash_mix(walk->key + walk->definition.serial, walk->owner);
	else
		walk->lasting = false;
	return walk->key == walk->last_key || ruby_recall(walk) ? ruby_add_frame(runtime) :
								  RUBY_DESCRIBE;
}

/* The first step for a frame that is not known. */
GLOBAL ruby_describe(void)
{
	struct runtime_scratch *runtime = get_runtime_for(RUNTIME_RUBY);
	struct ruby_walk *walk;

	if (!runtime)
		return STEP_COLLECT;
	walk = ruby_walk_of(runtime);
	walk->last_id = FILE_INTERPRETED;
	walk->last_key = walk->line = walk->first_line = walk->path = walk->class_path = 0;
	walk->singleton = false;
	walk->top_level = !walk->method;
	if (ruby_is_c_function(walk)) {
		if (!walk->method)
			return ruby_pass_bad_frame(runtime);
		walk->label = walk->base_label = ruby_name_of(runtime, walk->definition.name);
	} else if (!ruby_read_iseq(ruby_layout_of(runtime), walk)) {
		return walk->unread ? ruby_add_frame(runtime) : ruby_pass_bad_frame(runtime);
	} else if (!ruby_has_iseq_method(walk)) {
		return RUBY_SEND;
	} else if (walk->frame == walk->context.frame && walk->iseq != walk->definition.iseq &&
		   (walk->flags & RUBY_MAGIC_MASK) == RUBY_METHOD_MAGIC) {
		return ruby_pass_bad_frame(runtime);
	}
	walk->method = 0; /* the search changes @owner */
	return RUBY_CLASS;
}

GLOBAL ruby_send_function(void)
{
	struct runtime_scratch *runtime = get_runtime_for(RUNTIME_RUBY);
	struct outgoing *out = get_outgoing();

	if (!runtime || !out)
		return STEP_COLLECT;
	ruby_name_frame(runtime, &out->function);
	return ruby_add_frame(runtime);
}

/*
 * Runs and tags are paired from the leaf. But the innermost run begins a moment before its tag and
 * ends a moment before it, which shows only at the root. The walk is then repeated.
 */
INLINE int ruby_repeat(struct runtime_scratch *runtime, int spare_tags)
{
	struct ruby_walk *walk = ruby_walk_of(runtime);

	if (walk->repeated)
		return ruby_fail(runtime, STOP_INTERPRETER);
	walk->repeated = true;
	walk->spare_tags = spare_tags;
	return ruby_begin_frames(runtime);
}

/* C functions that no Ruby code has called stand inside the outermost tag of any kind. */
INLINE int ruby_end_frames(struct runtime_scratch *runtime)
{
	struct ruby_walk *walk = ruby_walk_of(runtime);

	if (walk->unanchored && !walk->outer_tag)
		return ruby_fail(runtime, STOP_INTERPRETER);
	if (walk->unanchored)
		add_interpreted(runtime, FILE_ANCHOR, walk->outer_tag);
	return STEP_COLLECT;
}

INLINE __u64 ruby_unmangle(const struct ruby_walk *walk, __u64 offset)
{
	__u64 word = ruby_word(walk, offset);

	return (word >> 17 | word << 47) ^ walk->pointer_guard;
}

/* Moves on from the tag that has been read, and gives where that resumes. */
INLINE __u64 ruby_leave_tag(struct ruby_walk *walk)
{
	bool of_libc = !HAS_LINK_REGISTER &&
		       walk->tag - ruby_unmangle(walk, RUBY_LIBC_TAG_SP) < RUBY_MAX_FRAME;

	walk->outer_tag = walk->tag;
	walk->tag = ruby_word(walk, of_libc ? RUBY_LIBC_TAG_PREVIOUS : RUBY_TAG_PREVIOUS);
	return of_libc ? ruby_unmangle(walk, RUBY_LIBC_TAG_RESUME) :
			 ruby_word(walk, RUBY_TAG_RESUME);
}

/* Passes one tag, at the end of a run or of all frames. rb_ensure() and its like have tags too. */
GLOBAL ruby_find_anchor(void)
{
	struct runtime_scratch *runtime = get_runtime_for(RUNTIME_RUBY);
	const struct ruby_layout *layout;
	struct ruby_walk *walk;
	__u64 resume;

	if (!runtime)
		return STEP_COLLECT;
	layout = ruby_layout_of(runtime);
	walk = ruby_walk_of(runtime);
	/* A frame that has no tag yet has not begun to run, and nothing tells its place. */
	if (walk->spare_tags < 0) {
		if (walk->frame != walk->context.frame)
			return ruby_fail(runtime, STOP_INTERPRETER);
		runtime->found.count = walk->first;
		walk->unanchored = false;
		walk->spare_tags = 0;
		return ruby_next_frame(runtime);
	}
	if (!walk->tag)
		return walk->ending ? ruby_end_frames(runtime) : ruby_repeat(runtime, -1);
	if (walk->tag <= walk->outer_tag ||
	    !ruby_read(walk, (HAS_LINK_REGISTER ? RUBY_TAG_PREVIOUS : RUBY_LIBC_TAG_PREVIOUS) + 8,
		       walk->tag))
		return ruby_fail(runtime, STOP_INTERPRETER);
	resume = ruby_leave_tag(walk) - runtime->base;
	if (resume < layout->exec.start || resume >= layout->exec.end)
		return RUBY_ANCHOR;
	if (walk->spare_tags > 0) {
		walk->spare_tags = 0;
		return RUBY_ANCHOR;
	}
	if (walk->ending)
		return ruby_repeat(runtime, 1);
	add_interpreted(runtime, FILE_ANCHOR, walk->outer_tag);
	walk->unanchored = false;
	return ruby_next_frame(runtime);
}

GLOBAL ruby_try_return(__u64 number)
{
	struct runtime_scratch *runtime = get_runtime_for(RUNTIME_RUBY);
	struct scratch *scratch = get_scratch();

	return runtime && scratch &&
	       ruby_is_return(&scratch->walk, ruby_layout_of(runtime),
			      ruby_return_slot(&scratch->walk, number));
}

/* Code that does not return to the interpreter is another's, such as a library's for patterns. */
GLOBAL ruby_step_generated(void)
{
	struct runtime_scratch *runtime = get_runtime_for(RUNTIME_RUBY);
	struct scratch *scratch = get_scratch();
	struct walk *walk;

	if (!runtime || !scratch)
		return STEP_DONE;
	walk = &scratch->walk;
	if (ruby_keeps_frame_pointer(ruby_layout_of(runtime)))
		return after_frame(scratch, follow_frame_pointer(walk));
	for (__u64 i = 0; i < RUBY_YJIT_SLOTS; i++)
		if (ruby_try_return(i))
			return after_frame(scratch,
					   ruby_return_through(walk, ruby_return_slot(walk, i)));
	return RUNTIME_STEP(RUNTIME_JIT, RUNTIME_FRAME);
}

INLINE int ruby_step(__u32 number)
{
	switch (RUNTIME_STEP(RUNTIME_RUBY, number)) {
	case RUBY_FRAME:
		return ruby_walk_frame();
	case RUBY_ANCHOR:
		return ruby_find_anchor();
	case RUBY_DESCRIBE:
		return ruby_describe();
	case RUBY_CLASS:
		return ruby_find_class();
	case RUBY_VARIABLE:
		return ruby_try_variable();
	case RUBY_SEND:
		return ruby_send_function();
	case RUBY_SEARCH:
		return ruby_search();
	case RUBY_GIVE_UP:
		return ruby_give_up();
	case RUNTIME_STEP(RUNTIME_RUBY, RUNTIME_FRAME):
		return ruby_step_generated();
	default:
		return ruby_find_context();
	}
}
