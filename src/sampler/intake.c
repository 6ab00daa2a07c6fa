#include "sampler/intake.h"

#include <bpf/libbpf.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "abi/abi.h"
#include "base/thread.h"
#include "host/open.h"
#include "host/proc.h"

#define WAIT_FOR_FILES (100 * MILLISECOND)
#define WAIT_FOR_END SECOND
#define WAIT_FOR_LOCK (100 * MILLISECOND)
#define BYTES_PER_LOOK (64 * KIB)

struct envelope {
	int fd, root;
	uint64_t size;
};

/* A queued record that wants descriptors. */
struct wanted {
	size_t envelope; /* its place in the queue */
	uint32_t tid;
	uint64_t start, end; /* of the file's mapping, or 0 if only the root is wanted */
};

struct intake {
	struct ring_buffer *ring;
	int ready, wake; /* eventfds, to the collector and to the thread */
	pthread_t thread;
	bool running;
	size_t max_queued;

	pthread_mutex_t lock; /* guards the ring's consumer and what follows */
	pthread_cond_t opened;
	struct buffer queue;
	size_t turn_limit;
	VEC(struct wanted) wanted;
	size_t served;	    /* how many of those */
	uint64_t collected; /* how many queues */
	bool stuck;	    /* the thread is still opening for an earlier one */
	bool ending;
};

static int on_record(void *context, void *data, size_t size)
{
	struct intake *intake = context;
	struct wanted wanted = { .envelope = intake->queue.len };
	const struct envelope envelope = { -1, -1, size };
	const struct notice *notice = data;

	if (size >= offsetof(struct notice, names) && notice->type == RECORD_FILE)
		wanted =
			(struct wanted){ wanted.envelope, notice->tid, notice->start, notice->end };
	if (size >= sizeof(struct process_record) && notice->type == RECORD_PROCESS)
		wanted.tid = ((const struct process_record *)data)->tid;
	if (!vec_reserve(&intake->queue, sizeof(envelope) + size + 8) ||
	    (wanted.tid && !vec_push(&intake->wanted, wanted))) {
		intake->queue.failed = true;
		return -ENOMEM;
	}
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

static void lock(struct intake *intake)
{
	thread_work_begin();
	pthread_mutex_lock(&intake->lock);
}

static void unlock(struct intake *intake)
{
	pthread_mutex_unlock(&intake->lock);
	thread_work_end();
}

/* Opening waits for the lock on the process's mappings, so ours is let go meanwhile. */
static void open_next(struct intake *intake)
{
	const struct wanted wanted = intake->wanted.at[intake->served];
	uint64_t queue = intake->collected;
	autoclose int fd = -1, root = -1;
	struct envelope *envelope;

	unlock(intake);
	if (wanted.end)
		fd = descriptor_if_spare(proc_open_mapped(wanted.tid, wanted.start, wanted.end));
	root = descriptor_if_spare(proc_open(wanted.tid, "root"));
	lock(intake);
	intake->stuck = false;
	if (queue != intake->collected)
		return;
	envelope = (struct envelope *)(intake->queue.at + wanted.envelope);
	envelope->fd = take_fd(&fd);
	envelope->root = take_fd(&root);
	intake->served++;
}

static void *serve(void *context)
{
	struct intake *intake = context;
	struct pollfd polled[] = { { intake->wake, POLLIN, 0 },
				   { ring_buffer__epoll_fd(intake->ring), POLLIN, 0 } };
	bool full = false, ending = false;
	eventfd_t signals;

	/* Should this thread fail, intake_collect() still empties the ring a few times a second. */
	while (!ending && TEMP_FAILURE_RETRY(poll(polled, full ? 1 : 2, full ? 10 : -1)) >= 0 &&
	       (!polled[0].revents || !eventfd_read(intake->wake, &signals))) {
		lock(intake);
		consume(intake, intake->max_queued);
		while (intake->served < intake->wanted.len && !intake->ending)
			open_next(intake);
		intake->stuck = false;
		pthread_cond_signal(&intake->opened);
		full = intake->queue.len >= intake->max_queued;
		ending = intake->ending;
		unlock(intake);
		if (eventfd_write(intake->ready, 1))
			break;
	}
	return NULL;
}

struct error *intake_start(struct intake **started, int ring, size_t max_queued)
{
	struct intake *intake = *started = malloc(sizeof(*intake));
	int code;

	if (!intake)
		return error_nomem();
	*intake = (struct intake){ .ready = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
				   .wake = eventfd(0, EFD_CLOEXEC),
				   .max_queued = max_queued,
				   .lock = PTHREAD_MUTEX_INITIALIZER,
				   .opened = PTHREAD_COND_INITIALIZER };
	if (intake->ready < 0 || intake->wake < 0)
		return error_os(errno, "create an eventfd");
	intake->ring = ring_buffer__new(ring, on_record, intake, NULL);
	if (!intake->ring)
		return error_os(errno, "map the BPF ring");
	code = thread_start(&intake->thread, serve, intake);
	intake->running = !code;
	return code ? error_os(code, "start the ring's thread") : NULL;
}

int intake_ready(const struct intake *intake)
{
	return intake->ready;
}

/* Without a handler the records are only released. */
static struct error *deliver(struct cursor queue, record_fn *handle, void *context)
{
	struct error *error = NULL;

	while (cursor_left(&queue)) {
		struct envelope envelope;
		struct cursor record;

		cursor_read(&queue, &envelope, sizeof(envelope));
		record = cursor_slice(&queue, envelope.size);
		cursor_bytes(&queue, -envelope.size % 8);
		if (handle) {
			error_keep(&error, handle(context, record, envelope.fd, envelope.root));
		} else {
			close_fd(&envelope.fd);
			close_fd(&envelope.root);
		}
	}
	return error;
}

/* A file that is not open in time is sought by its path. */
static void wait_for_files(struct intake *intake)
{
	const struct timespec deadline = ns_timespec(now_ns() + WAIT_FOR_FILES);

	if (intake->served == intake->wanted.len || intake->stuck || eventfd_write(intake->wake, 1))
		return;
	while (intake->served < intake->wanted.len && !intake->stuck)
		intake->stuck = pthread_cond_clockwait(&intake->opened, &intake->lock,
						       CLOCK_MONOTONIC, &deadline);
}

/* Either thread can take minutes to copy the ring when it is starved. */
static void lock_and_consume(struct intake *intake, look_fn *look, void *context)
{
	/* Room for a full queue and the largest ring. */
	size_t limit = 4 * MAX(intake->max_queued, 4 * MIB);

	for (;;) {
		const struct timespec deadline =
			ns_timespec(clock_ns(CLOCK_REALTIME) + WAIT_FOR_LOCK);

		if (!pthread_mutex_timedlock(&intake->lock, &deadline))
			break;
		look(context);
	}
	for (;;) {
		consume(intake, MIN(intake->queue.len + BYTES_PER_LOOK, limit));
		if (intake->queue.len < intake->turn_limit || intake->queue.len >= limit)
			return;
		look(context);
	}
}

struct error *intake_collect(struct intake *intake, record_fn *handle, look_fn *look, void *context)
{
	autovec struct buffer queue = { 0 };
	struct error *error = NULL;
	eventfd_t signals;

	if (eventfd_read(intake->ready, &signals) && errno != EAGAIN)
		error = error_os(errno, "read an eventfd");
	lock_and_consume(intake, look, context);
	wait_for_files(intake);
	queue = intake->queue;
	intake->queue = (struct buffer){ 0 };
	intake->wanted.len = intake->served = 0;
	intake->collected++;
	pthread_mutex_unlock(&intake->lock);
	error_keep(&error, deliver(buffer_cursor(&queue), handle, context));
	error_keep(&error, queue.failed ? error_nomem() : NULL);
	return error;
}

static bool stop(struct intake *intake)
{
	const struct timespec deadline = ns_timespec(clock_ns(CLOCK_REALTIME) + WAIT_FOR_END);

	pthread_mutex_lock(&intake->lock);
	intake->ending = true;
	pthread_mutex_unlock(&intake->lock);
	return !eventfd_write(intake->wake, 1) &&
	       !pthread_timedjoin_np(intake->thread, NULL, &deadline);
}

void intake_free(struct intake **freed)
{
	struct intake *intake = take(freed);

	/* A thread that is stuck keeps what it uses, until the process ends. */
	if (!intake || (intake->running && !stop(intake)))
		return;
	error_free(deliver(buffer_cursor(&intake->queue), NULL, NULL));
	vec_free(&intake->queue);
	vec_free(&intake->wanted);
	ring_buffer__free(intake->ring);
	close_fd(&intake->ready);
	close_fd(&intake->wake);
	free(intake);
}
