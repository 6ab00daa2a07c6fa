/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The memory of the thread that is walked. A sleeper's can be read only by the iterator's main
 * function, which alone holds a typed pointer to the task. So a read that finds no copy of its
 * page fails and asks for one, and sleepers.h repeats the walk.
 */
#pragma once

#include "state.h"

#define PAGE_BYTES 4096ULL /* no architecture's are smaller, and no read is longer */

/* A copy has the next page too, so that it serves any read that begins in the first. */
struct page_copy {
	__u8 bytes[2 * PAGE_BYTES];
};

ARRAY_MAP(page_copies, BPF_MAP_TYPE_ARRAY, struct page_copy, 1);

struct {
	__u64 address[PAGE_COPIES];
	__u16 readable[PAGE_COPIES];
	__u64 count;
	__u64 wanted; /* an address, or 0 */
} pages = { 0 };

/* The number of the copy that holds @size bytes from @address, or -1. */
GLOBAL find_page_copy(__u64 address, __u64 size)
{
	if (!settings.sleepers)
		return -1;
	for (__u32 i = 0; i < PAGE_COPIES && i < afresh(pages.count); i++)
		if (pages.address[i] == (address & ~(PAGE_BYTES - 1)))
			return address % PAGE_BYTES + size <= pages.readable[i] ? (int)i : -1;
	if (!pages.wanted)
		pages.wanted = address;
	return -1;
}

INLINE bool read_user(void *to, __u64 size, __u64 address)
{
	struct page_copy *copy;

	if (!settings.sleepers)
		return !bpf_probe_read_user(to, size, (void *)address);
	copy = array_at(&page_copies, find_page_copy(address, size));
	opaque(address);
	return copy && !bpf_probe_read_kernel(to, size, copy->bytes + address % PAGE_BYTES);
}

/* 0 if it cannot be read. */
INLINE __u64 read_user_word(__u64 address)
{
	__u64 word = 0;

	return read_user(&word, sizeof(word), address) ? word : 0;
}
