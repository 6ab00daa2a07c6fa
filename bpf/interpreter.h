/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What every interpreter's walker works with. runtime.h calls them. */
#pragma once

#include "memory.h"

#define KNOWN_THREADS 8192
#define BARE_STACKS 1024
#define KNOWN_FUNCTIONS 256
#define FRAME_WINDOW 512
#define NO_PAGE 1 /* not aligned, so never a page's address */

struct python_walk {
	__u64 interpreter, thread, previous; /* the search for the thread's state */
	struct {
		__u64 previous, next, interpreter;
	} links;		     /* as a state begins */
	__u64 word;		     /* what python_follow() read */
	__u64 torn_link, torn_state; /* the first place where the list made no sense, or 0 */
	__u64 frame, cframe;
	__u64 window_start, window_end; /* what @window holds */
	__u64 last_code, last_id;	/* the frame before, which recursion repeats */
	__u64 last_file, file_hash;
	__u64 text_hash, text_address; /* what python_read_text() found */
	__u32 text_size, text_width;
	__u64 code_words[PYTHON_STRUCT_BYTES / 8];
	__u64 text_words[PYTHON_TEXT_BYTES / 8 + 1];
	__u64 window[(FRAME_WINDOW + PYTHON_STRUCT_BYTES) / 8];
};

/* It is touched only by samples that have met a runtime's binary. */
struct runtime_scratch {
	__u64 info_of; /* the file, and the version of the files, that @info is of */
	struct runtime_info info;
	__u64 base;   /* what the loader has added to that binary's addresses */
	__u64 seed;   /* of function ids: forks share it, and other processes do not */
	__u64 native; /* identifies the native stack if that is whole, and is 0 otherwise */
	__u32 epoch;
	struct placing placing;
	union {
		struct python_walk python;
	};
	__u64 sent[KNOWN_FUNCTIONS]; /* marks, as in the map of what is seen, which is far colder */
	struct interpreted found;
	struct function_record function;
};

/*
 * Where a thread's state was last found, on any CPU: the search is linear in a process's threads.
 * CPUs may tear an entry, and it is checked before each use.
 */
struct known_thread {
	__u64 key, state;
};

ARRAY_MAP(known_threads, BPF_MAP_TYPE_ARRAY, struct known_thread, KNOWN_THREADS);
/* Native stacks under which searches have found no state, each plus how many did in a row. */
ARRAY_MAP(bare_stacks, BPF_MAP_TYPE_ARRAY, __u64, BARE_STACKS);
ARRAY_MAP(runtime_scratches, BPF_MAP_TYPE_PERCPU_ARRAY, struct runtime_scratch, 1);
HASH_MAP(runtimes, __u64, struct runtime_info, MAX_RUNTIMES);

INLINE struct runtime_scratch *get_runtime(void)
{
	return array_at(&runtime_scratches, 0);
}

/* Has a sleeper's walk repeated with a fresh copy of that page. */
INLINE void copy_page_again(__u64 address)
{
	__u64 number = find_page_copy(address, 0);

	opaque(number);
	if (number >= PAGE_COPIES)
		return;
	pages.address[number] = NO_PAGE;
	pages.wanted = address;
}

INLINE void add_interpreted(struct runtime_scratch *runtime, __u64 file, __u64 offset)
{
	__u64 count = runtime->found.count;

	opaque(count);
	if (count >= MAX_INTERPRETED_FRAMES) {
		runtime->found.stop = STOP_DEPTH;
		return;
	}
	runtime->found.frames[count] = (struct frame){ file, offset };
	runtime->found.count = count + 1;
}

INLINE __u64 function_id(__u64 hash)
{
	return hash >> 2 | FILE_INTERPRETED;
}

/* Sends @runtime->function, whose data the walker has filled in. */
INLINE bool send_function(struct runtime_scratch *runtime, __u64 id)
{
	struct function_record *record = &runtime->function;
	__u64 size = offsetof(struct function_record, data) + record->sizes[0] + record->sizes[1] +
		     record->sizes[2];

	record->type = RECORD_FUNCTION;
	record->kind = runtime->info.kind;
	record->id = id;
	opaque(size);
	return size <= sizeof(*record) &&
	       !bpf_ringbuf_output(&ring, record, size, wake_flag(false));
}
