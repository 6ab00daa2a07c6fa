#include "agent/store.h"

#include <fcntl.h>

#include "base/outfile.h"
#include "format/in_memory.h"

/* A disk that is nearly full fails again and again. */
#define WARN_AGAIN_AFTER (3600 * SECOND)

static void remove_oldest(struct store *store)
{
	struct waiting_dump *dump = store->waiting.at;

	store->waiting_bytes -= sizeof(*dump) + dump->pprof.len;
	vec_free(&dump->pprof);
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

static struct error *write_dump(struct store *store, struct waiting_dump *dump,
				const struct profile *profile)
{
	const struct store_listener *listener = &store->listener;

	if (!dump->written)
		folder_pick_serial(&store->folder, &dump->name);
	for (; dump->written < store->formats->len; dump->written++) {
		struct error *error;

		dump->name.format = store->formats->at[dump->written];
		listener->coming(listener->context, &dump->name);
		error = folder_write(&store->folder, &dump->name, profile, store->options);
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

static void prune(struct store *store)
{
	struct error *error = folder_prune(&store->folder);

	if (error && !store->pruning_fails)
		warn_with(store->warn, "%s", error->message);
	store->pruning_fails |= error != NULL;
	error_free(error);
}

static struct error *write_waiting(struct store *store, struct waiting_dump *dump)
{
	scoped(profile_free) struct profile profile;

	profile_init(&profile);
	TRY(pprof_from_memory(buffer_cursor(&dump->pprof), "memory", &profile));
	return write_dump(store, dump, &profile);
}

/* @newest is the profile of the last that waits, or NULL. */
static struct error *write_all_waiting(struct store *store, const struct profile *newest)
{
	bool vanished = store->folder.fd >= 0 && folder_is_gone(&store->folder);

	TRY(folder_open(&store->folder));
	if (vanished && !store->failing)
		warn_with(store->warn,
			  "%s was removed or replaced; dumps go to a folder of that name again",
			  store->folder.path);
	while (store->waiting.len) {
		struct error *error = newest && store->waiting.len == 1 ?
					      write_dump(store, store->waiting.at, newest) :
					      write_waiting(store, store->waiting.at);

		/* Also after a failure: what has expired may be all the room that is needed. */
		prune(store);
		if (error)
			return error_hint(error, "see to %s", store->folder.path);
		remove_oldest(store);
	}
	return NULL;
}

static void flush(struct store *store, const struct profile *newest)
{
	struct error *error = write_all_waiting(store, newest);

	if (error && (!store->failures || now_ns() - store->last_failure > WARN_AGAIN_AFTER))
		warn_with(store->warn, "%s; sampling goes on, and the newest dumps wait in memory",
			  error->message);
	store->failing = error;
	if (error) {
		store->failures++;
		store->last_failure = now_ns();
	}
	error_free(error);
}

void store_flush(struct store *store)
{
	flush(store, NULL);
}

struct error *store_add(struct store *store, const struct profile *profile)
{
	struct waiting_dump dump = { .name.start = profile->start_ns / SECOND * SECOND,
				     .samples = profile_total(profile).count };
	struct error *error;

	memcpy(dump.name.host, store->folder.host, sizeof(dump.name.host));
	if (!vec_push(&store->waiting, dump))
		return error_nomem();
	store->waiting_bytes += sizeof(dump);
	flush(store, profile);
	if (!store->waiting.len)
		return NULL;
	error = pprof_to_memory(profile, &vec_last(&store->waiting)->pprof);
	store->waiting_bytes += vec_last(&store->waiting)->pprof.len;
	while (store->waiting_bytes > store->max_waiting_bytes)
		drop_oldest(store);
	return error;
}

static void drop_all(struct store *store)
{
	while (store->waiting.len)
		drop_oldest(store);
}

/* As .pb.gz, which they are already, and from which report makes the rest. */
static bool rescue_oldest(struct store *store, int dir)
{
	scoped(outfile_close) struct outfile file = { 0 };
	struct waiting_dump *dump = store->waiting.at;
	char text[NAME_MAX + 1];
	struct error *error;

	folder_pick_serial(&(struct folder){ .fd = dir }, &dump->name);
	dump->name.format = format_named("pprof");
	error = outfile_create(&file, dir, dump_name_print(&dump->name, text), DUMP_MODE);
	if (!error) {
		fwrite(dump->pprof.at, 1, dump->pprof.len, file.stream);
		error = outfile_commit(&file);
	}
	error_free(error);
	return !error;
}

static void rescue_in(struct store *store, const char *spare)
{
	uint64_t before = store->rescued;
	size_t len = strlen(store->rescue);
	autoclose int dir = -1;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%.4000s/stacktally-XXXXXX", spare);
	if (!mkdtemp(path))
		return;
	dir = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	while (dir >= 0 && store->waiting.len && store->waiting.at->pprof.len &&
	       rescue_oldest(store, dir)) {
		store->rescued++;
		remove_oldest(store);
	}
	if (store->rescued == before)
		rmdir(path);
	else
		snprintf(store->rescue + len, sizeof(store->rescue) - len, "%s%s", len ? ", " : "",
			 path);
}

void store_finish(struct store *store)
{
	for (size_t i = 0; store->waiting.len && spare_folder(i); i++)
		rescue_in(store, spare_folder(i));
	drop_all(store);
}

void store_free(struct store *store)
{
	drop_all(store);
	vec_free(&store->waiting);
	folder_close(&store->folder);
}
