#include "sampler/blocks.h"

#include <bpf/bpf.h>

#define BATCH 1024

struct sweep {
	const struct program *program;
	const change_vec *unmapped;
	size_t whole; /* so many of those, at the front, are whole address spaces */
	uint64_t *lost;
};

struct error *blocks_visit(const struct program *program, block_visitor *visit, void *context)
{
	autofree struct block_key *keys = calloc(BATCH, sizeof(*keys));
	autofree struct block *blocks = calloc(BATCH, sizeof(*blocks));
	uint32_t position, *from = NULL;

	if (!keys || !blocks)
		return error_nomem();
	for (bool more = true; more; from = &position) {
		uint32_t got = BATCH;

		more = !bpf_map_lookup_batch(program->blocks, from, &position, keys, blocks, &got,
					     NULL);
		if (!more && errno != ENOENT)
			return error_os(errno, "read the blocks that are held");
		for (uint32_t i = 0; i < got; i++)
			visit(context, &keys[i], &blocks[i]);
	}
	return NULL;
}

/* False if the kernel side has let go of it meanwhile. */
static bool release(const struct program *program, const struct block_key *key)
{
	if (bpf_map_delete_elem(program->blocks, key))
		return false;
	__atomic_sub_fetch(&program->controls->live_blocks, 1, __ATOMIC_RELAXED);
	return true;
}

static void keep_part(const struct sweep *sweep, struct block block, struct block_key part,
		      uint64_t end)
{
	if (part.address >= end)
		return;
	block.size = end - part.address;
	if (!bpf_map_update_elem(sweep->program->blocks, &part, &block, BPF_NOEXIST))
		__atomic_add_fetch(&sweep->program->controls->live_blocks, 1, __ATOMIC_RELAXED);
	else
		++*sweep->lost;
}

/* Each part that is left becomes a block, as the holes between them may be mapped again. */
static void sweep_block(void *context, const struct block_key *key, const struct block *block)
{
	const struct sweep *sweep = context;
	/* Only a whole address space can take a block that is no mapping. */
	size_t count = key->mapped ? sweep->unmapped->len : sweep->whole;
	const uint64_t end = key->address + block->size;
	struct block_key rest = *key;

	for (size_t i = 0; i < count && rest.address < end; i++) {
		const struct process_change *range = &sweep->unmapped->at[i];

		if (range->pid != block->key.task.pid || range->time < block->since ||
		    MAX(range->start, rest.address) >= MIN(range->end, end))
			continue;
		if (rest.address == key->address && !release(sweep->program, key))
			return;
		keep_part(sweep, *block, rest, range->start);
		rest.address = range->end;
	}
	if (rest.address != key->address)
		keep_part(sweep, *block, rest, end);
}

static int compare_ranges(const void *left, const void *right)
{
	const struct process_change *a = left, *b = right;

	if (a->start != b->start)
		return COMPARE(a->start, b->start);
	return a->end != b->end ? COMPARE(a->end, b->end) : COMPARE(a->pid, b->pid);
}

/* A busy process unmaps the same few ranges all the time, and the latest stands for the others. */
static void sort_and_merge(change_vec *ranges)
{
	size_t kept = 0;

	vec_sort(ranges, compare_ranges);
	vec_each(range, ranges)
		if (kept && !compare_ranges(range, &ranges->at[kept - 1]))
			ranges->at[kept - 1].time = MAX(ranges->at[kept - 1].time, range->time);
		else
			ranges->at[kept++] = *range;
	ranges->len = kept;
}

struct error *blocks_sweep(const struct program *program, change_vec *unmapped, uint64_t *lost)
{
	struct sweep sweep = { program, unmapped, .lost = lost };

	if (!unmapped->len)
		return NULL;
	sort_and_merge(unmapped);
	while (sweep.whole < unmapped->len && !unmapped->at[sweep.whole].start)
		sweep.whole++;
	TRY(blocks_visit(program, sweep_block, &sweep));
	unmapped->len = 0;
	return NULL;
}
