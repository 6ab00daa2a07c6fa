/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * From an address to a file, by reading the kernel's maple tree of mappings without a lock.
 * A node may die while it is read, so only the mapping that comes out is trusted, after checks.
 */
#pragma once

#include "state.h"

#define MAPLE_MAX_HEIGHT 8
#define MAPLE_NODE_MASK 255ULL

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

/* Sets @found->vma, and the range of the mapping or of the gap around @address. */
INLINE enum vma_result vma_find(struct found_vma *found, __u64 address)
{
	struct mm_struct *mm = found->mm;
	__u64 entry = (__u64)BPF_CORE_READ(mm, mm_mt.ma_root);
	struct vm_area_struct *vma;
	bool leaf = false;

	found->mapping.start = 0;
	found->mapping.end = ~0ULL;
	for (int height = 0; height < MAPLE_MAX_HEIGHT && !leaf; height++) {
		leaf = (entry >> 3 & 15) == maple_leaf_64;
		entry = maple_descend(found, entry, address);
		if (entry & 1)
			return VMA_RACE;
	}
	if (!leaf)
		return VMA_RACE;
	if (!entry)
		return VMA_GAP;
	vma = (struct vm_area_struct *)entry;
	found->vma = vma;
	found->mapping.end = BPF_CORE_READ(vma, vm_end);
	found->mapping.bias = found->mapping.start - (BPF_CORE_READ(vma, vm_pgoff) << PAGE_SHIFT);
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
