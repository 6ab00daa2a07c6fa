/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The memory of the thread that is walked. A sleeper's can be read only by the iterator's main
 * function, which alone holds a typed pointer to the task. So a read that finds its page not yet
 * fetched fails and asks for it, and sleepers.h repeats the walk.
 */
#pragma once

#include "core/state.h"

#define PAGE_BYTES 4096ULL /* no architecture's are smaller, and no read is longer */

/* It has the next page too, so that it serves any read that begins in the first. */
struct fetched_page {
	__u8 bytes[2 * PAGE_BYTES];
};

ARRAY_MAP(fetched_pages, BPF_MAP_TYPE_ARRAY, struct fetched_page, 1);

struct {
	__u64 address[FETCHED_PAGES];
	__u16 readable[FETCHED_PAGES];
	__u64 count;
	__u64 wanted; /* an address, or 0 */
} pages = { 0 };

/* The number of the fetched page that holds @size bytes from @address, or -1. */
GLOBAL find_fetched_page(__u64 address, __u64 size)
{
	if (!settings.sleepers)
		return -1;
	for (__u32 i = 0; i < FETCHED_PAGES && i < afresh(pages.count); i++)
		if (pages.address[i] == (address & ~(PAGE_BYTES - 1)))
			return address % PAGE_BYTES + size <= pages.readable[i] ? (int)i : -1;
	if (!pages.wanted)
		pages.wanted = address;
	return -1;
}

INLINE bool read_user(void *to, __u64 size, __u64 address)
{
	struct fetched_page *page;

	if (!settings.sleepers)
		return !bpf_probe_read_user(to, size, (void *)address);
	page = array_at(&fetched_pages, find_fetched_page(address, size));
	opaque(address);
	return page && !bpf_probe_read_kernel(to, size, page->bytes + address % PAGE_BYTES);
}

/* 0 if it cannot be read. */
INLINE __u64 read_user_word(__u64 address)
{
	__u64 word = 0;

	return read_user(&word, sizeof(word), address) ? word : 0;
}
