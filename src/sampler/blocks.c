#include "sampler/blocks.h"

#include <bpf/bpf.h>

#define BATCH 1024

/* A hole leaves the block's extent as it is, and only takes from its size. */
static void cut(struct block *block, const struct process_change *range)
{
	uint64_t start = MAX(block->start, range->start), end = MIN(block->end, range->end);

	if (block->key.task.pid != range->pid || block->since > range->time || start >= end)
		return;
	block->size = end - start == block->end - block->start ?
			      0 :
			      block->size - MIN(block->size, end - start);
	if (start == block->start)
		block->start = end;
	else if (end == block->end)
		block->end = start;
}

/* The kernel side may have let go of it meanwhile, so both calls may fail. */
static void sweep_block(const struct program *program, const struct block_key *key,
			struct block block, const struct process_change *ranges, size_t count)
{
	uint64_t size = block.size;

	for (size_t i = 0; i < count && block.size; i++)
		cut(&block, &ranges[i]);
	if (!block.size && !bpf_map_delete_elem(program->blocks, key))
		__atomic_sub_fetch(&program->controls->live_blocks, 1, __ATOMIC_RELAXED);
	else if (block.size && block.size != size)
		bpf_map_update_elem(program->blocks, key, &block, BPF_EXIST);
}

static int compare_ranges(const void *a, const void *b)
{
	return COMPARE(((const struct process_change *)a)->start,
		       ((const struct process_change *)b)->start);
}

struct error *blocks_sweep(const struct program *program, change_vec *unmapped)
{
	autofree struct block_key *keys = calloc(BATCH, sizeof(*keys));
	autofree struct block *blocks = calloc(BATCH, sizeof(*blocks));
	uint64_t page = sysconf(_SC_PAGESIZE);
	uint32_t position, *from = NULL;
	size_t whole = 0;

	if (!keys || !blocks)
		return error_nomem();
	/* Only a whole address space can take a block that is no mapping. */
	vec_sort(unmapped, compare_ranges);
	while (whole < unmapped->len && !unmapped->at[whole].start)
		whole++;
	for (bool more = unmapped->len; more; from = &position) {
		uint32_t got = BATCH;

		more = !bpf_map_lookup_batch(program->blocks, from, &position, keys, blocks, &got,
					     NULL);
		if (!more && errno != ENOENT)
			return error_os(errno, "read the blocks that are held");
		for (uint32_t i = 0; i < got; i++)
			sweep_block(program, &keys[i], blocks[i], unmapped->at,
				    keys[i].address % page ? whole : unmapped->len);
	}
	unmapped->len = 0;
	return NULL;
}
