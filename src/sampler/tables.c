#include "sampler/tables.h"

#include <bpf/bpf.h>
#include <sys/mman.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "unwind/builder.h"

#define CELL sizeof(union pool_cell)
#define CHUNK_BYTES (POOL_CHUNK_CELLS * CELL)

struct placed {
	struct unwind_table table;
	uint64_t content; /* its key in @by_content */
	bool runtime;	  /* the kernel side has its layout, until the file is swept away */
};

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
	tables->chunks[tables->chunk_count] = mapped;
	return add_hole(tables, (struct cells){ (uint64_t)tables->chunk_count++ * POOL_CHUNK_CELLS,
						POOL_CHUNK_CELLS }) ?
		       NULL :
		       error_nomem();
}

struct error *tables_init(struct tables *tables, const struct program *program, uint64_t max_bytes,
			  warn_fn *warn)
{
	*tables = (struct tables){ .program = program,
				   .warn = warn,
				   .max_chunks = MIN(max_bytes / CHUNK_BYTES, POOL_CHUNKS),
				   .by_file = DICT_OF(struct placed),
				   .by_content = DICT_OF(struct stored) };
	return add_chunk(tables);
}

void tables_free(struct tables *tables)
{
	if (tables->chunk_count)
		close_fd(&tables->first_chunk);
	while (tables->chunk_count)
		munmap(tables->chunks[--tables->chunk_count], CHUNK_BYTES);
	dict_free(&tables->by_file);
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

static void warn_once(struct tables *tables, const char *what)
{
	if (!tables->warned)
		warn_with(tables->warn,
			  "%s; stacks through binaries not seen so far may be truncated", what);
	tables->warned = tables->crowded = true;
}

static bool allocate(struct tables *tables, uint64_t count, struct cells *cells)
{
	struct error *error = NULL;

	while (!error) {
		vec_each(hole, &tables->holes) {
			if (hole->count < count)
				continue;
			*cells = (struct cells){ hole->first, count };
			*hole = (struct cells){ hole->first + count, hole->count - count };
			return true;
		}
		if (tables->chunk_count < tables->max_chunks &&
		    count <= (uint64_t)tables->max_chunks * POOL_CHUNK_CELLS)
			error = add_chunk(tables);
		else
			error = error_new("the unwind tables have reached their limit of %u MiB%s",
					  (unsigned int)(tables->max_chunks * CHUNK_BYTES / MIB),
					  tables->max_chunks < POOL_CHUNKS ?
						  ", a quarter of --max-memory" :
						  "");
	}
	warn_once(tables, error->message);
	error_free(error);
	return false;
}

/* Reads of the pool are checked, not the words, so a bad table spoils only its own walks. */
static bool store(struct tables *tables, struct cursor table, struct placed *place)
{
	uint64_t hash = XXH3_64bits_withSeed(table.data, table.size, tables->program->seed);
	struct table_header header;
	struct stored *stored;

	if (!table_header_read(&table, &header))
		return true;
	do
		stored = dict_put(&tables->by_content, &(uint64_t){ ++hash }, sizeof(hash));
	while (stored && stored->users && !transfer(tables, stored->cells.first, table, false));
	if (!stored)
		return false;
	if (!stored->users &&
	    (!allocate(tables, howmany(cursor_left(&table), CELL), &stored->cells) ||
	     !transfer(tables, stored->cells.first, table, true)))
		return false;
	stored->users++;
	*place = (struct placed){ table_placed(&header, stored->cells.first), hash, false };
	return true;
}

struct error *tables_publish(struct tables *tables, uint64_t file, bool wanted)
{
	const struct placed *place = dict_get(&tables->by_file, &file, sizeof(file));
	const struct known_file known = { tables_find(tables, file), wanted,
					  place && place->runtime };

	if (known.table.state == TABLE_PENDING)
		return NULL;
	if (!bpf_map_update_elem(tables->program->files, &file, &known, BPF_ANY)) {
		program_files_changed(tables->program);
		return NULL;
	}
	/* If the map is full, this file's walks go on being finished in userspace. */
	if (errno != E2BIG)
		return error_os(errno, "give the BPF program an unwind table");
	warn_once(tables, "more binaries have run than the kernel side has room for");
	return NULL;
}

struct error *tables_install(struct tables *tables, uint64_t file, enum table_state state,
			     struct cursor table, const struct runtime_info *runtime, bool *fitted)
{
	struct placed *place = dict_put(&tables->by_file, &file, sizeof(file));

	if (!place)
		return error_nomem();
	*place = (struct placed){ .table.state = state };
	*fitted = store(tables, table, place);
	place->runtime = runtime->walkable &&
			 !bpf_map_update_elem(tables->program->runtimes, &file, runtime, BPF_ANY);
	if (runtime->walkable && !place->runtime)
		warn_once(tables, "more interpreters have run than the kernel side has room for");
	return tables->by_content.failed ? error_nomem() : tables_publish(tables, file, false);
}

void tables_withdraw(struct tables *tables, uint64_t file)
{
	bpf_map_delete_elem(tables->program->files, &file); /* fails only if it is not there */
	program_files_changed(tables->program);
	program_forget(tables->program, file);
}

struct unwind_table tables_find(const struct tables *tables, uint64_t file)
{
	const struct placed *place = dict_get(&tables->by_file, &file, sizeof(file));

	return place ? place->table : (struct unwind_table){ .state = TABLE_PENDING };
}

struct sweep {
	struct tables *tables;
	bool (*keep)(void *context, uint64_t file);
	void *context;
	bool failed;
};

static bool keep_file(void *context, const void *key, void *value)
{
	const struct placed *place = value;
	struct sweep *sweep = context;
	struct stored *stored;

	if (sweep->keep(sweep->context, *(const uint64_t *)key))
		return true;
	if (place->runtime)
		bpf_map_delete_elem(sweep->tables->program->runtimes, key); /* which is there */
	stored = dict_get(&sweep->tables->by_content, &place->content, sizeof(place->content));
	if (stored && !--stored->users)
		sweep->failed |= !add_hole(sweep->tables, stored->cells);
	return false;
}

static bool keep_content(void *context, const void *key, void *value)
{
	(void)context, (void)key;
	return ((const struct stored *)value)->users;
}

struct error *tables_sweep(struct tables *tables, bool (*keep)(void *context, uint64_t file),
			   void *context)
{
	struct sweep sweep = { tables, keep, context, false };

	dict_retain(&tables->by_file, keep_file, &sweep);
	dict_retain(&tables->by_content, keep_content, NULL);
	return sweep.failed || tables->by_file.failed || tables->by_content.failed ? error_nomem() :
										     NULL;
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
