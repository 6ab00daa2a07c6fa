#include "load/ahead.h"

#include <fcntl.h>
#include <libdeflate.h>
#include <sched.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/thread.h"
#include "load/recognise.h"

#define LEAST_FILES 4
#define MAX_DUMP (16 * MIB) /* a larger one is read alone, to bound the memory */

static __thread bool warned;

static void note_warning(const char *message)
{
	(void)message;
	warned = true;
}

/* In one go, which takes a third of the time that zlib's stream does. */
static bool unzip(struct cursor from, struct buffer *to)
{
	struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
	size_t room = 8 * from.size, used, made;

	while (inflater && cursor_left(&from) && to->len < MAX_DUMP && vec_reserve(to, room)) {
		enum libdeflate_result result = libdeflate_gzip_decompress_ex(
			inflater, from.data + from.pos, cursor_left(&from), to->at + to->len, room,
			&used, &made);

		if (result == LIBDEFLATE_SUCCESS) {
			cursor_bytes(&from, used);
			to->len += made;
		} else if (result != LIBDEFLATE_INSUFFICIENT_SPACE || (room *= 4) > 4 * MAX_DUMP) {
			break;
		}
	}
	libdeflate_free_decompressor(inflater);
	return !cursor_left(&from);
}

static bool read_dump(const struct selected *file, const struct read_options *reading,
		      struct profile *profile)
{
	scoped(input_close) struct input input = {
		.name = file->path, .fd = -1, .newline = '\n', .ended = true
	};
	autoclose int fd = open(file->path, O_RDONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
	autovec struct buffer zipped = { 0 };
	bool binary = file->dump.format->binary;
	struct error *error;
	struct stat status;

	/* A text's reader needs a byte after the last. */
	if (fd < 0 || fstat(fd, &status) || !S_ISREG(status.st_mode) ||
	    !read_all(fd, MAX_DUMP, binary ? &zipped : &input.data) ||
	    (binary && !unzip(buffer_cursor(&zipped), &input.data)) || !vec_reserve(&input.data, 1))
		return false;
	error = recognise_and_read(&input, reading, profile);
	if (!error)
		error = profile_check(profile);
	error_free(error);
	return !error;
}

static bool read_quietly(const struct ahead *ahead, const struct selected *file,
			 struct profile *profile)
{
	bool good;

	if (!file->dump.format)
		return false;
	thread_work_begin();
	warned = false;
	profile_init(profile);
	good = read_dump(file, &ahead->reading, profile) && !warned;
	if (!good)
		profile_free(profile);
	thread_work_end();
	return good;
}

/* With the lock held: reads one more file if there is room for it, or else waits for a change. */
static void step(struct ahead *ahead)
{
	size_t index = ahead->claimed;
	struct ahead_slot slot = { .done = true };

	if (index == ahead->files->len || index == ahead->taken + AHEAD_SLOTS) {
		pthread_cond_wait(&ahead->changed, &ahead->lock);
		return;
	}
	ahead->claimed++;
	pthread_mutex_unlock(&ahead->lock);
	slot.good = read_quietly(ahead, &ahead->files->at[index], &slot.profile);
	pthread_mutex_lock(&ahead->lock);
	ahead->slots[index % AHEAD_SLOTS] = slot;
	pthread_cond_broadcast(&ahead->changed);
}

static void *work(void *context)
{
	struct ahead *ahead = context;

	pthread_mutex_lock(&ahead->lock);
	while (!ahead->stopping && ahead->claimed < ahead->files->len)
		step(ahead);
	pthread_mutex_unlock(&ahead->lock);
	return NULL;
}

void ahead_start(struct ahead *ahead, const selection *files, struct read_options reading)
{
	size_t wanted = 0;
	cpu_set_t cpus;

	*ahead = (struct ahead){ .files = files,
				 .reading = reading,
				 .lock = PTHREAD_MUTEX_INITIALIZER,
				 .changed = PTHREAD_COND_INITIALIZER };
	ahead->reading.warn = note_warning;
	/* Other files come first. The call fails only where there are very many CPUs. */
	if (files->len >= LEAST_FILES && files->at->dump.format)
		wanted = sched_getaffinity(0, sizeof(cpus), &cpus) ?
				 MAX_READERS :
				 MIN(CPU_COUNT(&cpus) - 1, MAX_READERS);
	while (ahead->thread_count < wanted &&
	       !thread_start(&ahead->threads[ahead->thread_count], work, ahead))
		ahead->thread_count++;
}

bool ahead_take(struct ahead *ahead, struct profile *profile)
{
	struct ahead_slot *slot = &ahead->slots[ahead->taken % AHEAD_SLOTS];
	bool good;

	if (!ahead->thread_count)
		return false;
	pthread_mutex_lock(&ahead->lock);
	while (!slot->done)
		step(ahead);
	good = slot->good;
	if (good)
		*profile = slot->profile;
	*slot = (struct ahead_slot){ 0 };
	ahead->taken++;
	pthread_cond_broadcast(&ahead->changed);
	pthread_mutex_unlock(&ahead->lock);
	return good;
}

void ahead_stop(struct ahead *ahead)
{
	pthread_mutex_lock(&ahead->lock);
	ahead->stopping = true;
	pthread_cond_broadcast(&ahead->changed);
	pthread_mutex_unlock(&ahead->lock);
	while (ahead->thread_count)
		pthread_join(ahead->threads[--ahead->thread_count], NULL);
	for (size_t i = 0; i < AHEAD_SLOTS; i++)
		profile_free(&ahead->slots[i].profile);
}
