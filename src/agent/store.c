#include "agent/store.h"

static uint64_t bytes_of(const struct waiting_dump *dump)
{
	uint64_t bytes = sizeof(*dump);

	vec_each(file, &dump->files)
		bytes += file->len;
	return bytes;
}

static void remove_oldest(struct store *store)
{
	struct waiting_dump *dump = store->waiting.at;

	store->waiting_bytes -= bytes_of(dump);
	vec_each(file, &dump->files)
		free(file->bytes);
	vec_free(&dump->files);
	memmove(dump, dump + 1, --store->waiting.len * sizeof(*dump));
}

static void drop_oldest(struct store *store)
{
	if (!store->waiting.at->written) {
		store->dropped_dumps++;
		store->dropped_samples += store->waiting.at->samples;
	}
	remove_oldest(store);
}

static struct error *render(struct rendering *file, const struct profile *profile,
			    const struct write_options *options)
{
	FILE *stream = open_memstream(&file->bytes, &file->len);
	struct error *error;
	bool failed;

	if (!stream)
		return error_nomem();
	error = file->format->write(stream, profile, options);
	failed = ferror(stream);
	failed |= fclose(stream) != 0;
	return failed && !error ? error_nomem() : error;
}

struct error *store_add(struct store *store, const struct profile *profile,
			const format_vec *wanted, const struct write_options *options)
{
	struct waiting_dump *dump;
	struct error *error = NULL;

	if (!vec_push(&store->waiting,
		      (struct waiting_dump){ .name.start = profile->start_ns / SECOND * SECOND,
					     .samples = profile_total(profile).count }))
		return error_nomem();
	dump = vec_last(&store->waiting);
	memcpy(dump->name.host, store->folder.host, sizeof(dump->name.host));
	for (size_t i = 0; i < wanted->len && !error; i++)
		error = vec_push(&dump->files, (struct rendering){ .format = wanted->at[i] }) ?
				render(vec_last(&dump->files), profile, options) :
				error_nomem();
	store->waiting_bytes += bytes_of(dump);
	return error;
}

static struct error *write_dump(struct store *store, struct waiting_dump *dump)
{
	const struct store_listener *listener = &store->listener;

	if (!dump->written)
		folder_pick_serial(&store->folder, &dump->name);
	for (; dump->written < dump->files.len; dump->written++) {
		const struct rendering *file = &dump->files.at[dump->written];
		struct error *error;

		dump->name.format = file->format;
		listener->coming(listener->context, &dump->name);
		error = folder_write(&store->folder, &dump->name,
				     cursor_over(file->bytes, file->len));
		/* Somebody has taken the name since. The interval is there in another format. */
		if (error && error->code == EEXIST && dump->written)
			error_free(error);
		else if (error)
			return error;
		else
			listener->written(listener->context, &dump->name);
	}
	store->dumps++;
	store->last_written = clock_ns(CLOCK_REALTIME);
	return NULL;
}

static void prune(struct store *store, const struct dump_name *newest)
{
	struct error *error = folder_prune(&store->folder, newest);

	if (error && !store->pruning_fails)
		warn_with(store->warn, "%s", error->message);
	store->pruning_fails |= error != NULL;
	error_free(error);
}

static struct error *write_all_waiting(struct store *store)
{
	bool vanished = store->folder.fd >= 0 && folder_is_gone(&store->folder);

	TRY(folder_open(&store->folder));
	if (vanished && !store->failing)
		warn_with(store->warn,
			  "%s was removed or replaced; dumps go to a folder of that name again",
			  store->folder.path);
	while (store->waiting.len) {
		struct error *error = write_dump(store, store->waiting.at);

		/* Also after a failure: what has expired may be all the room that is needed. */
		prune(store, &store->waiting.at->name);
		if (error)
			return error_hint(error, "see to %s", store->folder.path);
		remove_oldest(store);
	}
	return NULL;
}

void store_flush(struct store *store)
{
	struct error *error = write_all_waiting(store);

	if (error && !store->failing)
		warn_with(store->warn, "%s; sampling goes on, and the newest dumps wait in memory",
			  error->message);
	store->failing = error;
	store->failures += store->failing;
	error_free(error);
	while (store->waiting_bytes > store->max_waiting_bytes)
		drop_oldest(store);
}

void store_give_up(struct store *store)
{
	while (store->waiting.len)
		drop_oldest(store);
}

void store_free(struct store *store)
{
	store_give_up(store);
	vec_free(&store->waiting);
	folder_close(&store->folder);
}
