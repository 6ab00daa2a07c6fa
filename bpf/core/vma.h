/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * From an address to a file, by reading the kernel's tree of mappings without a lock.
 * A node may die while it is read, so only the mapping that comes out is trusted, after checks.
 */
#pragma once

#include "core/state.h"

#define MAPLE_MAX_HEIGHT 8
#define MAPLE_NODE_MASK 255ULL
#define RB_MAX_HEIGHT 40 /* holds for a million mappings */

enum vma_result {
	VMA_FOUND,
	VMA_GAP,
	VMA_RACE,
};

/* Reads a node, narrows the range to its slot for @address, and returns that slot's entry. */
INLINE __u64 maple_descend(struct found_vma *found, __u64 entry, __u64 address)
{
	__u32 type = entry >> 3 & 15;
	__u64 pivots = type == maple_arange_64 ? 9 : 15, i;

	if (type < maple_leaf_64 || type > maple_arange_64 ||
	    bpf_probe_read_kernel(found->node, sizeof(found->node),
				  (void *)(entry & ~MAPLE_NODE_MASK)))
		return 1; /* no valid node or mapping is odd */
	/* A node is its parent, its pivots, then its slots. Pivots past the last are zero. */
	for (i = 0; i < pivots; i++) {
		__u64 pivot = found->node[1 + i];

		if (!pivot && i)
			break;
		if (pivot >= address) {
			found->mapping.end = pivot + 1;
			break;
		}
		found->mapping.start = pivot + 1;
	}
	i += 1 + pivots;
	opaque(i);
	return found->node[i & 31];
}

/* Both searches give a mapping, 0 for a gap, or an odd number, and narrow the range to it. */
INLINE __u64 maple_search(struct found_vma *found, __u64 address)
{
	struct mm_struct *mm = found->mm;
	__u64 entry = (__u64)BPF_CORE_READ(mm, mm_mt.ma_root);

	for (int height = 0; height < MAPLE_MAX_HEIGHT && !(entry & 1); height++) {
		bool leaf = (entry >> 3 & 15) == maple_leaf_64;

		entry = maple_descend(found, entry, address);
		if (leaf)
			return entry;
	}
	return 1;
}

INLINE __u64 rb_search(struct found_vma *found, __u64 address)
{
	struct mm_struct___before_6_1 *mm = (void *)found->mm;
	struct rb_node *node = BPF_CORE_READ(mm, mm_rb.rb_node);

	for (int height = 0; height < RB_MAX_HEIGHT && node; height++) {
		struct vm_area_struct *vma =
			(void *)container_at(node, struct vm_area_struct___before_6_1, vm_rb);
		__u64 start = BPF_CORE_READ(vma, vm_start), end;

		if (address < start) {
			found->mapping.end = start;
			node = BPF_CORE_READ(node, rb_left);
			continue;
		}
		end = BPF_CORE_READ(vma, vm_end);
		found->mapping.start = address < end ? start : end;
		if (address < end)
			return (__u64)vma;
		node = BPF_CORE_READ(node, rb_right);
	}
	return !!node;
}

/* Sets @found->vma, and the range of the mapping or of the gap around @address. */
INLINE enum vma_result vma_find(struct found_vma *found, __u64 address)
{
	struct mm_struct *mm = found->mm;
	struct vm_area_struct *vma;
	__u64 entry;

	found->mapping.start = 0;
	found->mapping.end = ~0ULL;
	entry = bpf_core_field_exists(mm->mm_mt) ? maple_search(found, address) :
						   rb_search(found, address);
	if (entry & 1)
		return VMA_RACE;
	if (!entry)
		return VMA_GAP;
	vma = (struct vm_area_struct *)entry;
	found->vma = vma;
	found->mapping.end = BPF_CORE_READ(vma, vm_end);
	found->mapping.bias =
		found->mapping.start - (BPF_CORE_READ(vma, vm_pgoff) << settings.page_shift);
	found->file = BPF_CORE_READ(vma, vm_file);
	/* A split moves the start before the offset; the tree then disagrees about the start. */
	if (BPF_CORE_READ(vma, vm_start) != found->mapping.start || address >= found->mapping.end ||
	    BPF_CORE_READ(vma, vm_mm) != mm)
		return VMA_RACE;
	return VMA_FOUND;
}

/* vma_find() into the scratch space. */
GLOBAL look_up_vma(__u64 address)
{
	struct scratch *scratch = get_scratch();

	return scratch ? (int)vma_find(&scratch->found, address) : VMA_RACE;
}
