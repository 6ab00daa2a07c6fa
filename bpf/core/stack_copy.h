/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Hands a walk that met a file with no table to userspace. A walk reads only return addresses and
 * saved frame pointers, so only the words that could be one are copied: those that point into
 * code, with that code's mapping, and those that point further up the stack. A runtime's step reads
 * more, so from the first sign of generated code on all words are copied that could be an address.
 */
#pragma once

#include "core/native.h"
#include "core/regs.h"

#define LOWEST_MAPPING 0x10000ULL
#define MAX_COPY_MISSES 1024 /* a browser's stack points into hundreds of mappings */

/* A sleeper can wait for its tables. */
INLINE struct deferred_record *get_copy(void)
{
	return settings.sleepers ? NULL : own_entry(&copies);
}

/*
 * Whether a walk could need @word, which lies at @address, or with 0 is a register's. If it points
 * into code, that mapping is added to the copy.
 */
GLOBAL is_needed(__u64 address, __u64 word)
{
	struct deferred_record *copy = get_copy();
	struct scratch *scratch = get_scratch();
	enum vma_result result;
	__u64 mappings, skipped;
	struct range range;

	if (!scratch || !copy || (address && (address < copy->start || address >= copy->end)))
		return false;
	if (address && word >= copy->start && word < scratch->copying.stack_end)
		return word > address;
	for (__u32 i = 0; i < SKIPPED_RANGES && i < afresh(scratch->copying.skipped_count); i++)
		if (word >= scratch->copying.skipped[i].start &&
		    word < scratch->copying.skipped[i].end)
			return false;
	for (__u32 i = 0; i < MAX_COPY_MAPPINGS && i < afresh(copy->mapping_count); i++)
		if (word >= copy->mappings[i].start && word < copy->mappings[i].end)
			return true;
	mappings = afresh(copy->mapping_count);
	skipped = afresh(scratch->copying.skipped_count);
	if (mappings >= MAX_COPY_MAPPINGS || skipped >= MAX_COPY_MISSES) {
		copy->partial = true;
		return false;
	}

	result = look_up_code(scratch, word);
	if (result == VMA_FOUND && identify_code()) {
		copy->mapping_count = mappings + 1;
		opaque(mappings);
		copy->mappings[mappings % MAX_COPY_MAPPINGS] = *found_code(&scratch->found);
		return true;
	}
	range = (struct range){ scratch->found.mapping.start, scratch->found.mapping.end };
	scratch->copying.skipped_count = skipped + 1;
	opaque(skipped);
	scratch->copying.skipped[skipped % SKIPPED_RANGES] =
		result == VMA_RACE ? (struct range){ 0 } : range;
	return false;
}

/* Half of the ring is kept for the records whose loss would lose samples. */
INLINE bool ring_takes_copies(void)
{
	return ring_used() <= settings.ring_size / 2;
}

INLINE bool send_part(struct deferred_record *copy, bool last)
{
	__u64 size = offsetof(struct deferred_record, words) + copy->word_count * sizeof(__u64);

	copy->last = last;
	opaque(size);
	return size <= sizeof(*copy) && !bpf_ringbuf_output(&ring, copy, size, wake_flag(false));
}

GLOBAL copy_word(__u64 address, __u64 word)
{
	struct deferred_record *copy = get_copy();
	__u64 count;

	if (!copy || address < copy->start || address >= copy->end)
		return 0;
	count = copy->word_count;
	opaque(count);
	if (count >= MAX_COPY_WORDS) {
		if (copy->part + 1 >= MAX_COPY_PARTS || !ring_takes_copies() ||
		    !send_part(copy, false)) {
			copy->end = address;
			return 0;
		}
		copy->part++;
		count = 0;
	}
	copy->words[count] = (address - copy->start) / 8 << COPY_VALUE_BITS | word;
	copy->word_count = count + 1;
	return 0;
}

/* Copies what is needed of one window of the stack. */
GLOBAL step_copy(void)
{
	struct deferred_record *copy = get_copy();
	struct scratch *scratch = get_scratch();

	if (!scratch || !copy)
		return STEP_DONE;
	if (scratch->copying.next >= copy->end) {
		__sync_fetch_and_add(&controls.copy_budget,
				     -(__s64)(copy->end - copy->start +
					      offsetof(struct deferred_record, words)));
		return after_native_frames(scratch);
	}
	scratch->copying.next += WINDOW_SIZE;
	/* A large frame may have pages that were never touched. */
	if (!load_window(scratch, scratch->copying.next - WINDOW_SIZE))
		return STEP_COPY;
	for (__u64 i = 0; i < WINDOW_SIZE / 8; i++) {
		__u64 word = without_signature(scratch->window[i]), address;

		if (word >> COPY_VALUE_BITS)
			continue;
		address = afresh(scratch->window_address) + 8 * i;
		if ((word >= LOWEST_MAPPING && is_needed(address, word)) ||
		    afresh(scratch->met.generated))
			copy_word(address, word);
	}
	return STEP_COPY;
}

/* The stack reaches to the end of its mapping or, for the first thread, to its arguments. */
INLINE __u64 find_stack_end(struct scratch *scratch, __u64 sp)
{
	struct mm_struct *mm = scratch->found.mm;
	__u64 first_frame = BPF_CORE_READ(mm, start_stack);

	if (look_up_vma(sp) != VMA_FOUND)
		return 0;
	return first_frame >= sp && first_frame < scratch->found.mapping.end ?
		       first_frame + 8 :
		       scratch->found.mapping.end;
}

/* If no copy can be made, the sample is counted as far as it has come. */
GLOBAL step_begin_copy(void)
{
	struct deferred_record *copy = get_copy();
	struct scratch *scratch = get_scratch();
	__u64 sp, end;

	if (!scratch || !copy)
		return STEP_DONE;
	number_regs(&scratch->walk.regs, &scratch->regs);
	sp = scratch->walk.regs.at[REG_SP];
	end = controls.copy_budget > 0 && ring_takes_copies() ? find_stack_end(scratch, sp) : 0;
	if (!end)
		return after_native_frames(scratch);
	scratch->copied = true;
	copy->type = RECORD_DEFERRED;
	copy->start = (sp - RED_ZONE) & ~7ULL;
	copy->end = end - copy->start > MAX_COPY_BYTES ? copy->start + MAX_COPY_BYTES : end;
	copy->cpu = own_number();
	copy->part = 0;
	copy->partial = false;
	copy->word_count = copy->mapping_count = 0;
	copy->kernel_depth = scratch->kernel_depth;
	/* The helper is a shorter memcpy than clang's, and cannot fail on a map's memory. */
	bpf_probe_read_kernel(&copy->regs, sizeof(copy->regs), &scratch->walk.regs);
	bpf_probe_read_kernel(copy->kernel, sizeof(copy->kernel), scratch->kernel);

	scratch->copying.skipped_count = 0;
	scratch->copying.stack_end = end;
	scratch->copying.next = copy->start & ~(WINDOW_SIZE - 1ULL);
	is_needed(0, scratch->walk.regs.pc);
	is_needed(0, without_signature(scratch->walk.regs.at[REG_LOOSE_RA]));
	return STEP_COPY;
}

INLINE bool send_copy(struct scratch *scratch, bool interpreted)
{
	struct deferred_record *copy = get_copy();

	if (!copy)
		return false;
	bpf_probe_read_kernel(&copy->key, sizeof(copy->key), &scratch->key);
	copy->weight = scratch->weight;
	copy->events = scratch->events;
	copy->interpreted = interpreted;
	return send_part(copy, true);
}
