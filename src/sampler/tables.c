#include "sampler/tables.h"

#include <bpf/bpf.h>
#include <sys/mman.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "unwind/builder.h"

#define CELL sizeof(union pool_cell)
#define CHUNK_BYTES (POOL_CHUNK_CELLS * CELL)

static struct error *add_chunk(struct tables *tables)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE);
	autoclose int fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, "tally_tables", sizeof(__u32), CELL,
					  POOL_CHUNK_CELLS, &options);
	void *mapped = fd < 0 ? MAP_FAILED :
				mmap(NULL, CHUNK_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (mapped == MAP_FAILED)
		return error_os(errno, "allocate 4 MiB for unwind tables");
	if (bpf_map_update_elem(tables->program->pool, &tables->chunk_count, &fd, BPF_ANY)) {
		int code = errno;

		munmap(mapped, CHUNK_BYTES);
		return error_os(code, "give the BPF program its unwind tables");
	}
	if (!tables->chunk_count)
		tables->first_chunk = take_fd(&fd);
	tables->chunks[tables->chunk_count++] = mapped;
	return NULL;
}

struct error *tables_init(struct tables *tables, const struct program *program, warn_fn *warn)
{
	*tables = (struct tables){ .program = program,
				   .warn = warn,
				   .by_file = TABLE_OF(struct unwind_table),
				   .by_content = TABLE_OF(struct unwind_table) };
	return add_chunk(tables);
}

void tables_free(struct tables *tables)
{
	if (tables->chunk_count)
		close_fd(&tables->first_chunk);
	while (tables->chunk_count)
		munmap(tables->chunks[--tables->chunk_count], CHUNK_BYTES);
	table_free(&tables->by_file);
	table_free(&tables->by_content);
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

static void warn_once(struct tables *tables, const char *what)
{
	if (!tables->warned)
		warn_with(tables->warn,
			  "%s; stacks through binaries not seen so far may be truncated", what);
	tables->warned = true;
}

static bool make_room(struct tables *tables, uint64_t cells)
{
	while (tables->cells_used + cells > (uint64_t)tables->chunk_count * POOL_CHUNK_CELLS) {
		struct error *error =
			tables->cells_used + cells > (uint64_t)POOL_CHUNKS * POOL_CHUNK_CELLS ?
				error_new("the unwind tables have reached their limit of 512 MiB") :
				add_chunk(tables);

		if (error) {
			warn_once(tables, error->message);
			error_free(error);
			return false;
		}
	}
	return true;
}

/* Reads of the pool are checked, not the words, so a bad table spoils only its own walks. */
static void store(struct tables *tables, struct cursor table, struct unwind_table *place)
{
	uint64_t hash = XXH3_64bits_withSeed(table.data, table.size, tables->program->seed), cells;
	struct unwind_table *known = table_put(&tables->by_content, &hash, sizeof(hash));
	struct table_header header;

	if (!known || !table_header_read(&table, &header))
		return;
	cells = howmany(cursor_left(&table), CELL);
	if (!known->buckets || !transfer(tables, known->rules, table, false)) {
		if (!make_room(tables, cells) || !transfer(tables, tables->cells_used, table, true))
			return;
		known->rules = tables->cells_used;
		known->buckets = header.buckets;
		tables->cells_used += cells;
	}
	*place = table_placed(&header, known->rules);
}

struct error *tables_install(struct tables *tables, uint64_t file, enum file_state state,
			     struct cursor table)
{
	struct unwind_table *place = table_put(&tables->by_file, &file, sizeof(file));

	if (!place)
		return error_nomem();
	*place = (struct unwind_table){ .state = state };
	store(tables, table, place);
	if (tables->by_content.failed)
		return error_nomem();
	/* If the map is full, this file's walks go on being finished in userspace. */
	if (!bpf_map_update_elem(tables->program->files, &file, place, BPF_ANY))
		return NULL;
	if (errno != E2BIG)
		return error_os(errno, "give the BPF program an unwind table");
	warn_once(tables, "more binaries have run than the kernel side has room for");
	return NULL;
}

struct unwind_table tables_find(const struct tables *tables, uint64_t file)
{
	const struct unwind_table *place = table_get(&tables->by_file, &file, sizeof(file));

	return place ? *place : (struct unwind_table){ .state = FILE_PENDING };
}
