#include "catalogue/binaries.h"

#include <bpf/bpf.h>
#include <stdio.h>

#include "base/io.h"
#include "host/open.h"
#include "host/proc.h"
#include "runtime/runtime.h"

#define LOAD_TIME_LIMIT (20 * SECOND)
#define MAX_ATTEMPTS 8
#define MAX_COMPLAINTS 10
#define MAX_HELD_COPIES (1024 * MIB)

struct error *binaries_init(struct binaries *binaries, const struct naming_options *options,
			    warn_fn *warn)
{
	*binaries = (struct binaries){ .options = options,
				       .warn = warn,
				       .files = DICT_OF(struct binary),
				       .max_bytes = UINT64_MAX };
	TRY(tables_init(&binaries->tables, NULL, UINT64_MAX));
	return jobs_init(&binaries->jobs, options);
}

struct error *binaries_connect(struct binaries *binaries, struct program *program,
			       uint64_t max_table_bytes)
{
	binaries->program = program;
	binaries->jobs.query = program->query;
	return tables_init(&binaries->tables, program, max_table_bytes);
}

void binaries_free(struct binaries *binaries)
{
	jobs_free(&binaries->jobs);
	for (uint32_t i = 0; i < dict_count(&binaries->files); i++) {
		binary_close(dict_value(&binaries->files, i));
		binary_unmap_index(binaries, dict_value(&binaries->files, i));
	}
	dict_free(&binaries->files);
	tables_free(&binaries->tables);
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

struct unwind_table binaries_table(const struct binaries *binaries, uint64_t id)
{
	const struct binary *binary = binaries_find(binaries, id);

	return binary ? binary->table : (struct unwind_table){ .state = TABLE_PENDING };
}

/* Takes @error. */
static void lack_room(struct binaries *binaries, struct error *error)
{
	if (!binaries->warned_of_room)
		warn_with(binaries->warn,
			  "%s; stacks through binaries not seen so far may be truncated",
			  error->message);
	binaries->warned_of_room = binaries->crowded = true;
	error_free(error);
}

/* With @wanted the kernel side announces its next sight. */
static void publish(struct binaries *binaries, const struct binary *binary, bool wanted)
{
	const struct known_file known = { binary->table, wanted, binary->is_collected };
	const struct program *program = binaries->tables.program;

	if (!program || known.table.state == TABLE_PENDING)
		return;
	/* No CPU keeps a mapping whose file is not in the map, so a first entry leaves theirs. */
	if (!bpf_map_update_elem(program->files, &binary->id, &known, BPF_NOEXIST))
		return;
	/* If this fails, its walks go on being finished in userspace. */
	if (!bpf_map_update_elem(program->files, &binary->id, &known, BPF_ANY))
		program_files_changed(program);
	else if (errno == E2BIG)
		lack_room(binaries,
			  error_new("more binaries have run than the kernel side has room for"));
	else
		lack_room(binaries, error_os(errno, "give the BPF program an unwind table"));
}

void binaries_add_walkers(struct binaries *binaries)
{
	for (struct error *refusal; (refusal = program_add_walkers(binaries->program));)
		warn_of(binaries->warn, refusal);
}

void binaries_install(struct binaries *binaries, struct binary *binary, enum table_state state,
		      struct cursor table)
{
	const struct runtime *runtime = runtime_of(binary->runtime.kind);
	struct program *program = binaries->program;
	struct error *error;

	/*
	 * The walker goes in before the kernel side hears of the binary, and before any process is
	 * attached by it. Until then the walks through either are deferred.
	 */
	if (program && runtime && binary->runtime.walkable) {
		program_want_walker(program, binary->runtime.kind);
		binaries_add_walkers(binaries);
	}
	binaries->loads++;
	binaries->runtime_loads += runtime != NULL;
	binary->table = (struct unwind_table){ .state = state };
	error = tables_store(&binaries->tables, table, &binary->table, &binary->table_key);
	binary->lacks_table = error ? table.size : 0;
	if (error)
		lack_room(binaries, error);
	if (program && runtime && runtime->line && binary->runtime.walkable) {
		binary->is_collected = !bpf_map_update_elem(program->runtimes, &binary->id,
							    &binary->runtime, BPF_ANY);
		if (!binary->is_collected)
			lack_room(binaries, error_new("more interpreters have run than the kernel "
						      "side has room for"));
	}
	publish(binaries, binary, false);
}

void binaries_use(struct binaries *binaries, struct binary *binary)
{
	binary->last_used = now_ns();
	if (!binary->retired || binary_is_starved(binary))
		return;
	binary->retired = 0;
	publish(binaries, binary, true);
}

void binaries_release(struct binaries *binaries, uint64_t time)
{
	for (uint32_t i = 0; i < dict_count(&binaries->files); i++) {
		struct binary *binary = dict_value(&binaries->files, i);
		bool spent = binary->fd < 0 && binary->root < 0;

		if (!binary->held_since || (binary->held_since >= time && !spent))
			continue;
		binary_close(binary);
		binary->held_since = 0;
		if (!binary->retired)
			publish(binaries, binary, true);
	}
}

static bool has_room_for_copy(const struct binaries *binaries, uint64_t bytes)
{
	for (uint32_t i = 0; i < dict_count(&binaries->files); i++) {
		const struct binary *binary = dict_value(&binaries->files, i);

		bytes += binary->fd >= 0 ? binary->copied : 0;
	}
	return bytes <= MIN(binaries->max_bytes, MAX_HELD_COPIES);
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

static struct error *load_failed(struct binaries *binaries, struct binary *binary,
				 const struct job_reply *reply)
{
	snprintf(binary->trouble, sizeof(binary->trouble), "%s", reply->why);
	if (reply->status == JOB_NOT_FOUND && ++binary->attempts < MAX_ATTEMPTS &&
	    binaries->tables.program) {
		binary->state = BINARY_UNSEEN;
		program_forget(binaries->tables.program, binary->id);
		return NULL;
	}
	binary->state = BINARY_UNUSABLE;
	binary->failed_at = now_ns();
	binaries_install(binaries, binary, TABLE_READY, cursor_over(NULL, 0));
	return NULL;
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
	if (result->reply.copied && !has_room_for_copy(binaries, result->reply.copied))
		close_fd(&result->fds[JOB_FD_BINARY]);
	binary->copied = result->reply.copied;
	hold(binary, &result->fds[JOB_FD_BINARY], &result->fds[JOB_FD_ROOT]);
	binaries_install(binaries, binary, flags & LOADED_ELF ? TABLE_READY : TABLE_NOT_ELF, table);
	return NULL;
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
	/* A guess that will take long spares the first sample a load of its own. */
	if (result->reply.status == JOB_LARGE) {
		binary->state = BINARY_LOADING;
		return NULL;
	}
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
		.hurried_by = HURRY_LOADS,
		.done = on_loaded,
		.context = binaries
	};
	struct binary *binary;

	if (!mapped->id)
		return jobs_add(&binaries->jobs, &job);
	binary = binaries_enter(binaries, mapped->id, mapped);
	if (binary && binary->state == BINARY_UNSEEN) {
		TRY(jobs_add(&binaries->jobs, &job));
		binary->state = BINARY_LOADING;
		return NULL;
	}
	if (binary && binary->state == BINARY_LOADED) {
		memcpy(binary->pids, mapped->pids, sizeof(binary->pids));
		/* A copy is the better, as it stays readable. */
		if (binary->copied && binary->fd >= 0)
			close_fd(&fd);
		else
			binary->copied = 0;
		hold(binary, &fd, &root);
	}
	close_fd(&fd);
	close_fd(&root);
	if (binary)
		binaries_use(binaries, binary);
	return binary ? NULL : error_nomem();
}

struct job_request binary_request(const struct binary *binary, enum job_kind kind,
				  uint64_t time_limit)
{
	struct job_request request = { .kind = kind,
				       .owner = binary->owner,
				       .time_limit = time_limit,
				       .mapped = { .id = binary->id, .in_root = binary->in_root } };

	memcpy(request.mapped.pids, binary->pids, sizeof(binary->pids));
	snprintf(request.mapped.path, PATH_MAX, "%s", binary->path);
	return request;
}

/* It may have moved, or been evicted, while the job waited. */
static struct cursor symfile_of(const void *binaries, uint64_t id)
{
	const struct binary *binary = binaries_find(binaries, id);

	return binary ? binary->symfile : cursor_over(NULL, 0);
}

struct error *binaries_add_job(struct binaries *binaries, struct job *job)
{
	job->last_block = symfile_of;
	job->owner = binaries;
	return jobs_add(&binaries->jobs, job);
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
