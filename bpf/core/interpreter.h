/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the runtimes' walkers work with. process.h and runtime.h enter them. */
#pragma once

#include "core/memory.h"
#include "unwind/nearby.h"

#define KNOWN_FUNCTIONS 512
#define NEARBY_KINDS 2 /* of objects, which each walker numbers for itself */
#define WALKER_BYTES 3072
#define NO_PAGE 1 /* not aligned, so never a page's address */

/* It is touched only by samples that have met a runtime. */
struct runtime_scratch {
	__u64 info_of; /* the process, or the file and the version of the files, that @info is of */
	struct runtime_info info;
	__u64 base;   /* what the loader has added to that file's addresses */
	__u64 seed;   /* of function ids: forks share it, and other processes do not */
	__u64 native; /* identifies the native stack if that is whole, and is 0 otherwise */
	__u32 epoch;
	struct placing placing;
	__u64 walker[WALKER_BYTES / 8]; /* a struct of the runtime's own */
	__u64 sent[KNOWN_FUNCTIONS]; /* marks, as in the map of what is seen, which is far colder */
	struct nearby near[NEARBY_KINDS];
	struct interpreted found;
};

ARRAY_MAP(runtime_scratches, BPF_MAP_TYPE_PERCPU_ARRAY, struct runtime_scratch, 1);
HASH_MAP(runtimes, __u64, struct runtime_info, MAX_RUNTIMES);

/* NULL if no runtime is switched on. Old verifiers check even the functions that nothing calls. */
INLINE struct runtime_scratch *get_runtime(void)
{
	return settings.runtimes ? own_entry(&runtime_scratches) : NULL;
}

/* Each function of a walker begins with this, so that none of it is verified if it is off. */
INLINE struct runtime_scratch *get_runtime_for(enum runtime_kind kind)
{
	return settings.runtimes >> kind & 1 ? get_runtime() : NULL;
}

/* Makes @info, which may be NULL, the walker's. False if there is none. */
INLINE bool take_info(struct runtime_scratch *runtime, const struct runtime_info *info, __u64 of)
{
	if (!info || bpf_probe_read_kernel(&runtime->info, sizeof(*info), info))
		return false;
	runtime->info_of = of;
	return true;
}

STEP bool walk_read_memory(struct walk *walk, void *to, __u64 size, __u64 address)
{
	(void)walk;
	return read_user(to, size, address);
}

INLINE void forget_objects(struct runtime_scratch *runtime)
{
	for (int kind = 0; kind < NEARBY_KINDS; kind++)
		nearby_forget(&runtime->near[kind]);
}

INLINE const void *view_object(struct runtime_scratch *runtime, int kind, __u64 size, __u64 address)
{
	return nearby_view(NULL, &runtime->near[kind], size, address);
}

/* The same into *@to. False if it cannot be read. */
#define read_object(runtime, kind, to, address)                                         \
	({                                                                              \
		const __u64 *seen = view_object(runtime, kind, sizeof(*(to)), address); \
                                                                                        \
		if (seen)                                                               \
			__builtin_memcpy(to, seen, sizeof(*(to)));                      \
		!!seen;                                                                 \
	})

/* Has a sleeper's walk repeated with that page fetched anew. */
INLINE void fetch_page_again(__u64 address)
{
	__u64 number = find_fetched_page(address, 0);

	opaque(number);
	if (number >= FETCHED_PAGES)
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

/* Whether userspace has yet to hear of @id in this interval. */
INLINE bool is_unsent(struct runtime_scratch *runtime, __u64 id, __u32 sample_epoch)
{
	__u64 mark = interval_mark(id, sample_epoch), slot = id, *known, *sent;

	opaque(slot);
	known = &runtime->sent[slot % KNOWN_FUNCTIONS];
	sent = *known == mark ? NULL : seen_slot(id);
	if (sent && *sent != mark)
		return true;
	*known = mark;
	return false;
}

/* Sends @record, whose data the walker has filled in. */
INLINE bool send_function(const struct runtime_scratch *runtime, struct function_record *record,
			  __u64 id)
{
	__u64 size = offsetof(struct function_record, data) + record->sizes[0] + record->sizes[1] +
		     record->sizes[2];

	record->type = RECORD_FUNCTION;
	record->kind = runtime->info.kind;
	record->id = id;
	opaque(size);
	return size <= sizeof(*record) &&
	       !bpf_ringbuf_output(&ring, record, size, wake_flag(false));
}
