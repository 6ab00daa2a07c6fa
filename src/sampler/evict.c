/*
 * A binary goes in two steps, an interval apart. First the kernel side forgets it. If no sample has
 * lain in it by the end of the next interval, no walk can still be using its table.
 */
#include <malloc.h>

#include "sampler/state.h"

/* Crowding that an early dump cannot cure must not bring one every second. */
#define SHORTEST_CROWDED_INTERVAL (10 * SECOND)
#define MAX_RETRIES 3

struct error *evict_descriptors(struct sampler *sampler, uint64_t time)
{
	jits_release(&sampler->jits, time);
	for (uint32_t i = 0; i < dict_count(&sampler->binaries.files); i++) {
		struct binary *binary = dict_value(&sampler->binaries.files, i);
		bool spent = binary->fd < 0 && binary->root < 0;

		if (!binary->held_since || (binary->held_since >= time && !spent))
			continue;
		close_fd(&binary->fd);
		close_fd(&binary->root);
		binary->held_since = 0;
		if (!binary->retired)
			TRY(tables_publish(&sampler->tables, binary->id, true));
	}
	return NULL;
}

static bool is_crowded(const struct sampler *sampler)
{
	return sampler->tables.crowded || sampler->binaries.crowded ||
	       dict_count(&sampler->binaries.files) > MAX_FILES * 3 / 4;
}

bool evict_is_needed(const struct sampler *sampler)
{
	return is_crowded(sampler) &&
	       now_ns() - sampler->current->started >= SHORTEST_CROWDED_INTERVAL;
}

static bool keep_binary(void *context, const void *key, void *value)
{
	struct sampler *sampler = context;
	struct binary *binary = value;

	(void)key;
	if (binary->retired && binary->state != BINARY_LOADING) {
		close_fd(&binary->fd);
		close_fd(&binary->root);
		program_forget(&sampler->program, binary->id);
		sampler->evicted++;
		return false;
	}
	blobs_mark(binary->path, strlen(binary->path));
	blobs_mark(binary->build_id, strlen(binary->build_id));
	blobs_mark(binary->symfile.data, binary->symfile.size);
	return true;
}

static bool keep_table(void *binaries, uint64_t file)
{
	return binaries_find(binaries, file);
}

static struct error *sweep(struct sampler *sampler)
{
	struct binaries *binaries = &sampler->binaries;

	dict_retain(&binaries->files, keep_binary, sampler);
	blobs_sweep(&binaries->bytes);
	if (binaries->files.failed || binaries->bytes.failed)
		return error_nomem();
	return tables_sweep(&sampler->tables, keep_table, binaries);
}

/* What failed may have met a passing trouble. Each wait is ten times the last. */
static void retry_if_due(struct sampler *sampler, struct binary *binary, uint64_t now)
{
	uint64_t wait = sampler->settings->forget_after;

	for (uint32_t i = 0; i < binary->retries; i++)
		wait *= 10;
	if (!binary->failed_at || binary->retries >= MAX_RETRIES || now - binary->failed_at < wait)
		return;
	binary->retries++;
	binary->failed_at = 0;
	binary->symbols_only = false;
	if (binary->state == BINARY_UNUSABLE) {
		binary->state = BINARY_UNSEEN;
		tables_withdraw(&sampler->tables, binary->id);
	}
}

static bool would_fit(const struct sampler *sampler, const struct binary *binary)
{
	return tables_have_room(&sampler->tables, binary->lacks_table) &&
	       sampler->binaries.bytes.bytes + binary->lacks_symbols <= sampler->binaries.max_bytes;
}

struct error *evict_binaries(struct sampler *sampler, uint64_t since)
{
	const struct dict *files = &sampler->binaries.files;
	bool any_retired = false, short_of_room = is_crowded(sampler);
	uint64_t now = now_ns(), unused_since;

	for (uint32_t i = 0; i < dict_count(files); i++) {
		const struct binary *binary = dict_value(files, i);

		any_retired |= binary->retired;
		short_of_room |= binary_is_starved(binary) && binary->last_used >= since;
	}
	if (any_retired)
		TRY(sweep(sampler));
	sampler->tables.crowded = sampler->binaries.crowded = false;
	unused_since = short_of_room ? since : now - MIN(now, sampler->settings->forget_after);
	for (uint32_t i = 0; i < dict_count(files); i++) {
		struct binary *binary = dict_value(files, i);

		if (binary->id == FILE_VDSO || binary->state == BINARY_LOADING)
			continue;
		/* One that found no room is loaded anew, once others have made some. */
		binary->retired = binary->last_used < unused_since ||
				  (binary_is_starved(binary) && would_fit(sampler, binary));
		if (binary->retired)
			tables_withdraw(&sampler->tables, binary->id);
		else
			retry_if_due(sampler, binary, now);
	}
	malloc_trim(0);
	return NULL;
}
