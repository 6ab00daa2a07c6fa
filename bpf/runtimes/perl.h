/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Perl's frames, from its stacks of contexts, as `caller` reads them. A context has the sub that
 * was called and the statement that called it. Nothing in them points to the native stack, so runs
 * have no anchors. Names are copied here, since the process may be gone when userspace looks.
 */
#pragma once

#include "core/process.h"
#include "runtime/perl/layout.h"

#define PERL_DTV_WORDS 128 /* in glibc, two for each library with TLS */
#define PERL_MAX_STEPS 4096
#define PERL_NAME_PART 510 /* of a package or a sub */
#define PERL_WINDOW 24	   /* contexts in one read */
#define PERL_STRING_STEP (FUNCTION_TEXT_BYTES / 2)

enum perl_step {
	PERL_SEARCH = RUNTIME_STEP(RUNTIME_PERL, RUNTIME_OWN),
	PERL_STACK,
	PERL_CONTEXT,
	PERL_SEND_FUNCTION,
};

/* What a frame runs. */
enum perl_kind {
	PERL_SUB,
	PERL_MAIN,
	PERL_FILE,
	PERL_EVAL,
	PERL_COMPILER,
};

enum perl_object {
	PERL_HEAD,
	PERL_BODY,
};

struct perl_walk {
	__u64 dtv, interpreter, first;
	__u64 word; /* what perl_follow() read */
	__u64 seed; /* forks go on to compile other code at the same addresses */
	__u32 searched, steps_left;
	__s32 present, index;	  /* of this context and of the next, or -1 */
	__s32 window_start;	  /* the index of the first in @window */
	bool innermost, run_over; /* no context has been read yet; the last one began a run */
	bool no_line;		  /* @state.cop may not be the frame's own */
	__u8 kind;
	__u64 id, last_cv, last_cop;
	struct perl_state state; /* the statement and the stack that the walk has come to */
	struct perl_stackinfo stackinfo;
	struct perl_cop cop;
	struct perl_value value;
	struct perl_code code;
	struct perl_glob glob;
	struct perl_stash stash;
	struct perl_key key;
	struct perl_context window[PERL_WINDOW];
};

_Static_assert(sizeof(struct perl_walk) <= WALKER_BYTES, "it must fit the scratch space");

INLINE struct perl_walk *perl_walk_of(struct runtime_scratch *runtime)
{
	return (void *)runtime->walker;
}

INLINE const struct perl_layout *perl_layout_of(const struct runtime_scratch *runtime)
{
	return (const void *)runtime->info.layout;
}

/* 0 if it cannot be read. */
INLINE __u64 perl_follow(struct perl_walk *walk, __u64 address)
{
	return read_user(&walk->word, sizeof(walk->word), address) ? walk->word : 0;
}

INLINE __u64 perl_global(struct runtime_scratch *runtime, const struct perl_variable *variable)
{
	struct perl_walk *walk = perl_walk_of(runtime);

	return perl_follow(walk, variable->slot ?
					 perl_follow(walk, runtime->base + variable->slot) :
					 runtime->base + variable->address);
}

/* Reads the head of the value at @address, and gives its type, or 0. */
INLINE __u8 perl_type(struct perl_walk *walk, __u64 address)
{
	return read_user(&walk->value, sizeof(walk->value), address) ? walk->value.flags : 0;
}

/* Of the value whose type was last asked for. */
#define perl_read_body(walk, member) \
	read_user(&(walk)->member, sizeof((walk)->member), (walk)->value.body + PERL_BODY_OFFSET)

INLINE int perl_fail(struct runtime_scratch *runtime)
{
	runtime->found.stop = STOP_INTERPRETER;
	return STEP_COLLECT;
}

/* The thread's vector of TLS blocks. On arm64 musl has it below the thread pointer. */
INLINE __u64 perl_find_dtv(struct perl_walk *walk, struct task_struct *task)
{
#ifdef __TARGET_ARCH_arm64
	__u64 thread = BPF_CORE_READ((struct task_struct___arm64 *)task, thread.uw.tp_value);

	return perl_follow(walk, thread) ?: perl_follow(walk, thread - 8);
#else
	return perl_follow(walk,
			   BPF_CORE_READ((struct task_struct___x86 *)task, thread.fsbase) + 8);
#endif
}

GLOBAL perl_begin(void)
{
	struct runtime_scratch *runtime = get_runtime_for(RUNTIME_PERL);
	struct scratch *scratch = get_scratch();
	const struct perl_layout *layout;
	struct perl_walk *walk;

	if (!runtime || !scratch)
		return STEP_COLLECT;
	layout = perl_layout_of(runtime);
	walk = perl_walk_of(runtime);
	walk->seed = hash_mix(runtime->seed, scratch->key.task.pid);
	walk->steps_left = PERL_MAX_STEPS;
	walk->last_cv = walk->last_cop = walk->searched = 0;
	walk->innermost = true;
	walk->run_over = walk->no_line = false;
	walk->interpreter = walk->first = perl_global(runtime, &layout->first);
	if (!walk->first)
		return STEP_COLLECT;
	if (layout->threaded) {
		walk->dtv = perl_find_dtv(walk, scratch->task);
		return walk->dtv ? PERL_SEARCH : perl_fail(runtime);
	}
	walk->state.cop = perl_global(runtime, &layout->cop);
	walk->state.stackinfo = perl_global(runtime, &layout->stackinfo);
	return walk->state.stackinfo ? PERL_STACK : STEP_COLLECT;
}

/*
 * Tries one word of the vector as the block that has PL_current_context. That takes neither the
 * library's number, which only the loader knows, nor the size of the C library's entries.
 */
GLOBAL perl_search(void)
{
	struct runtime_scratch *runtime = get_runtime_for(RUNTIME_PERL);
	struct perl_walk *walk;
	__u64 block;

	if (!runtime)
		return STEP_COLLECT;
	walk = perl_walk_of(runtime);
	if (++walk->searched >= PERL_DTV_WORDS)
		return perl_fail(runtime);
	block = perl_follow(walk, walk->dtv + 8ULL * walk->searched);
	if (block < PAGE_BYTES || block > settings.address_mask)
		return PERL_SEARCH;
	walk->interpreter = perl_follow(walk, block + perl_layout_of(runtime)->context);
	if (walk->interpreter < PAGE_BYTES ||
	    !read_user(&walk->state, sizeof(walk->state), walk->interpreter + PERL_STATE_OFFSET))
		return PERL_SEARCH;
	if (walk->interpreter == walk->first)
		return walk->state.stackinfo ? PERL_STACK : STEP_COLLECT;
	return walk->state.cop && walk->state.stackinfo &&
			       perl_type(walk, walk->state.main_stack) == PERL_TYPE_ARRAY ?
		       PERL_STACK :
		       PERL_SEARCH;
}

INLINE __u8 perl_context_type(struct perl_walk *walk, __s32 index)
{
	__u64 address = walk->stackinfo.contexts + index * sizeof(struct perl_context);

	return index < 0 ? 0 : perl_follow(walk, address) & PERL_CONTEXT_TYPE;
}

/* Enters the next stack of contexts. */
GLOBAL perl_enter_stack(void)
{
	struct runtime_scratch *runtime = get_runtime_for(RUNTIME_PERL);
	struct perl_stackinfo *info;
	struct perl_walk *walk;

	if (!runtime)
		return STEP_COLLECT;
	walk = perl_walk_of(runtime);
	info = &walk->stackinfo;
	if (!read_user(info, sizeof(*info), walk->state.stackinfo) || info->top_sub < -1 ||
	    info->top_sub > info->limit)
		return perl_fail(runtime);
	walk->state.stackinfo = info->previous;
	walk->index = info->top_sub;
	walk->window_start = info->limit + 1;
	/* A call that is half made or half undone has the statement of either side. */
	if (walk->innermost && info->top > info->top_sub)
		walk->no_line = perl_context_type(walk, info->top) == PERL_CONTEXT_SUB;
	return PERL_CONTEXT;
}

INLINE const struct perl_context *perl_next_context(struct perl_walk *walk)
{
	__u64 at;

	if (walk->index < walk->window_start) {
		__u64 count = walk->index < PERL_WINDOW ? walk->index + 1 : PERL_WINDOW;

		walk->window_start = (__s32)(walk->index + 1 - count);
		opaque(count);
		if (count > PERL_WINDOW ||
		    !read_user(walk->window, count * sizeof(*walk->window),
			       walk->stackinfo.contexts +
				       walk->window_start * sizeof(*walk->window)))
			return NULL;
	}
	at = walk->index - afresh(walk->window_start);
	opaque(at);
	return at < PERL_WINDOW ? walk->window + at : NULL;
}

/* False if there is no sub at @cv. */
INLINE bool perl_read_code(struct runtime_scratch *runtime, __u64 cv)
{
	struct perl_walk *walk = perl_walk_of(runtime);
	__u8 type;

	if (cv && cv == walk->last_cv)
		return true;
	walk->last_cv = 0;
	type = read_object(runtime, PERL_HEAD, &walk->value, cv) ? walk->value.flags : 0;
	if ((type != PERL_TYPE_CODE && type != PERL_TYPE_FORMAT) ||
	    !read_object(runtime, PERL_BODY, &walk->code, walk->value.body + PERL_BODY_OFFSET))
		return false;
	walk->last_cv = cv;
	return true;
}

INLINE __u64 perl_sub_hash(const struct perl_walk *walk)
{
	return hash_mix(hash_mix(walk->code.root + walk->code.stash, walk->code.glob),
			walk->code.sequence);
}

INLINE __u64 perl_function_id(const struct perl_walk *walk, int kind, __u64 hash)
{
	return function_id(hash_mix(walk->seed + kind, hash));
}

/*
 * Adds a frame of @kind at the statement that the walk has come to, and says whether its names are
 * to be sent. Addresses are reused, but the compiler's sequence numbers are not.
 */
GLOBAL perl_add_frame(int kind)
{
	struct runtime_scratch *runtime = get_runtime_for(RUNTIME_PERL);
	struct perl_walk *walk;
	__u64 id;

	if (!runtime)
		return false;
	walk = perl_walk_of(runtime);
	if (walk->state.cop != walk->last_cop &&
	    !read_user(&walk->cop, sizeof(walk->cop), walk->state.cop)) {
		walk->last_cop = 0;
		walk->kind = kind;
		add_interpreted(runtime, FILE_INTERPRETED, 0);
		return false;
	}
	walk->last_cop = walk->state.cop;
	/* All nested compilations share one statement, which has the place of the innermost. */
	if (!walk->cop.function) {
		kind = kind == PERL_SUB ? kind : PERL_COMPILER;
		walk->no_line = true;
	}
	walk->kind = kind;
	id = kind == PERL_SUB	   ? perl_sub_hash(walk) :
	     kind == PERL_COMPILER ? 0 :
				     hash_mix(walk->cop.file, walk->cop.sequence);
	walk->id = id = perl_function_id(walk, kind, id);
	add_interpreted(runtime, id, walk->no_line ? 0 : walk->cop.line);
	return is_unsent(runtime, id, runtime->epoch);
}

/* The same for the sub that was last read. Its statements live as long as it does, so a CPU keeps
 * their lines. */
INLINE bool perl_add_sub(struct runtime_scratch *runtime, struct scratch *scratch)
{
	struct perl_walk *walk = perl_walk_of(runtime);
	__u64 id = perl_function_id(walk, PERL_SUB, perl_sub_hash(walk)), mark;
	struct kept_frame *kept = kept_frame(
		&scratch->walk, interval_mark(id, runtime->epoch) ^ walk->state.cop << 16, &mark);

	if (!kept || walk->no_line)
		return perl_add_frame(PERL_SUB);
	if (kept->mark == mark) {
		add_interpreted(runtime, id, kept->frame.offset);
		return false;
	}
	if (perl_add_frame(PERL_SUB))
		return true;
	if (walk->last_cop && !walk->no_line)
		*kept = (struct kept_frame){ mark, { id, walk->cop.line } };
	return false;
}

/* Other interpreters than the first are threads, whose top level is not running. */
INLINE int perl_leave_stack(struct runtime_scratch *runtime)
{
	struct perl_walk *walk = perl_walk_of(runtime);

	/* pp_sort() has called that sub, or its block has as its last op. */
	if (walk->stackinfo.type == PERL_SORT_STACK)
		walk->run_over = false;
	if (walk->run_over)
		add_interpreted(runtime, FILE_RUN_END, 0);
	walk->run_over = false;
	if (walk->state.stackinfo)
		return PERL_STACK;
	return walk->interpreter == walk->first && perl_add_frame(PERL_MAIN) ? PERL_SEND_FUNCTION :
									       STEP_COLLECT;
}

GLOBAL perl_walk_context(void)
{
	struct runtime_scratch *runtime = get_runtime_for(RUNTIME_PERL);
	struct scratch *scratch = get_scratch();
	const struct perl_context *context;
	bool is_eval, in_pattern, unsent;
	struct perl_walk *walk;

	if (!runtime || !scratch)
		return STEP_COLLECT;
	walk = perl_walk_of(runtime);
	if (!--walk->steps_left || runtime->found.stop == STOP_DEPTH) {
		runtime->found.stop = STOP_DEPTH;
		return STEP_COLLECT;
	}
	if (walk->index < 0) {
		int next = perl_leave_stack(runtime);

		walk->steps_left = next == PERL_STACK ? walk->steps_left : 0;
		return next;
	}
	context = perl_next_context(walk);
	if (!context || context->outer_sub >= walk->index || context->outer_sub < -1 ||
	    (__u8)((context->type & PERL_CONTEXT_TYPE) - PERL_CONTEXT_SUB) >
		    PERL_CONTEXT_EVAL - PERL_CONTEXT_SUB)
		return perl_fail(runtime);
	walk->present = walk->index;
	walk->index = context->outer_sub;
	is_eval = (context->type & PERL_CONTEXT_TYPE) == PERL_CONTEXT_EVAL;
	in_pattern = !is_eval && context->type & (PERL_SUB_IN_PATTERN | PERL_SUB_FAKE);
	/* The last op of a pattern's code block has no next one to return to either. */
	if (walk->run_over && !in_pattern)
		add_interpreted(runtime, FILE_RUN_END, 0);
	walk->run_over = false;
	if (context->type & (is_eval ? PERL_EVAL_BLOCK : PERL_SUB_FAKE))
		return PERL_CONTEXT;
	/* Until its first statement, what was called has its caller's. */
	if (walk->state.cop == context->calling_cop && (is_eval || !context->outer_depth))
		walk->no_line = true;
	if (is_eval) {
		unsent = perl_add_frame(walk->no_line			 ? PERL_COMPILER :
					context->type & PERL_EVAL_STRING ? PERL_EVAL :
									   PERL_FILE);
	} else if (!context->cv) {
		unsent = false; /* it has returned, and freeing it may call destructors */
	} else if (perl_read_code(runtime, context->cv)) {
		unsent = perl_add_sub(runtime, scratch);
	} else {
		return perl_fail(runtime);
	}
	/* Nor has that of a `defer` block. */
	walk->run_over = !context->return_op && !in_pattern &&
			 !(is_eval && walk->kind == PERL_COMPILER) &&
			 perl_context_type(walk, walk->present - 1) != PERL_CONTEXT_DEFER;
	walk->state.cop = context->calling_cop;
	walk->innermost = walk->no_line = false;
	return unsent ? PERL_SEND_FUNCTION : PERL_CONTEXT;
}

/* Where the record's next characters go, with room for FUNCTION_TEXT_BYTES. */
INLINE __u8 *perl_end_of(struct function_record *record)
{
	__u64 at = record->sizes[0] + record->sizes[1];

	opaque(at);
	return record->data + at % (4 * FUNCTION_TEXT_BYTES);
}

#define perl_add_literal(record, text)                                     \
	({                                                                 \
		__builtin_memcpy(perl_end_of(record), text, sizeof(text)); \
		(record)->sizes[0] += sizeof(text) - 1;                    \
	})

/* Adds the name at @key to the function's or, without its "_<", to the file's. */
GLOBAL perl_copy_key(__u64 key, int is_file)
{
	struct runtime_scratch *runtime = get_runtime_for(RUNTIME_PERL);
	struct outgoing *out = get_outgoing();
	__u64 size, most = is_file ? FUNCTION_TEXT_BYTES : PERL_NAME_PART;
	struct perl_walk *walk;

	if (!runtime || !out)
		return false;
	walk = perl_walk_of(runtime);
	if (!read_user(&walk->key, sizeof(walk->key), key))
		return false;
	size = walk->key.length - (is_file ? 2 : 0);
	size = size < most ? size : most;
	opaque(size);
	if (size > FUNCTION_TEXT_BYTES ||
	    !read_user(perl_end_of(&out->function), size,
		       key + sizeof(walk->key) + walk->key.length - size))
		return false;
	out->function.sizes[!!is_file] += size;
	return true;
}

/* Userspace cuts it at its NUL. A read that ends with its page cannot fail for what follows. */
GLOBAL perl_copy_file(__u64 string)
{
	struct outgoing *out = get_outgoing();
	__u64 size = PAGE_BYTES - string % PAGE_BYTES;

	if (!out || !get_runtime_for(RUNTIME_PERL))
		return false;
	size = size < PERL_STRING_STEP ? size : PERL_STRING_STEP;
	opaque(size);
	if (size > PERL_STRING_STEP || !read_user(perl_end_of(&out->function), size, string))
		return false;
	out->function.sizes[1] += size;
	return true;
}

/* The key of its name, or 0. */
INLINE __u64 perl_stash_name(struct perl_walk *walk, __u64 stash)
{
	if (perl_type(walk, stash) != PERL_TYPE_HASH || !(walk->value.flags & PERL_HASH_HAS_AUX) ||
	    !perl_read_body(walk, stash))
		return 0;
	return walk->stash.name_count ? perl_follow(walk, walk->stash.name) : walk->stash.name;
}

INLINE bool perl_read_glob(struct perl_walk *walk, __u64 glob)
{
	return perl_type(walk, glob) == PERL_TYPE_GLOB && perl_read_body(walk, glob);
}

INLINE bool perl_copy_sub_name(struct perl_walk *walk, struct function_record *record)
{
	__u64 package;

	if (walk->code.flags & PERL_CODE_NAMED)
		walk->glob = (struct perl_glob){ walk->code.glob, walk->code.stash };
	else if (!perl_read_glob(walk, walk->code.glob))
		return false;
	if (!(walk->code.flags & PERL_CODE_LEXICAL)) {
		package = walk->glob.stash ? perl_stash_name(walk, walk->glob.stash) : 0;
		/* A package that has been deleted has no name. */
		if (!walk->glob.stash)
			perl_add_literal(record, "__ANON__");
		else if (!perl_copy_key(package, false))
			return false;
		perl_add_literal(record, "::");
	}
	return perl_copy_key(walk->glob.name, false);
}

/* Of the last frame. */
GLOBAL perl_send_function(void)
{
	struct runtime_scratch *runtime = get_runtime_for(RUNTIME_PERL);
	struct outgoing *out = get_outgoing();
	struct function_record *record;
	struct perl_walk *walk;
	__u64 *sent, file;
	bool named = true;

	if (!runtime || !out)
		return STEP_COLLECT;
	walk = perl_walk_of(runtime);
	record = &out->function;
	record->format = PERL_LINE_FORMAT;
	record->first_line = record->sizes[0] = record->sizes[1] = record->sizes[2] = 0;
	record->widths[0] = record->widths[1] = 0;
	file = walk->kind == PERL_SUB ? walk->code.file : walk->cop.file;
	if (walk->kind == PERL_SUB)
		named = perl_copy_sub_name(walk, record);
	else if (walk->kind == PERL_MAIN)
		perl_add_literal(record, "<main>");
	else if (walk->kind == PERL_FILE)
		perl_add_literal(record, "<file>");
	else if (walk->kind == PERL_EVAL)
		perl_add_literal(record, "<eval>");
	else
		perl_add_literal(record, "<compile>");
	if (afresh(walk->kind) == PERL_SUB || perl_layout_of(runtime)->threaded) {
		if (walk->kind != PERL_COMPILER && perl_copy_file(file))
			perl_copy_file(file + record->sizes[1]);
	} else if (walk->kind != PERL_COMPILER && perl_read_glob(walk, file)) {
		perl_copy_key(walk->glob.name, true);
	}
	sent = seen_slot(walk->id);
	if (named && sent && !pages.wanted && send_function(runtime, record, walk->id))
		*sent = interval_mark(walk->id, runtime->epoch);
	return walk->steps_left ? PERL_CONTEXT : STEP_COLLECT;
}

INLINE int perl_step(__u32 number)
{
	switch (RUNTIME_STEP(RUNTIME_PERL, number)) {
	case PERL_CONTEXT:
		return perl_walk_context();
	case PERL_STACK:
		return perl_enter_stack();
	case PERL_SEARCH:
		return perl_search();
	case PERL_SEND_FUNCTION:
		return perl_send_function();
	case RUNTIME_STEP(RUNTIME_PERL, RUNTIME_COLLECT):
		return perl_begin();
	default:
		return RUNTIME_STEP(RUNTIME_JIT, RUNTIME_FRAME);
	}
}
