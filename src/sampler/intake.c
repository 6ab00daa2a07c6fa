#include "sampler/intake.h"

#include <bpf/libbpf.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "base/thread.h"
#include "host/open.h"
#include "host/proc.h"
#include "records.h"

struct envelope {
	int fd, root;
	uint64_t size;
};

static int on_record(void *context, void *data, size_t size)
{
	struct intake *intake = context;
	struct envelope envelope = { -1, -1, size };
	const struct notice *notice = data;

	if (!vec_reserve(&intake->queue, sizeof(envelope) + size + 8)) {
		intake->queue.failed = true;
		return -ENOMEM;
	}
	if (size >= offsetof(struct notice, names) && notice->type == RECORD_FILE) {
		envelope.fd = descriptor_if_spare(
			proc_open_mapped(notice->tid, notice->start, notice->end));
		envelope.root = descriptor_if_spare(proc_open(notice->tid, "root"));
	}
	if (size >= sizeof(struct jit_record) && notice->type == RECORD_JIT)
		envelope.root = descriptor_if_spare(
			proc_open(((const struct jit_record *)data)->tid, "root"));
	buffer_add(&intake->queue, &envelope, sizeof(envelope));
	buffer_add(&intake->queue, data, size);
	buffer_add(&intake->queue, &(uint64_t){ 0 }, -size % 8);
	/* libbpf would go on for as long as records arrive. */
	return intake->queue.len < intake->turn_limit ? 0 : -EAGAIN;
}

/* A record can fail only for lack of memory, which shows in the queue. */
static void consume(struct intake *intake, size_t limit)
{
	intake->turn_limit = limit;
	if (intake->queue.len < limit)
		ring_buffer__consume(intake->ring);
}

static void *serve(void *context)
{
	struct intake *intake = context;
	struct pollfd polled[] = { { intake->stop, POLLIN, 0 },
				   { ring_buffer__epoll_fd(intake->ring), POLLIN, 0 } };

	/* Should this thread fail, intake_collect() still empties the ring a few times a second. */
	while (TEMP_FAILURE_RETRY(poll(polled, COUNT_OF(polled), -1)) > 0 && !polled[0].revents) {
		bool full;

		pthread_mutex_lock(&intake->lock);
		consume(intake, intake->max_queued);
		full = intake->queue.len >= intake->max_queued;
		pthread_mutex_unlock(&intake->lock);
		if (eventfd_write(intake->ready, 1) || (full && poll(polled, 1, 10) > 0))
			break;
	}
	return NULL;
}

struct error *intake_start(struct intake *intake, int ring, size_t max_queued)
{
	int code;

	*intake = (struct intake){
		.ready = -1, .stop = -1, .lock = PTHREAD_MUTEX_INITIALIZER, .max_queued = max_queued
	};
	intake->ring = ring_buffer__new(ring, on_record, intake, NULL);
	if (!intake->ring)
		return error_os(errno, "map the BPF ring");
	intake->ready = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	intake->stop = eventfd(0, EFD_CLOEXEC);
	if (intake->ready < 0 || intake->stop < 0)
		return error_os(errno, "create an eventfd");
	code = thread_start(&intake->thread, serve, intake);
	intake->running = !code;
	return code ? error_os(code, "start the ring's thread") : NULL;
}

/* Without a handler, or after its first error, the records are only released. */
static struct error *deliver(struct cursor queue, record_fn *handle, void *context)
{
	struct error *error = NULL;

	while (cursor_left(&queue)) {
		struct envelope envelope;
		struct cursor record;

		cursor_read(&queue, &envelope, sizeof(envelope));
		record = cursor_slice(&queue, envelope.size);
		cursor_bytes(&queue, -envelope.size % 8);
		if (handle && !error) {
			error = handle(context, record, envelope.fd, envelope.root);
		} else {
			close_fd(&envelope.fd);
			close_fd(&envelope.root);
		}
	}
	return error;
}

struct error *intake_collect(struct intake *intake, record_fn *handle, void *context)
{
	autovec struct buffer queue = { 0 };
	eventfd_t signals;

	if (eventfd_read(intake->ready, &signals) && errno != EAGAIN)
		return error_os(errno, "read an eventfd");
	pthread_mutex_lock(&intake->lock);
	consume(intake, 4 * MAX(intake->max_queued,
				4 * MIB)); /* room for a full queue and the largest ring */
	queue = intake->queue;
	intake->queue = (struct buffer){ 0 };
	pthread_mutex_unlock(&intake->lock);
	TRY(deliver(buffer_cursor(&queue), handle, context));
	return queue.failed ? error_nomem() : NULL;
}

void intake_free(struct intake *intake)
{
	if (!intake->ring)
		return;
	if (intake->running && !eventfd_write(intake->stop, 1))
		pthread_join(intake->thread, NULL);
	error_free(deliver(buffer_cursor(&intake->queue), NULL, NULL));
	vec_free(&intake->queue);
	ring_buffer__free(take(&intake->ring));
	close_fd(&intake->ready);
	close_fd(&intake->stop);
}
