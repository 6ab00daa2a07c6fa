#include "catalogue/tables.h"

#include <bpf/bpf.h>
#include <sys/mman.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "unwind/builder.h"

#define CELL sizeof(union pool_cell)
#define CHUNK_BYTES (POOL_CHUNK_CELLS * CELL)

struct stored {
	struct cells cells;
	uint32_t users;
};

static bool add_hole(struct tables *tables, struct cells freed)
{
	size_t kept = 0;

	if (!vec_push(&tables->holes, freed))
		return false;
	vec_sort_by_key(&tables->holes);
	vec_each(hole, &tables->holes) {
		struct cells *last = kept ? &tables->holes.at[kept - 1] : NULL;

		if (last && last->first + last->count == hole->first)
			last->count += hole->count;
		else if (hole->count)
			tables->holes.at[kept++] = *hole;
	}
	tables->holes.len = kept;
	return true;
}

static struct error *add_chunk(struct tables *tables)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE);
	const struct program *program = tables->program;
	autoclose int fd = program ?
				   bpf_map_create(BPF_MAP_TYPE_ARRAY, "tally_tables", sizeof(__u32),
						  CELL, POOL_CHUNK_CELLS, &options) :
				   -1;
	void *mapped = program && fd < 0 ?
			       MAP_FAILED :
			       mmap(NULL, CHUNK_BYTES, PROT_READ | PROT_WRITE,
				    program ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS, fd, 0);

	if (mapped == MAP_FAILED)
		return error_os(errno, "allocate 4 MiB for unwind tables");
	if (program && bpf_map_update_elem(program->pool, &tables->chunk_count, &fd, BPF_ANY)) {
		int code = errno;

		munmap(mapped, CHUNK_BYTES);
		return error_os(code, "give the BPF program its unwind tables");
	}
	if (!tables->chunk_count)
		tables->first_chunk = take_fd(&fd);
	tables->chunks[tables->chunk_count] = mapped;
	return add_hole(tables, (struct cells){ (uint64_t)tables->chunk_count++ * POOL_CHUNK_CELLS,
						POOL_CHUNK_CELLS }) ?
		       NULL :
		       error_nomem();
}

struct error *tables_init(struct tables *tables, const struct program *program, uint64_t max_bytes)
{
	*tables = (struct tables){ .program = program,
				   .max_chunks = MIN(max_bytes / CHUNK_BYTES, POOL_CHUNKS),
				   .by_content = DICT_OF(struct stored) };
	return program ? add_chunk(tables) : NULL;
}

void tables_free(struct tables *tables)
{
	if (tables->chunk_count)
		close_fd(&tables->first_chunk);
	while (tables->chunk_count)
		munmap(tables->chunks[--tables->chunk_count], CHUNK_BYTES);
	dict_free(&tables->by_content);
	vec_free(&tables->holes);
}

struct error *tables_wait_for_programs(const struct tables *tables)
{
	const __u32 first = 0;

	/* The kernel waits for an RCU grace period after any update of a map of maps. */
	if (bpf_map_update_elem(tables->program->pool, &first, &tables->first_chunk, BPF_ANY))
		return error_os(errno, "wait for the BPF program");
	return NULL;
}

const union pool_cell *tables_cell(const struct tables *tables, uint32_t cell)
{
	uint32_t chunk = cell / POOL_CHUNK_CELLS;

	return chunk < tables->chunk_count ? &tables->chunks[chunk][cell % POOL_CHUNK_CELLS] : NULL;
}

/* Copies @words to the pool at @cell or, without @write, says whether they are there. */
static bool transfer(const struct tables *tables, uint32_t cell, struct cursor words, bool write)
{
	while (cursor_left(&words)) {
		size_t len = MIN(cursor_left(&words),
				 (POOL_CHUNK_CELLS - cell % POOL_CHUNK_CELLS) * CELL);
		void *at = (void *)tables_cell(tables, cell);
		const void *part = cursor_bytes(&words, len);

		if (!at || !part || (!write && memcmp(at, part, len) != 0))
			return false;
		if (write)
			memcpy(at, part, len);
		cell += len / CELL;
	}
	return true;
}

static struct error *allocate(struct tables *tables, uint64_t count, struct cells *cells)
{
	for (;;) {
		vec_each(hole, &tables->holes) {
			if (hole->count < count)
				continue;
			*cells = (struct cells){ hole->first, count };
			*hole = (struct cells){ hole->first + count, hole->count - count };
			return NULL;
		}
		if (tables->chunk_count >= tables->max_chunks ||
		    count > (uint64_t)tables->max_chunks * POOL_CHUNK_CELLS)
			return error_new("the unwind tables have reached their limit of %u MiB%s",
					 (unsigned int)(tables->max_chunks * CHUNK_BYTES / MIB),
					 tables->max_chunks < POOL_CHUNKS ?
						 ", a quarter of --max-memory" :
						 "");
		TRY(add_chunk(tables));
	}
}

/* Reads of the pool are checked, not the words, so a bad table spoils only its own walks. */
struct error *tables_store(struct tables *tables, struct cursor table, struct unwind_table *placed,
			   uint64_t *key)
{
	uint64_t hash = XXH3_64bits_withSeed(table.data, table.size,
					     tables->program ? tables->program->seed : 0);
	struct table_header header;
	struct stored *stored;

	if (!table_header_read(&table, &header))
		return NULL;
	do
		stored = dict_put(&tables->by_content, &(uint64_t){ ++hash }, sizeof(hash));
	while (stored && stored->users && !transfer(tables, stored->cells.first, table, false));
	if (!stored)
		return error_nomem();
	if (!stored->users) {
		TRY(allocate(tables, howmany(cursor_left(&table), CELL), &stored->cells));
		transfer(tables, stored->cells.first, table, true);
	}
	stored->users++;
	*placed = table_placed(&header, stored->cells.first);
	*key = hash;
	return NULL;
}

static bool is_used(void *context, const void *key, void *value)
{
	(void)context, (void)key;
	return ((const struct stored *)value)->users;
}

bool tables_release(struct tables *tables, uint64_t key)
{
	struct stored *stored = dict_get(&tables->by_content, &key, sizeof(key));

	return !stored || --stored->users || add_hole(tables, stored->cells);
}

bool tables_sweep(struct tables *tables)
{
	dict_retain(&tables->by_content, is_used, NULL);
	return !tables->by_content.failed;
}

bool tables_have_room(const struct tables *tables, uint64_t bytes)
{
	uint64_t end = (uint64_t)tables->chunk_count * POOL_CHUNK_CELLS;
	uint64_t to_come = (uint64_t)(tables->max_chunks - tables->chunk_count) * POOL_CHUNK_CELLS,
		 largest = to_come;

	vec_each(hole, &tables->holes)
		largest = MAX(largest,
			      hole->count + (hole->first + hole->count == end ? to_come : 0));
	return bytes <= largest * CELL;
}

uint64_t tables_bytes(const struct tables *tables)
{
	return tables->chunk_count * CHUNK_BYTES;
}
