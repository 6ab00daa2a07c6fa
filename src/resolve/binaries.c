#include "resolve/binaries.h"

#include <stdio.h>

#include "base/io.h"
#include "host/open.h"
#include "host/proc.h"

#define LOAD_TIME_LIMIT (20 * SECOND)
#define MAX_ATTEMPTS 8
#define MAX_COMPLAINTS 10

struct error *binaries_init(struct binaries *binaries, const struct naming_options *options,
			    warn_fn *warn)
{
	*binaries = (struct binaries){ .options = options,
				       .warn = warn,
				       .files = TABLE_OF(struct binary) };
	return jobs_init(&binaries->jobs, options);
}

void binaries_free(struct binaries *binaries)
{
	jobs_free(&binaries->jobs);
	for (uint32_t i = 0; i < table_count(&binaries->files); i++) {
		struct binary *binary = table_value(&binaries->files, i);

		close_fd(&binary->fd);
		close_fd(&binary->root);
	}
	table_free(&binaries->files);
	table_free(&binaries->bytes);
	table_free(&binaries->complained);
}

struct binary *binaries_find(const struct binaries *binaries, uint64_t id)
{
	return table_get(&binaries->files, &id, sizeof(id));
}

void binaries_complain(struct binaries *binaries, const struct binary *binary, const char *cost,
		       const char *why)
{
	uint32_t before = table_count(&binaries->complained);

	if (before > MAX_COMPLAINTS ||
	    table_add(&binaries->complained, binary->path, strlen(binary->path)) != before)
		return;
	if (before < MAX_COMPLAINTS)
		warn_with(binaries->warn, "%s: %s; %s", binary->path, why, cost);
	else
		warn_with(binaries->warn, "more files cannot be read; they are not listed");
}

const char *binaries_keep(struct binaries *binaries, const void *bytes, size_t len)
{
	uint32_t id = table_add(&binaries->bytes, bytes, len);

	return id == TABLE_NONE ? "" : table_key(&binaries->bytes, id);
}

struct binary *binaries_enter(struct binaries *binaries, uint64_t id,
			      const struct sighting *sighting)
{
	struct binary *binary = table_put(&binaries->files, &id, sizeof(id));

	if (binary && binary->state == BINARY_UNSEEN) {
		binary->id = id;
		binary->path = binaries_keep(binaries, sighting->path, strlen(sighting->path));
		binary->in_root = sighting->in_root;
		binary->build_id = "";
		binary->fd = binary->root = -1;
		memcpy(binary->pids, sighting->pids, sizeof(binary->pids));
	}
	return binaries->bytes.failed ? NULL : binary;
}

static struct error *announce(struct binaries *binaries, const struct binary *binary,
			      enum file_state state, struct cursor table)
{
	const struct binary_listener *listener = &binaries->listener;

	return listener->loaded ? listener->loaded(listener->context, binary->id, state, table) :
				  NULL;
}

static struct error *load_failed(struct binaries *binaries, struct binary *binary,
				 const struct job_reply *reply)
{
	snprintf(binary->trouble, sizeof(binary->trouble), "%s", reply->why);
	if (reply->status == JOB_NOT_FOUND && ++binary->attempts < MAX_ATTEMPTS &&
	    binaries->listener.missed) {
		binary->state = BINARY_UNSEEN;
		binaries->listener.missed(binaries->listener.context, binary->id);
		return NULL;
	}
	binary->state = BINARY_UNUSABLE;
	return announce(binaries, binary, FILE_READY, cursor_over(NULL, 0));
}

static struct error *take_output(struct binaries *binaries, struct binary *binary,
				 struct job_result *result)
{
	struct cursor *output = &result->output;
	uint64_t flags = cursor_u64(output);
	const char *build_id = cursor_string(output), *complaint = cursor_string(output);
	struct cursor table = cursor_block(output), digest = cursor_block(output);

	if (output->overrun)
		return load_failed(
			binaries, binary,
			&(struct job_reply){ .status = JOB_FAILED,
					     .why = "its parser's answer is cut short" });
	binary->state = flags & LOADED_ELF ? BINARY_LOADED : BINARY_UNUSABLE;
	binary->owner = result->reply.owner;
	binary->build_id = binaries_keep(binaries, build_id, strlen(build_id));
	binary->digest =
		cursor_over(binaries_keep(binaries, digest.data, digest.size), digest.size);
	snprintf(binary->trouble, sizeof(binary->trouble), "%s", complaint);
	if (binaries->bytes.failed)
		return error_nomem();
	if (flags & LOADED_KEEP_BINARY)
		binary->fd = descriptor_if_spare(take_fd(&result->fds[JOB_FD_BINARY]));
	if (flags & LOADED_KEEP_ROOT)
		binary->root = descriptor_if_spare(take_fd(&result->fds[JOB_FD_ROOT]));
	return announce(binaries, binary, flags & LOADED_ELF ? FILE_READY : FILE_NOT_ELF, table);
}

static struct error *on_loaded(const struct job *job, struct job_result *result)
{
	const struct sighting *sighting = &job->request.sighting;
	struct binaries *binaries = job->context;
	bool done = result->reply.status == JOB_DONE;
	struct binary *binary;

	if (!done && !sighting->id)
		return NULL;
	binary = binaries_enter(binaries, sighting->id ? sighting->id : result->reply.id, sighting);
	if (!binary)
		return error_nomem();
	/* A guess and a sighting may have raced. */
	if (binary->state >= BINARY_LOADED)
		return NULL;
	return done ? take_output(binaries, binary, result) :
		      load_failed(binaries, binary, &result->reply);
}

struct error *binaries_sight(struct binaries *binaries, const struct sighting *sighting, int fd,
			     int root)
{
	struct job job = { .request = { .kind = JOB_LOAD,
					.time_limit = LOAD_TIME_LIMIT,
					.sighting = *sighting },
			   .binary = fd,
			   .root = root,
			   .optional = !sighting->id,
			   .done = on_loaded,
			   .context = binaries };
	struct binary *binary;

	if (!sighting->id)
		return jobs_add(&binaries->jobs, &job);
	binary = binaries_enter(binaries, sighting->id, sighting);
	if (binary && binary->state == BINARY_UNSEEN) {
		binary->state = BINARY_LOADING;
		return jobs_add(&binaries->jobs, &job);
	}
	close_fd(&fd);
	close_fd(&root);
	return binary ? NULL : error_nomem();
}

int binaries_open_vdso(void)
{
	size_t size;
	const void *image = proc_vdso(&size);

	return memory_file(image, size);
}

struct error *binaries_load_vdso(struct binaries *binaries)
{
	int fd = binaries_open_vdso();

	if (fd < 0)
		return error_os(errno, "copy the vDSO");
	return binaries_sight(
		binaries, &(struct sighting){ .id = FILE_VDSO, .path = VDSO_PATH, .vouched = true },
		fd, -1);
}
