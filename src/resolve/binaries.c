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
				       .files = DICT_OF(struct binary),
				       .max_bytes = UINT64_MAX };
	return jobs_init(&binaries->jobs, options);
}

void binaries_free(struct binaries *binaries)
{
	jobs_free(&binaries->jobs);
	for (uint32_t i = 0; i < dict_count(&binaries->files); i++) {
		struct binary *binary = dict_value(&binaries->files, i);

		close_fd(&binary->fd);
		close_fd(&binary->root);
	}
	dict_free(&binaries->files);
	blobs_free(&binaries->bytes);
	dict_free(&binaries->complained);
	name_cache_clear(&binaries->names);
}

struct binary *binaries_find(const struct binaries *binaries, uint64_t id)
{
	return dict_get(&binaries->files, &id, sizeof(id));
}

void binaries_complain(struct binaries *binaries, const struct binary *binary, const char *cost,
		       const char *why)
{
	uint32_t before = dict_count(&binaries->complained);

	if (before > MAX_COMPLAINTS ||
	    dict_add(&binaries->complained, binary->path, strlen(binary->path)) != before)
		return;
	if (before < MAX_COMPLAINTS)
		warn_with(binaries->warn, "%s: %s; %s", binary->path, why, cost);
	else
		warn_with(binaries->warn, "more files cannot be read; they are not listed");
}

struct error *binaries_use(struct binaries *binaries, struct binary *binary)
{
	binary->last_used = now_ns();
	if (!binary->retired || binary_is_starved(binary))
		return NULL;
	binary->retired = false;
	return binaries->listener.revived(binaries->listener.context, binary->id);
}

/* Takes the descriptors that naming will want, in place of older ones. */
static void hold(struct binary *binary, int *fd, int *root)
{
	if ((binary->keep & LOADED_KEEP_BINARY) && *fd >= 0) {
		close_fd(&binary->fd);
		binary->fd = descriptor_if_spare(take_fd(fd));
	}
	if ((binary->keep & LOADED_KEEP_ROOT) && *root >= 0) {
		close_fd(&binary->root);
		binary->root = descriptor_if_spare(take_fd(root));
	}
	binary->held_since = binary->keep ? now_ns() : 0;
}

struct binary *binaries_enter(struct binaries *binaries, uint64_t id,
			      const struct mapped_file *mapped)
{
	struct binary *binary = dict_put(&binaries->files, &id, sizeof(id));

	if (binary && binary->state == BINARY_UNSEEN) {
		binary->id = id;
		binary->path = blobs_keep(&binaries->bytes, mapped->path, strlen(mapped->path));
		binary->in_root = mapped->in_root;
		binary->build_id = "";
		binary->fd = binary->root = -1;
		binary->last_used = now_ns();
		memcpy(binary->pids, mapped->pids, sizeof(binary->pids));
	}
	return binaries->bytes.failed ? NULL : binary;
}

static struct error *announce(struct binaries *binaries, const struct binary *binary,
			      enum table_state state, struct cursor table)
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
	binary->failed_at = now_ns();
	return announce(binaries, binary, TABLE_READY, cursor_over(NULL, 0));
}

static struct error *take_output(struct binaries *binaries, struct binary *binary,
				 struct job_result *result)
{
	struct cursor *output = &result->output;
	uint64_t flags = cursor_u64(output);
	const char *build_id = cursor_string(output), *complaint = cursor_string(output);
	struct cursor table = cursor_block(output), symfile = cursor_block(output);
	struct cursor runtime = cursor_block(output);

	if (output->overrun)
		return load_failed(
			binaries, binary,
			&(struct job_reply){ .status = JOB_FAILED,
					     .why = "its parser's answer is cut short" });
	binary->state = flags & LOADED_ELF ? BINARY_LOADED : BINARY_UNUSABLE;
	if (binaries->bytes.bytes + symfile.size > binaries->max_bytes) {
		binary->lacks_symbols = symfile.size;
		binaries->crowded = true;
		binary->state = BINARY_UNUSABLE;
		complaint = "its symbols do not fit in a quarter of --max-memory";
		symfile.size = 0;
	}
	cursor_read(&runtime, &binary->runtime, sizeof(binary->runtime));
	binary->owner = result->reply.owner;
	binary->build_id = blobs_keep(&binaries->bytes, build_id, strlen(build_id));
	binary->symfile =
		cursor_over(blobs_keep(&binaries->bytes, symfile.data, symfile.size), symfile.size);
	snprintf(binary->trouble, sizeof(binary->trouble), "%s", complaint);
	if (binaries->bytes.failed)
		return error_nomem();
	binary->has_dwarf = flags & LOADED_DWARF;
	binary->keep = flags & (LOADED_KEEP_BINARY | LOADED_KEEP_ROOT);
	hold(binary, &result->fds[JOB_FD_BINARY], &result->fds[JOB_FD_ROOT]);
	return announce(binaries, binary, flags & LOADED_ELF ? TABLE_READY : TABLE_NOT_ELF, table);
}

static struct error *on_loaded(const struct job *job, struct job_result *result)
{
	const struct mapped_file *mapped = &job->request.mapped;
	struct binaries *binaries = job->context;
	bool done = result->reply.status == JOB_DONE;
	struct binary *binary;

	if (!done && !mapped->id)
		return NULL;
	binary = binaries_enter(binaries, mapped->id ? mapped->id : result->reply.id, mapped);
	if (!binary)
		return error_nomem();
	/* A guess and a sample may have raced. */
	if (binary->state >= BINARY_LOADED)
		return NULL;
	return done ? take_output(binaries, binary, result) :
		      load_failed(binaries, binary, &result->reply);
}

struct error *binaries_load(struct binaries *binaries, const struct mapped_file *mapped, int fd,
			    int root)
{
	struct job job = {
		.request = { .kind = JOB_LOAD, .time_limit = LOAD_TIME_LIMIT, .mapped = *mapped },
		.binary = fd,
		.root = root,
		.optional = !mapped->id,
		.done = on_loaded,
		.context = binaries
	};
	struct binary *binary;

	if (!mapped->id)
		return jobs_add(&binaries->jobs, &job);
	binary = binaries_enter(binaries, mapped->id, mapped);
	if (binary && binary->state == BINARY_UNSEEN) {
		binary->state = BINARY_LOADING;
		return jobs_add(&binaries->jobs, &job);
	}
	if (binary && binary->state == BINARY_LOADED) {
		memcpy(binary->pids, mapped->pids, sizeof(binary->pids));
		hold(binary, &fd, &root);
	}
	close_fd(&fd);
	close_fd(&root);
	return binary ? binaries_use(binaries, binary) : error_nomem();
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
	return binaries_load(
		binaries,
		&(struct mapped_file){ .id = FILE_VDSO, .path = VDSO_PATH, .vouched = true }, fd,
		-1);
}
