/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Hands a walk that met a file with no table to userspace: the registers, a copy of the stack,
 * and every executable mapping that a word of the copy points into.
 */
#pragma once

#include "regs.h"
#include "unwind.h"

#define LOWEST_MAPPING 0x10000ULL
#define USER_LIMIT (1ULL << 47)
#define MAX_SCAN_MISSES 96

GLOBAL scan_word(__u64 word)
{
	struct scratch *scratch = get_scratch();
	enum vma_result result;
	__u64 mappings, skipped;

	if (!scratch)
		return 0;
	skipped = scratch->scan.skipped_count;
	for (__u32 i = 0; i < SKIPPED_RANGES && i < skipped; i++)
		if (word >= scratch->scan.skipped[i].start && word < scratch->scan.skipped[i].end)
			return 0;
	mappings = scratch->scan.mapping_count;
	for (__u32 i = 0; i < MAX_COPY_MAPPINGS && i < mappings; i++)
		if (word >= scratch->scan.mappings[i].start && word < scratch->scan.mappings[i].end)
			return 0;
	if (mappings >= MAX_COPY_MAPPINGS || skipped >= MAX_SCAN_MISSES)
		return 0;

	result = look_up_vma(word);
	if (result == VMA_FOUND && identify_code()) {
		scratch->scan.mapping_count = mappings + 1;
		opaque(mappings);
		scratch->scan.mappings[mappings % MAX_COPY_MAPPINGS] = scratch->found.mapping;
	} else {
		struct range range = { scratch->found.mapping.start, scratch->found.mapping.end };

		scratch->scan.skipped_count = skipped + 1;
		opaque(skipped);
		scratch->scan.skipped[skipped % SKIPPED_RANGES] =
			result == VMA_RACE ? (struct range){ 0 } : range;
	}
	return 0;
}

/* Scans the window at @address, ignoring what lies below @lowest. */
GLOBAL scan_window(__u64 address, __u64 lowest)
{
	struct scratch *scratch = get_scratch();

	if (!scratch || !load_window(scratch, address))
		return 0;
	for (__u64 i = 0; i < WINDOW_SIZE / 8; i++) {
		__u64 word = scratch->window[i];

		if (word - LOWEST_MAPPING < USER_LIMIT && address + 8 * i >= lowest)
			scan_word(word);
	}
	return 0;
}

GLOBAL scan_stack(__u64 sp, __u64 end)
{
	__u64 address = sp & ~(WINDOW_SIZE - 1ULL);

	for (int i = 0; i < MAX_COPY_PAGES * COPY_PAGE / WINDOW_SIZE; i++) {
		opaque(address);
		if (address >= end)
			break;
		scan_window(address, sp);
		address += WINDOW_SIZE;
	}
	return 0;
}

/* The verifier wants the size of a reservation constant, so this is expanded for each @pages. */
INLINE bool send_copy(struct scratch *scratch, __u64 start, __u64 end, const __u32 pages)
{
	const __u64 size = sizeof(struct deferred_record) + (__u64)pages * COPY_PAGE;
	struct deferred_record *record = bpf_ringbuf_reserve(&ring, size, 0);

	if (!record)
		return false;
	record->type = RECORD_DEFERRED;
	record->pages_read = 0;
	record->address = start;
	record->kernel_depth = scratch->kernel_depth;
	record->mapping_count = scratch->scan.mapping_count;
	/* The helper is a shorter memcpy than clang's, and cannot fail on a map's memory. */
	bpf_probe_read_kernel(&record->task, sizeof(record->task), &scratch->key.task);
	bpf_probe_read_kernel(&record->regs, sizeof(record->regs), &scratch->walk.regs);
	bpf_probe_read_kernel(record->kernel, sizeof(record->kernel), scratch->kernel);
	bpf_probe_read_kernel(record->mappings, sizeof(record->mappings), scratch->scan.mappings);
	for (__u64 i = 0; i < pages && start + i * COPY_PAGE < end; i++)
		if (!bpf_probe_read_user((char *)(record + 1) + i * COPY_PAGE, COPY_PAGE,
					 (void *)(start + i * COPY_PAGE)))
			record->pages_read |= 1U << i;
	bpf_ringbuf_submit(record, wake_flag(false));
	__sync_fetch_and_add(&copy_budget, -size);
	return true;
}

/* Expects the sample's first registers back in the walk. False if the sample stays ours. */
GLOBAL defer_walk(void)
{
	struct scratch *scratch = get_scratch();
	__u64 sp, start, end, first_frame;
	struct mm_struct *mm;

	/* Half of the ring is kept for the records whose loss would lose samples. */
	if (!scratch || copy_budget <= 0 || ring_used() > settings.ring_size / 2)
		return false;
	sp = scratch->walk.regs.at[REG_SP];
	if (look_up_vma(sp) != VMA_FOUND)
		return false;
	mm = scratch->found.mm;
	start = (sp - RED_ZONE) & ~(COPY_PAGE - 1ULL);
	end = scratch->found.mapping.end;
	first_frame = BPF_CORE_READ(mm, start_stack);
	if (first_frame >= sp && first_frame < end)
		end = first_frame + 8;
	if (end - start > (__u64)MAX_COPY_PAGES * COPY_PAGE)
		end = start + (__u64)MAX_COPY_PAGES * COPY_PAGE;

	scratch->scan.mapping_count = 0;
	scratch->scan.skipped_count = 1;
	scratch->scan.skipped[0] = (struct range){ start, end };
	scan_word(scratch->walk.regs.pc);
	scan_stack(sp, end);
	scan_word(scratch->walk.regs.at[REG_DI]); /* vfork keeps its return address here */

	if (end - start <= 2ULL * COPY_PAGE)
		return send_copy(scratch, start, end, 2);
	if (end - start <= 6ULL * COPY_PAGE)
		return send_copy(scratch, start, end, 6);
	return send_copy(scratch, start, end, MAX_COPY_PAGES);
}
