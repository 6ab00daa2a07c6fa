/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The state of Ruby's walker, and the objects that it reads. */
#pragma once

#include "core/process.h"
#include "runtime/ruby/layout.h"

#define RUBY_STRUCT_WORDS 32
#define RUBY_OBJECT_BYTES 40 /* the smallest slot of the heap */
#define RUBY_WINDOW 1120
#define RUBY_MAX_TEXT (1 << 20)

/* In the flags with which each object begins. */
#define RUBY_TYPE_MASK 0x1f
#define RUBY_CLASS_TYPE 2
#define RUBY_MODULE_TYPE 3
#define RUBY_STRING_TYPE 5
#define RUBY_ARRAY_TYPE 7
#define RUBY_MEMO_MASK 0xf01f
#define RUBY_SVAR_MEMO 0x201a
#define RUBY_METHOD_MEMO 0x601a
#define RUBY_ISEQ_MEMO 0x701a
#define RUBY_STRING_ON_HEAP 0x2000
#define RUBY_ARRAY_EMBEDDED 0x2000

#define RUBY_SYMBOLS_PER_ARRAY 512

enum ruby_step {
	RUBY_SEARCH = RUNTIME_STEP(RUNTIME_RUBY, RUNTIME_OWN),
	RUBY_GIVE_UP,
	RUBY_FRAME,
	RUBY_ANCHOR,
	RUBY_DESCRIBE,
	RUBY_CLASS,
	RUBY_VARIABLE,
	RUBY_SEND,
};

/* As rb_execution_context_t begins. Each fiber has one. */
struct ruby_context {
	__u64 stack, stack_words, frame, tag, interrupts, fiber, thread;
};

/* As rb_method_definition_t. */
struct ruby_definition {
	__u64 type;
	union {
		__u64 iseq, function;
	};
	__u64 unused[2], name, serial;
};

struct ruby_walk {
	__u64 word, words[RUBY_STRUCT_WORDS]; /* what was last read */
	bool unread;			      /* something that a name needs was out of reach */

	__u64 modules, module; /* the thread's vector of TLS blocks, and the index of the search */
	__u64 place_key;
	__u64 pointer_guard; /* with which glibc mangles a jmp_buf */
	struct ruby_context context;

	__u64 salt;
	__u64 frame, frames_end, tag, outer_tag;
	__u32 first, frames_left; /* @first is the count of frames that were found before ours */
	int spare_tags;		  /* how many more there are than runs: -1, 0 or 1 */
	bool repeated, unanchored, ending;
	__u64 window_start, window_end;
	__u64 window[RUBY_WINDOW / 8 + 8];
	__u64 values_start, values_end; /* the same for the values on the VM's stack */
	__u64 values[RUBY_WINDOW / 8 + 3];

	/* The present frame. */
	__u64 pc, iseq, flags, key;
	__u64 last_key, last_id, line;
	__u64 method, owner; /* its method entry, or 0 */
	struct ruby_definition definition;
	bool lasting; /* its code lives as long as @definition */

	/* Its name. */
	__u64 label, base_label, path, class_path;
	__u64 variable, variables, variables_left; /* the search for one of the class's */
	__u64 text, text_size;
	__u32 first_line, length;
	bool top_level, singleton, wants_attached;
};

_Static_assert(sizeof(struct ruby_walk) <= WALKER_BYTES, "it must fit the scratch space");

INLINE struct ruby_walk *ruby_walk_of(struct runtime_scratch *runtime)
{
	return (void *)runtime->walker;
}

INLINE const struct ruby_layout *ruby_layout_of(const struct runtime_scratch *runtime)
{
	return (const void *)runtime->info.layout;
}

INLINE bool ruby_read(struct ruby_walk *walk, __u64 size, __u64 address)
{
	opaque(size);
	if (size <= sizeof(walk->words) && read_user(walk->words, size, address))
		return true;
	walk->unread = true;
	return false;
}

/* Of what ruby_read() has read. */
INLINE __u64 ruby_word(const struct ruby_walk *walk, __u64 offset)
{
	offset /= 8;
	opaque(offset);
	return walk->words[offset % RUBY_STRUCT_WORDS];
}

INLINE __u64 ruby_follow(struct ruby_walk *walk, __u64 address)
{
	if (read_user(&walk->word, sizeof(walk->word), address))
		return walk->word;
	walk->unread = true;
	return 0;
}

/* Unlike nil, a number or any other value that is not on the heap. */
INLINE bool ruby_is_pointer(__u64 value)
{
	return value % 8 == 0 && value >= PAGE_BYTES && value <= settings.address_mask;
}

/* Reads the start of an object, and gives its flags, or 0. */
INLINE __u64 ruby_read_object(struct ruby_walk *walk, __u64 value)
{
	return ruby_is_pointer(value) && ruby_read(walk, RUBY_OBJECT_BYTES, value) ?
		       walk->words[0] :
		       0;
}

/* Sets @text and @text_size. False if it is no string. */
GLOBAL ruby_find_text(__u64 string)
{
	struct runtime_scratch *runtime = get_runtime_for(RUNTIME_RUBY);
	struct ruby_walk *walk;
	__u64 flags;

	if (!runtime)
		return false;
	walk = ruby_walk_of(runtime);
	flags = ruby_read_object(walk, string);
	walk->text = flags & RUBY_STRING_ON_HEAP ? walk->words[3] : string + 24;
	walk->text_size = walk->words[2];
	if (!(flags & RUBY_STRING_ON_HEAP) && ruby_layout_of(runtime)->version == 31) {
		walk->text = string + 16;
		walk->text_size = flags >> 14 & 31;
	}
	return (flags & RUBY_TYPE_MASK) == RUBY_STRING_TYPE && walk->text_size <= RUBY_MAX_TEXT;
}

/* Puts the element into @word. False if there is none. */
GLOBAL ruby_find_element(__u64 array, __u64 index)
{
	struct runtime_scratch *runtime = get_runtime_for(RUNTIME_RUBY);
	__u64 flags, length, elements;
	struct ruby_walk *walk;

	if (!runtime)
		return false;
	walk = ruby_walk_of(runtime);
	flags = ruby_read_object(walk, array);
	length = walk->words[2];
	elements = walk->words[4];
	if (flags & RUBY_ARRAY_EMBEDDED) {
		length = flags >> 15 & (ruby_layout_of(runtime)->version == 31 ? 3 : 127);
		elements = array + 16;
	}
	return (flags & RUBY_TYPE_MASK) == RUBY_ARRAY_TYPE && index < length &&
	       ruby_follow(walk, elements + 8 * index);
}

/* The string of an ID, or 0. The table is an array of arrays, with a string and a symbol for each.
 */
INLINE __u64 ruby_name_of(struct runtime_scratch *runtime, __u64 id)
{
	const struct ruby_layout *layout = ruby_layout_of(runtime);
	struct ruby_walk *walk = ruby_walk_of(runtime);
	__u64 serial = id > layout->last_operator ? id >> 4 : id;

	return ruby_find_element(ruby_follow(walk, runtime->base + layout->symbols + 16),
				 serial / RUBY_SYMBOLS_PER_ARRAY) &&
			       ruby_find_element(walk->word, serial % RUBY_SYMBOLS_PER_ARRAY * 2) ?
		       walk->word :
		       0;
}
