/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Hands a walk that met a file with no table to userspace. A walk reads only return addresses and
 * saved frame pointers, so only the words that could be one are copied: those that point into
 * code, with that code's mapping, and those that point further up the stack.
 */
#pragma once

#include "unwind.h"

#define LOWEST_MAPPING 0x10000ULL
#define MAX_SCAN_MISSES 128
#define WINDOWS_PER_LOOP 32

INLINE struct deferred_record *get_copy(void)
{
	return array_at(&copies, 0);
}

/* Whether @word points into code. Adds the mapping to the copy if so. */
GLOBAL scan_word(__u64 word)
{
	struct deferred_record *copy = get_copy();
	struct scratch *scratch = get_scratch();
	enum vma_result result;
	__u64 mappings, skipped;
	struct range range;

	if (!scratch || !copy)
		return false;
	for (__u32 i = 0; i < SKIPPED_RANGES && i < afresh(scratch->scan.skipped_count); i++)
		if (word >= scratch->scan.skipped[i].start && word < scratch->scan.skipped[i].end)
			return false;
	for (__u32 i = 0; i < MAX_COPY_MAPPINGS && i < afresh(copy->mapping_count); i++)
		if (word >= copy->mappings[i].start && word < copy->mappings[i].end)
			return true;
	mappings = afresh(copy->mapping_count);
	skipped = afresh(scratch->scan.skipped_count);
	if (mappings >= MAX_COPY_MAPPINGS || skipped >= MAX_SCAN_MISSES) {
		copy->partial = true;
		return false;
	}

	result = look_up_vma(word);
	if (result == VMA_FOUND && identify_code()) {
		copy->mapping_count = mappings + 1;
		opaque(mappings);
		copy->mappings[mappings % MAX_COPY_MAPPINGS] = scratch->found.mapping;
		return true;
	}
	range = (struct range){ scratch->found.mapping.start, scratch->found.mapping.end };
	scratch->scan.skipped_count = skipped + 1;
	opaque(skipped);
	scratch->scan.skipped[skipped % SKIPPED_RANGES] =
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
	struct scratch *scratch = get_scratch();
	__u64 count;

	if (!scratch || !copy || address < copy->start || address >= copy->end)
		return 0;
	if (word >= copy->start && word < scratch->scan.stack_end ? word <= address :
								    !scan_word(word))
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

/* False once the copy has reached its end. */
GLOBAL copy_window(void)
{
	struct deferred_record *copy = get_copy();
	struct scratch *scratch = get_scratch();
	__u64 address;

	if (!scratch || !copy || scratch->scan.next >= copy->end)
		return false;
	address = scratch->scan.next;
	scratch->scan.next += WINDOW_SIZE;
	/* A large frame may have pages that were never touched. */
	if (!load_window(scratch, address))
		return true;
	for (__u64 i = 0; i < WINDOW_SIZE / 8; i++) {
		__u64 word = without_signature(scratch->window[i]);

		if (word - LOWEST_MAPPING < (1ULL << COPY_VALUE_BITS) - LOWEST_MAPPING)
			copy_word(address + 8 * i, word);
	}
	return true;
}

GLOBAL copy_windows(void)
{
	for (int i = 0; i < WINDOWS_PER_LOOP; i++)
		if (!copy_window())
			return false;
	return true;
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

/* Expects the sample's first registers back in the walk. False if the sample stays ours. */
GLOBAL scan_stack(void)
{
	struct deferred_record *copy = get_copy();
	struct scratch *scratch = get_scratch();
	__u64 sp, end;

	if (!scratch || !copy || copy_budget <= 0 || !ring_takes_copies())
		return false;
	sp = scratch->walk.regs.at[REG_SP];
	end = find_stack_end(scratch, sp);
	if (!end)
		return false;
	copy->type = RECORD_DEFERRED;
	copy->start = (sp - RED_ZONE) & ~7ULL;
	copy->end = end - copy->start > MAX_COPY_BYTES ? copy->start + MAX_COPY_BYTES : end;
	copy->cpu = bpf_get_smp_processor_id();
	copy->part = 0;
	copy->partial = false;
	copy->word_count = copy->mapping_count = 0;
	copy->kernel_depth = scratch->kernel_depth;
	/* The helper is a shorter memcpy than clang's, and cannot fail on a map's memory. */
	bpf_probe_read_kernel(&copy->regs, sizeof(copy->regs), &scratch->walk.regs);
	bpf_probe_read_kernel(copy->kernel, sizeof(copy->kernel), scratch->kernel);

	scratch->scan.skipped_count = 0;
	scratch->scan.stack_end = end;
	scratch->scan.next = copy->start & ~(WINDOW_SIZE - 1ULL);
	scan_word(scratch->walk.regs.pc);
	scan_word(without_signature(scratch->walk.regs.at[REG_LOOSE_RA]));
	for (int i = 0; i <= MAX_COPY_BYTES / WINDOW_SIZE / WINDOWS_PER_LOOP && copy_windows(); i++)
		continue;
	__sync_fetch_and_add(&copy_budget, -(__s64)(copy->end - copy->start +
						    offsetof(struct deferred_record, words)));
	return true;
}

INLINE bool send_scan(struct scratch *scratch, bool interpreted)
{
	struct deferred_record *copy = get_copy();

	if (!copy)
		return false;
	bpf_probe_read_kernel(&copy->key, sizeof(copy->key), &scratch->key);
	copy->interpreted = interpreted;
	return send_part(copy, true);
}
