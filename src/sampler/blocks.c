#include "sampler/blocks.h"

#include <bpf/bpf.h>

#define BATCH 1024

struct sweep {
	const struct program *program;
	const change_vec *unmapped;
	size_t whole; /* so many of those, at the front, are whole address spaces */
	uint64_t page;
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

static void sweep_block(void *context, const struct block_key *key, const struct block *held)
{
	const struct sweep *sweep = context;
	const struct program *program = sweep->program;
	/* Only a whole address space can take a block that is no mapping. */
	size_t count = key->address % sweep->page ? sweep->whole : sweep->unmapped->len;
	struct block block = *held;

	for (size_t i = 0; i < count && block.size; i++)
		cut(&block, &sweep->unmapped->at[i]);
	/* The kernel side may have let go of it meanwhile, so both calls may fail. */
	if (!block.size && !bpf_map_delete_elem(program->blocks, key))
		__atomic_sub_fetch(&program->controls->live_blocks, 1, __ATOMIC_RELAXED);
	else if (block.size && block.size != held->size)
		bpf_map_update_elem(program->blocks, key, &block, BPF_EXIST);
}

static int compare_ranges(const void *a, const void *b)
{
	return COMPARE(((const struct process_change *)a)->start,
		       ((const struct process_change *)b)->start);
}

struct error *blocks_sweep(const struct program *program, change_vec *unmapped)
{
	struct sweep sweep = { program, unmapped, .page = sysconf(_SC_PAGESIZE) };

	if (!unmapped->len)
		return NULL;
	vec_sort(unmapped, compare_ranges);
	while (sweep.whole < unmapped->len && !unmapped->at[sweep.whole].start)
		sweep.whole++;
	TRY(blocks_visit(program, sweep_block, &sweep));
	unmapped->len = 0;
	return NULL;
}
