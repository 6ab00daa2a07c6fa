/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A frame's name, file and line, as Ruby 3.4 has them in a backtrace. They are read here, since the
 * process may be gone when userspace looks. A function's id is a hash of that text alone.
 */
#pragma once

#include "runtimes/ruby_state.h"

#define RUBY_KNOWN_FRAMES 8192
#define RUBY_LINE_MASK 0xffffffULL
#define RUBY_PIECE_BYTES 320 /* of each of the three parts of a name */
#define RUBY_MAX_VARIABLES 256

#define RUBY_ISEQ_METHOD 0 /* the type of a definition */
#define RUBY_DEFINITION_TYPES 15

/* In rb_iseq_constant_body. */
#define RUBY_BODY_CODE 8
#define RUBY_BODY_PATH 64
#define RUBY_BODY_BASE_LABEL 72
#define RUBY_BODY_LABEL 80
#define RUBY_BODY_FIRST_LINE 88

/* Ruby's index of lines has ranks for the first positions, and blocks of bits for the others. */
#define RUBY_RANKED_POSITIONS 54
#define RUBY_RANKS_BYTES 48
#define RUBY_BLOCK_POSITIONS 512
#define RUBY_BLOCK_BYTES 80
#define RUBY_LINE_ENTRY_BYTES 12

#define RUBY_SHAPE_BYTES 32
#define RUBY_VARIABLE_SHAPE 1
#define RUBY_ENTRY_BYTES 24 /* of an st_table */

/* The first eight characters of __classpath__ and __attached__. */
#define RUBY_CLASSPATH 0x707373616c635f5fULL
#define RUBY_ATTACHED 0x6863617474615f5fULL
/* "<main>" and "<top (required)>" */
#define RUBY_MAIN_LABEL 0x3e6e69616d3cULL
#define RUBY_TOP_LABEL 0x65722820706f743cULL
#define RUBY_TOP_LABEL_END 0x3e29646572697571ULL

/* A place in a method that has been named in this interval. CPUs may tear it, which @check shows.
 */
struct ruby_known_frame {
	__u64 id, check; /* the line is in the low bits of @check */
};

ARRAY_MAP(ruby_frames, BPF_MAP_TYPE_ARRAY, struct ruby_known_frame, RUBY_KNOWN_FRAMES);

INLINE struct ruby_known_frame *ruby_known_frame(const struct ruby_walk *walk)
{
	return walk->lasting ? array_at(&ruby_frames, walk->key % RUBY_KNOWN_FRAMES) : NULL;
}

INLINE bool ruby_recall(struct ruby_walk *walk)
{
	const struct ruby_known_frame *known = ruby_known_frame(walk);

	if (!known)
		return false;
	walk->last_id = afresh(known->id);
	walk->line = afresh(known->check) ^ ((walk->key ^ walk->last_id) & ~RUBY_LINE_MASK);
	return walk->line <= RUBY_LINE_MASK;
}

INLINE void ruby_remember(const struct ruby_walk *walk)
{
	struct ruby_known_frame *known = ruby_known_frame(walk);

	if (known && walk->line <= RUBY_LINE_MASK)
		*known = (struct ruby_known_frame){
			walk->last_id, ((walk->key ^ walk->last_id) & ~RUBY_LINE_MASK) | walk->line
		};
}

/* How many entries of the table of lines begin at or before @position. */
INLINE __u64 ruby_rank(struct ruby_walk *walk, __u64 index, __u64 position)
{
	__u64 part;

	if (position < RUBY_RANKED_POSITIONS)
		return ruby_follow(walk, index + position / 9 * 8) >> position % 9 * 7 & 127;
	position -= RUBY_RANKED_POSITIONS;
	if (!ruby_read(walk, RUBY_BLOCK_BYTES,
		       index + RUBY_RANKS_BYTES +
			       position / RUBY_BLOCK_POSITIONS * RUBY_BLOCK_BYTES))
		return 0;
	part = position % RUBY_BLOCK_POSITIONS / 64;
	return (__u32)walk->words[0] + (part ? walk->words[1] >> (part - 1) * 9 & 511 : 0) +
	       __builtin_popcountll(ruby_word(walk, 16 + 8 * part) << (63 - position % 64));
}

/* From the body that was last read. YJIT leaves a frame's pc stale until it calls something. */
GLOBAL ruby_find_line(void)
{
	struct runtime_scratch *runtime = get_runtime_for(RUNTIME_RUBY);
	__u64 at, position, entries, count, rank;
	struct ruby_walk *walk;

	if (!runtime)
		return 0;
	walk = ruby_walk_of(runtime);
	at = ruby_layout_of(runtime)->body_lines;
	position = (walk->pc - ruby_word(walk, RUBY_BODY_CODE)) / 8;
	entries = ruby_word(walk, at);
	count = (__u32)ruby_word(walk, at + 16);
	if (position > walk->words[0] >> 32)
		return 0;
	/* The pc has passed the instruction that is running. */
	rank = count > 1 ? ruby_rank(walk, ruby_word(walk, at + 24), position - !!position) : count;
	return rank - 1 < count ?
		       (int)ruby_follow(walk, entries + (rank - 1) * RUBY_LINE_ENTRY_BYTES) :
		       0;
}

/* Sets @label and its like for a frame of Ruby code. False if its iseq is none. */
INLINE bool ruby_read_iseq(const struct ruby_layout *layout, struct ruby_walk *walk)
{
	if ((ruby_read_object(walk, walk->iseq) & RUBY_MEMO_MASK) != RUBY_ISEQ_MEMO ||
	    !ruby_read(walk, layout->body_lines + 32, walk->words[2]))
		return false;
	walk->path = ruby_word(walk, RUBY_BODY_PATH);
	walk->base_label = ruby_word(walk, RUBY_BODY_BASE_LABEL);
	walk->label = ruby_word(walk, RUBY_BODY_LABEL);
	walk->first_line = ruby_word(walk, RUBY_BODY_FIRST_LINE) >> (layout->version == 31);
	walk->line = (__u32)ruby_find_line();
	/* A file's is a pair of its path as given and its real one. */
	if (ruby_find_element(walk->path, 0))
		walk->path = walk->word;
	return true;
}

INLINE int ruby_take_variable(struct ruby_walk *walk, __u64 value)
{
	if (!walk->wants_attached) {
		walk->class_path = value;
		return RUBY_SEND;
	}
	walk->singleton = true;
	walk->owner = value;
	return RUBY_CLASS;
}

/*
 * Finds the name of @owner or, for a singleton class, what that belongs to. Before 3.3 both are
 * among its instance variables: in a hash table in 3.1, and listed by its shape in 3.2.
 */
GLOBAL ruby_find_class(void)
{
	struct runtime_scratch *runtime = get_runtime_for(RUNTIME_RUBY);
	const struct ruby_layout *layout;
	struct ruby_walk *walk;
	__u64 flags, type;

	if (!runtime)
		return STEP_COLLECT;
	layout = ruby_layout_of(runtime);
	walk = ruby_walk_of(runtime);
	flags = ruby_read_object(walk, walk->owner);
	type = flags & RUBY_TYPE_MASK;
	walk->wants_attached = type == RUBY_CLASS_TYPE && (flags & layout->singleton_flag);
	if ((type != RUBY_CLASS_TYPE && type != RUBY_MODULE_TYPE) ||
	    (walk->wants_attached && walk->singleton))
		return RUBY_SEND;
	if (layout->class_path)
		return ruby_take_variable(
			walk, ruby_follow(walk, walk->owner + (walk->wants_attached ?
								       layout->class_attached :
								       layout->class_path)));
	if (layout->vm_shapes) {
		walk->variable = flags >> 32;
		walk->variables_left = RUBY_MAX_VARIABLES;
		walk->variables = ruby_follow(walk, ruby_follow(walk, walk->context.thread + 32) +
							    layout->vm_shapes);
		return RUBY_VARIABLE;
	}
	if (!ruby_follow(walk, walk->words[3] + 8) || !ruby_read(walk, 56, walk->word))
		return RUBY_SEND;
	walk->variable = walk->words[4];
	walk->variables_left = walk->words[5] - walk->words[4];
	walk->variables = walk->words[6];
	return walk->variables_left - 1 < RUBY_MAX_VARIABLES ? RUBY_VARIABLE : RUBY_SEND;
}

/* Tries one. The ID of __classpath__ is given out at run time, so this goes by the names. */
GLOBAL ruby_try_variable(void)
{
	struct runtime_scratch *runtime = get_runtime_for(RUNTIME_RUBY);
	struct ruby_walk *walk;
	__u64 id, slot;

	if (!runtime)
		return STEP_COLLECT;
	walk = ruby_walk_of(runtime);
	if (ruby_layout_of(runtime)->vm_shapes) {
		if (!walk->variable || walk->variable == ~0U ||
		    !ruby_read(walk, RUBY_SHAPE_BYTES,
			       walk->variables + walk->variable * RUBY_SHAPE_BYTES))
			return RUBY_SEND;
		walk->variable = walk->words[3] >> 32;
		id = (__u8)walk->words[3] == RUBY_VARIABLE_SHAPE ? walk->words[1] : 0;
		slot = ruby_follow(walk, walk->owner + 32) + 8ULL * (__u32)walk->words[2] - 8;
	} else {
		slot = walk->variables + walk->variable++ * RUBY_ENTRY_BYTES + 16;
		id = ruby_follow(walk, slot - 8);
	}
	if (id && ruby_find_text(ruby_name_of(runtime, id)) &&
	    walk->text_size == 13U - walk->wants_attached &&
	    ruby_follow(walk, walk->text) ==
		    (walk->wants_attached ? RUBY_ATTACHED : RUBY_CLASSPATH))
		return ruby_take_variable(walk, ruby_follow(walk, slot));
	return --walk->variables_left ? RUBY_VARIABLE : RUBY_SEND;
}

/* Adds @text to the record. Of a long one the end says most. */
GLOBAL ruby_append(__u64 most)
{
	struct runtime_scratch *runtime = get_runtime_for(RUNTIME_RUBY);
	struct outgoing *out = get_outgoing();
	struct ruby_walk *walk;
	__u64 at, size;

	if (!runtime || !out)
		return false;
	walk = ruby_walk_of(runtime);
	at = walk->length;
	size = walk->text_size < most ? walk->text_size : most;
	walk->length += size;
	opaque(at);
	opaque(size);
	return at <= FUNCTION_TEXT_BYTES && size <= FUNCTION_TEXT_BYTES &&
	       read_user(out->function.data + at, size, walk->text + walk->text_size - size);
}

INLINE __u8 *ruby_record_end(const struct ruby_walk *walk, struct function_record *record)
{
	__u64 at = walk->length;

	opaque(at);
	return record->data + at % (4ULL * FUNCTION_TEXT_BYTES);
}

/*
 * The labels of a script and of a file that it requires are constants of the binary, whose page a
 * fork has not mapped until it touches it. Nothing else outside a method is of their lengths.
 */
INLINE bool ruby_write_top_label(struct ruby_walk *walk, struct function_record *record)
{
	__u64 *words = (__u64 *)record->data;

	words[0] = walk->text_size == 6 ? RUBY_MAIN_LABEL : RUBY_TOP_LABEL;
	words[1] = RUBY_TOP_LABEL_END;
	walk->length = walk->text_size;
	return walk->top_level && (walk->text_size == 6 || walk->text_size == 16);
}

/* The class goes between "block in " and the method. An anonymous one has a name like #<Class>. */
INLINE bool ruby_write_name(struct ruby_walk *walk, struct function_record *record)
{
	if (walk->label != walk->base_label) {
		__u64 base_size;

		if (!ruby_find_text(walk->base_label))
			return false;
		base_size = walk->text_size;
		if (!ruby_find_text(walk->label))
			return false;
		if (!walk->class_path || walk->text_size < base_size)
			return ruby_append(RUBY_PIECE_BYTES);
		walk->text_size -= base_size;
		if (!ruby_append(RUBY_PIECE_BYTES))
			return false;
	}
	if (ruby_find_text(walk->class_path) && (__u8)ruby_follow(walk, walk->text) != '#') {
		if (!ruby_append(RUBY_PIECE_BYTES))
			return false;
		*ruby_record_end(walk, record) = walk->singleton ? '.' : '#';
		walk->length++;
	}
	return ruby_find_text(walk->base_label) &&
	       (ruby_append(RUBY_PIECE_BYTES) || ruby_write_top_label(walk, record));
}

/* Sets @last_id. */
GLOBAL ruby_hash_record(void)
{
	struct runtime_scratch *runtime = get_runtime_for(RUNTIME_RUBY);
	struct outgoing *out = get_outgoing();
	struct ruby_walk *walk;
	__u64 hash;

	if (!runtime || !out)
		return 0;
	walk = ruby_walk_of(runtime);
	__builtin_memset(ruby_record_end(walk, &out->function), 0, 8);
	hash = hash_mix(settings.seed + out->function.sizes[0], walk->first_line);
	for (__u64 at = 0; at < 2ULL * FUNCTION_TEXT_BYTES && at < afresh(walk->length); at += 8)
		hash = hash_mix(hash, *(const __u64 *)(out->function.data + at));
	walk->last_id = function_id(hash);
	return 0;
}

/* Leaves @last_id nameless if any part but the file's characters cannot be read. */
INLINE void ruby_name_frame(struct runtime_scratch *runtime, struct function_record *record)
{
	struct ruby_walk *walk = ruby_walk_of(runtime);
	__u64 *sent;

	walk->length = 0;
	if (!ruby_write_name(walk, record))
		return;
	record->sizes[0] = walk->length;
	if (ruby_find_text(walk->path) && !ruby_append(FUNCTION_TEXT_BYTES))
		walk->length = record->sizes[0];
	if (walk->unread || (settings.sleepers && pages.wanted))
		return;
	record->sizes[1] = walk->length - record->sizes[0];
	record->sizes[2] = record->widths[0] = record->widths[1] = 0;
	record->format = RUBY_LINE_FORMAT;
	record->first_line = walk->first_line;
	ruby_hash_record();
	sent = seen_slot(walk->last_id);
	if (!sent || (*sent != interval_mark(walk->last_id, runtime->epoch) &&
		      !send_function(runtime, record, walk->last_id)))
		return;
	*sent = interval_mark(walk->last_id, runtime->epoch);
	ruby_remember(walk);
}
