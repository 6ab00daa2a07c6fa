/*
 * A parser costs much the same for one new frame as for thousands, and a busy binary has a new one
 * in every interval. So in a long run such a binary gets an index, which is mapped from a file.
 */
#include <malloc.h>
#include <sys/mman.h>

#include "base/io.h"
#include "binary/index.h"
#include "catalogue/binaries.h"
#include "host/open.h"

#define INDEX_TIME_LIMIT (60 * SECOND)
#define CHECK_EVERY (600 * SECOND) /* for a debug file that has been installed since */
#define SHARE_OF_ONE 4
#define ANSWER_BYTES_PER_FRAME (16 * KIB) /* on average, at most */

void binary_unmap_index(struct binaries *binaries, struct binary *binary)
{
	struct cursor *file = &binary->index.file;

	if (file->size)
		munmap((void *)file->data, file->size);
	binaries->index_bytes -= file->size;
	*file = binary->index.pieces = cursor_over(NULL, 0);
}

/* The symfile in it replaces the one on the heap. */
static void adopt(struct binaries *binaries, struct binary *binary, int fd, struct cursor output)
{
	uint64_t stamp = cursor_u64(&output);
	struct cursor symfile = cursor_block(&output), file = { 0 };
	uint64_t others = binaries->index_bytes - binary->index.file.size;

	if (!output.overrun && output.size <= binaries->max_index_bytes / SHARE_OF_ONE &&
	    others + output.size <= binaries->max_index_bytes)
		file = disk_map(fd, output.size);
	binary->index.refused = !file.size;
	if (!file.size)
		return;
	binary_unmap_index(binaries, binary);
	binary->index.file = file;
	binary->index.stamp = stamp;
	binary->symfile = cursor_over(file.data + output.pos - symfile.size, symfile.size);
	binary->index.pieces = cursor_over(file.data + output.pos, cursor_left(&output));
	binaries->index_bytes += file.size;
}

/*
 * Without an index, its frames are only named at a higher cost. So an old one stops answering
 * unless it is known to hold. Its file stays, for the symfile.
 */
static struct error *on_indexed(const struct job *job, struct job_result *result)
{
	struct binary *binary = binaries_find(job->context, job->request.mapped.id);

	if (!binary || binary->state != BINARY_LOADED)
		return NULL;
	binary->index.pending = false;
	binary->index.refused = result->reply.status == JOB_FAILED;
	if (result->reply.status == JOB_DONE && !result->output.size)
		return NULL;
	binary->index.pieces = cursor_over(NULL, 0);
	binary->index.stamp = 0;
	if (result->reply.status != JOB_DONE)
		return NULL;
	adopt(job->context, binary, result->fds[JOB_FD_DATA], result->output);
	TRY(binaries_sweep_bytes(job->context));
	malloc_trim(0);
	return NULL;
}

static bool is_due(const struct binaries *binaries, const struct binary *binary)
{
	const struct naming_options *options = binaries->options;

	/* A download that has failed is to be tried again at the next dump. */
	if (!options->index_dir || options->debuginfod || !binaries->max_index_bytes ||
	    binary->symbols_only || binary->index.pending || binary->index.refused)
		return false;
	/* Without its root, a debug file there would be missed for a long time. */
	if ((binary->keep & LOADED_KEEP_ROOT) && binary->root < 0)
		return false;
	if (binary->index.checked)
		return now_ns() - binary->index.checked >= CHECK_EVERY;
	/* What runs in the first interval is likely to stay. A later one must be seen twice. */
	return !binaries->intervals || binary->was_named;
}

struct error *binaries_keep_indexed(struct binaries *binaries, struct binary *binary)
{
	bool due = is_due(binaries, binary);
	struct job job;

	binary->was_named = true;
	if (!due)
		return NULL;
	job = (struct job){ .request = binary_request(binary, JOB_INDEX, INDEX_TIME_LIMIT),
			    .binary = descriptor_if_spare(dup(binary->fd)),
			    .root = descriptor_if_spare(dup(binary->root)),
			    .optional = true,
			    .done = on_indexed,
			    .context = binaries };
	if ((job.binary < 0 && binary->fd >= 0) || (job.root < 0 && binary->root >= 0)) {
		close_fd(&job.binary);
		close_fd(&job.root);
		return NULL;
	}
	buffer_u64(&job.input, binary->index.stamp);
	binary->index.checked = now_ns();
	binary->index.pending = true;
	return binaries_add_job(binaries, &job);
}

bool binary_look_up(const struct binary *binary, const u64_vec *offsets, struct buffer *out)
{
	const struct binary_index *index = &binary->index;
	bool found = index->pieces.size;

	for (size_t i = 0; found && i < offsets->len; i++)
		found = index_answer(index->pieces, offsets->at[i],
				     MIB + i * ANSWER_BYTES_PER_FRAME, out);
	disk_release(index->file);
	return found;
}
