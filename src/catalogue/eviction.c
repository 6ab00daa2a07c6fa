/*
 * A binary goes in two steps. First the kernel side forgets it. If no sample has lain in it by the
 * end of that interval, no walk can still be using its table.
 */
#include <bpf/bpf.h>
#include <malloc.h>

#include "catalogue/binaries.h"

#define MAX_RETRIES 3

struct sweep {
	struct binaries *binaries;
	uint64_t until;
	bool failed;
};

bool binaries_are_crowded(const struct binaries *binaries)
{
	return binaries->crowded || dict_count(&binaries->files) > MAX_FILES * 3 / 4;
}

/* Its table stays, for the walks that are under way. */
static void withdraw(const struct program *program, const struct binary *binary)
{
	bpf_map_delete_elem(program->files, &binary->id); /* fails only if it is not there */
	program_files_changed(program);
	program_forget(program, binary->id);
}

static bool keep_binary(void *context, const void *key, void *value)
{
	struct sweep *sweep = context;
	struct binaries *binaries = sweep->binaries;
	struct binary *binary = value;

	if (binary->retired && binary->retired <= sweep->until && binary->state != BINARY_LOADING) {
		binary_close(binary);
		binary_unmap_index(binaries, binary);
		program_forget(binaries->tables.program, binary->id);
		if (binary->is_collected) /* so it is there */
			bpf_map_delete_elem(binaries->tables.program->runtimes, key);
		sweep->failed |= !tables_release(&binaries->tables, binary->table_key);
		binaries->evicted++;
		return false;
	}
	return true;
}

struct error *binaries_sweep_bytes(struct binaries *binaries)
{
	for (uint32_t i = 0; i < dict_count(&binaries->files); i++) {
		const struct binary *binary = dict_value(&binaries->files, i);

		blobs_mark(binary->path, strlen(binary->path));
		blobs_mark(binary->build_id, strlen(binary->build_id));
		if (!binary->index.file.size)
			blobs_mark(binary->symfile.data, binary->symfile.size);
	}
	blobs_sweep(&binaries->bytes);
	return binaries->bytes.failed ? error_nomem() : NULL;
}

static struct error *sweep_retired(struct binaries *binaries, uint64_t until)
{
	struct sweep sweep = { binaries, until, false };

	dict_retain(&binaries->files, keep_binary, &sweep);
	if (!tables_sweep(&binaries->tables) || sweep.failed || binaries->files.failed)
		return error_nomem();
	return binaries_sweep_bytes(binaries);
}

/* What failed may have met a passing trouble. Each wait is ten times the last. */
static void retry_if_due(struct binaries *binaries, struct binary *binary, uint64_t wait)
{
	for (uint32_t i = 0; i < binary->retries; i++)
		wait *= 10;
	if (!binary->failed_at || binary->retries >= MAX_RETRIES ||
	    now_ns() - binary->failed_at < wait)
		return;
	binary->retries++;
	binary->failed_at = 0;
	binary->symbols_only = false;
	if (binary->state == BINARY_UNUSABLE) {
		binary->state = BINARY_UNSEEN;
		withdraw(binaries->tables.program, binary);
	}
}

static bool would_fit(const struct binaries *binaries, const struct binary *binary)
{
	return tables_have_room(&binaries->tables, binary->lacks_table) &&
	       binaries->bytes.bytes + binary->lacks_symbols <= binaries->max_bytes;
}

struct error *binaries_evict(struct binaries *binaries, uint64_t since, uint64_t until,
			     uint64_t forget_after)
{
	const struct dict *files = &binaries->files;
	bool any_retired = false, short_of_room = binaries_are_crowded(binaries);
	uint64_t now = now_ns(), unused_since;

	for (uint32_t i = 0; i < dict_count(files); i++) {
		const struct binary *binary = dict_value(files, i);

		any_retired |= binary->retired != 0;
		short_of_room |= binary_is_starved(binary) && binary->last_used >= since;
	}
	if (any_retired)
		TRY(sweep_retired(binaries, until));
	binaries->crowded = false;
	binaries->intervals++;
	unused_since = short_of_room ? since : now - MIN(now, forget_after);
	for (uint32_t i = 0; i < dict_count(files); i++) {
		struct binary *binary = dict_value(files, i);

		if (binary->id == FILE_VDSO || binary->state == BINARY_LOADING || binary->retired)
			continue;
		/* One that found no room is loaded anew, once others have made some. */
		if (binary->last_used < unused_since ||
		    (binary_is_starved(binary) && would_fit(binaries, binary))) {
			withdraw(binaries->tables.program, binary);
			binary->retired = now_ns();
		} else {
			retry_if_due(binaries, binary, forget_after);
		}
	}
	malloc_trim(0);
	return NULL;
}
