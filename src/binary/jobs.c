#include "binary/jobs.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/io.h"

#define MAX_RUNNING 12
#define MAX_OTHER_FDS 4
#define SLOW_JOB (500 * MILLISECOND) /* no longer holds up the others */
#define HURRIED_JOB (5 * SECOND)

static void job_free(struct job *job)
{
	vec_free(&job->input);
	close_fd(&job->binary);
	close_fd(&job->root);
	close_fd(&job->socket);
	free(job);
}

struct error *jobs_init(struct jobs *jobs, const struct naming_options *options)
{
	long cpus = sysconf(_SC_NPROCESSORS_ONLN);

	*jobs = (struct jobs){ .query = -1, .most_fast = MIN(MAX(cpus / 2, 2), 4) };
	return worker_start(&jobs->worker, options);
}

static void drop_waiting(struct jobs *jobs, bool optional)
{
	for (size_t i = jobs->first_waiting[optional]; i < jobs->waiting[optional].len; i++)
		job_free(jobs->waiting[optional].at[i]);
	vec_free(&jobs->waiting[optional]);
	jobs->first_waiting[optional] = 0;
}

void jobs_drop_optional(struct jobs *jobs)
{
	drop_waiting(jobs, true);
}

void jobs_hurry_loads(struct jobs *jobs)
{
	jobs->loads_hurried_since = now_ns();
	jobs->hurry |= HURRY_LOADS;
}

static size_t drop_kind(job_vec *queue, size_t first, enum job_kind kind)
{
	size_t kept = first;

	for (size_t i = first; i < queue->len; i++)
		if (queue->at[i]->request.kind == kind)
			job_free(queue->at[i]);
		else
			queue->at[kept++] = queue->at[i];
	return kept;
}

void jobs_cancel(struct jobs *jobs, enum job_kind kind)
{
	jobs->running.len = drop_kind(&jobs->running, 0, kind);
	for (int optional = 0; optional < 2; optional++)
		jobs->waiting[optional].len =
			drop_kind(&jobs->waiting[optional], jobs->first_waiting[optional], kind);
}

bool jobs_have(const struct jobs *jobs, enum job_kind kind)
{
	for (size_t i = jobs->first_waiting[0]; i < jobs->waiting[0].len; i++)
		if (jobs->waiting[0].at[i]->request.kind == kind)
			return true;
	vec_each(job, &jobs->running)
		if ((*job)->request.kind == kind && !(*job)->optional)
			return true;
	return kind == JOB_PROCESS && readers_are_busy(&jobs->readers);
}

/* A reader that is reaped between the two looks is in neither, until the next call. */
uint64_t jobs_cpu_ns(struct jobs *jobs)
{
	uint64_t seen = worker_cpu_ns(&jobs->worker) + jobs->orphans_cpu_ns;

	seen += readers_cpu_ns(&jobs->readers);
	if (jobs->restarts != jobs->worker.restarts && seen < jobs->cpu_ns)
		jobs->orphans_cpu_ns += jobs->cpu_ns - seen;
	jobs->restarts = jobs->worker.restarts;
	jobs->cpu_ns = MAX(jobs->cpu_ns, seen);
	return jobs->cpu_ns;
}

void jobs_free(struct jobs *jobs)
{
	readers_free(&jobs->readers);
	worker_stop(&jobs->worker);
	drop_waiting(jobs, false);
	drop_waiting(jobs, true);
	vec_each(job, &jobs->running)
		job_free(*job);
	vec_free(&jobs->running);
}

struct error *jobs_add(struct jobs *jobs, const struct job *job)
{
	struct job *copy = malloc(sizeof(*copy));
	struct job dropped = *job;

	if (copy && !job->input.failed && vec_push(&jobs->waiting[job->optional], copy)) {
		*copy = *job;
		copy->socket = -1;
		return NULL;
	}
	vec_free(&dropped.input);
	close_fd(&dropped.binary);
	close_fd(&dropped.root);
	free(copy);
	return error_nomem();
}

/* An index takes long and much memory, so it waits for the names, and for any other index. */
static bool must_wait(const struct jobs *jobs, const struct job *job)
{
	vec_each(other, &jobs->running)
		if (job->request.kind == JOB_INDEX &&
		    ((*other)->request.kind == JOB_INDEX || (*other)->request.kind == JOB_NAME))
			return true;
	return false;
}

static struct job *next_waiting(struct jobs *jobs)
{
	for (int optional = 0; optional < 2; optional++) {
		job_vec *queue = &jobs->waiting[optional];
		size_t *first = &jobs->first_waiting[optional];

		/* A queue that is never empty must not grow for ever. */
		if (*first && *first >= queue->len / 2) {
			queue->len -= *first;
			memmove(queue->at, queue->at + *first, queue->len * sizeof(struct job *));
			*first = 0;
		}
		if (*first < queue->len && !must_wait(jobs, queue->at[*first]))
			return queue->at[(*first)++];
	}
	return NULL;
}

static bool has_room(const struct jobs *jobs, uint64_t now)
{
	size_t fast = 0;

	vec_each(job, &jobs->running)
		fast += now - (*job)->started < SLOW_JOB;
	return jobs->running.len < MAX_RUNNING && fast < jobs->most_fast;
}

/* Ends @job, which is in no queue any more, without a reply. */
static struct error *give_up(struct job *job, enum job_status status, const char *why)
{
	struct job_result result = { .reply.status = status, .fds = { -1, -1, -1 } };
	struct error *error;

	snprintf(result.reply.why, sizeof(result.reply.why), "%s", why);
	error = job->done(job, &result);
	job_free(job);
	return error;
}

/* One that has been ended counts until it has gone, and so does a broker that may yet stay. */
static bool has_room_for_reader(struct jobs *jobs)
{
	size_t coming = 0;

	vec_each(job, &jobs->running)
		coming += (*job)->request.may_stay;
	return readers_make_room(&jobs->readers) && jobs->readers.all.len + coming < MAX_READERS;
}

static int input_of(const struct job *job)
{
	autoclose int fd = job->input.len ? memory_file(job->input.at, job->input.len) : -1;
	struct cursor last;

	if (fd < 0 || !job->last_block)
		return take_fd(&fd);
	last = job->last_block(job->owner, job->request.mapped.id);
	return lseek(fd, 0, SEEK_END) >= 0 && write_block(fd, last.data, last.size) ? take_fd(&fd) :
										      -1;
}

static struct error *start(struct jobs *jobs, struct job *job)
{
	autoclose int input = input_of(job);
	const int fds[] = { input, job->binary, job->root, jobs->query };
	struct error *trouble, *error;

	job->request.may_stay = job->request.may_stay && has_room_for_reader(jobs);
	if (job->input.len && input < 0)
		trouble = error_os(errno, "pass a job its input");
	else
		trouble = worker_submit(&jobs->worker, &job->request, fds, &job->socket);
	job->started = now_ns();
	if (!trouble && vec_push(&jobs->running, job))
		return NULL;
	trouble = trouble ? trouble : error_nomem();
	error = give_up(job, JOB_NOT_FOUND, trouble->message);
	error_free(trouble);
	return error;
}

static struct error *collect(struct jobs *jobs, struct job *job)
{
	struct job_result result = { 0 };
	struct stat status = { 0 };
	void *output = NULL;
	struct error *error;

	if (!message_receive(job->socket, &result.reply, sizeof(result.reply), result.fds,
			     JOB_REPLY_FDS))
		return give_up(job, JOB_NOT_FOUND,
			       errno == EMFILE ? strerror(errno) : "its reader was killed");
	if (result.reply.status == JOB_LARGE) {
		job->request.mapped.id = result.reply.id;
		job->optional = false; /* no other job will load that file */
		job->more_time = MIN(result.reply.more_time, MAX_MORE_TIME);
		jobs->running.at[jobs->running.len++] = job; /* in the room that it has just left */
		return job->done(job, &result);
	}
	if (result.reply.reader)
		readers_adopt(&jobs->readers, job->request.mapped.id, (pid_t)result.reply.reader,
			      take_fd(&job->socket));
	if (result.reply.status == JOB_DONE && !fstat(result.fds[JOB_FD_DATA], &status) &&
	    status.st_size)
		output = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, result.fds[JOB_FD_DATA],
			      0);
	if (output == MAP_FAILED)
		result.reply =
			(struct job_reply){ JOB_NOT_FOUND, .why = "its answer found no memory" };
	result.output = cursor_over(output == MAP_FAILED ? NULL : output, status.st_size);
	error = job->done(job, &result);
	if (result.output.size)
		munmap(output, status.st_size);
	for (int i = 0; i < JOB_REPLY_FDS; i++)
		close_fd(&result.fds[i]);
	job_free(job);
	return error;
}

static uint64_t deadline_of(const struct jobs *jobs, const struct job *job)
{
	uint64_t deadline = job->started + job->request.time_limit;
	uint64_t since = job->hurried_by == HURRY_LOADS ? jobs->loads_hurried_since : 0;

	if (jobs->hurry & job->hurried_by)
		deadline = MIN(deadline, MAX(job->started, since) + HURRIED_JOB);
	return deadline + job->more_time;
}

static struct error *reap(struct jobs *jobs, const struct pollfd *polled)
{
	uint64_t now = now_ns();

	for (size_t i = jobs->running.len; i--;) {
		struct job *job = jobs->running.at[i];
		/* We would have woken on time, had we and our jobs not been stopped or frozen. */
		bool was_stopped = !jobs->hurry && now > deadline_of(jobs, job) + SECOND;
		char why[64];

		if (!polled[i].revents && now < deadline_of(jobs, job))
			continue;
		jobs->running.at[i] = jobs->running.at[--jobs->running.len];
		snprintf(why, sizeof(why), "no answer within %" PRIu64 " s",
			 (now - job->started) / SECOND);
		TRY(polled[i].revents ?
			    collect(jobs, job) :
			    give_up(job, was_stopped ? JOB_NOT_FOUND : JOB_FAILED, why));
	}
	return NULL;
}

static bool is_idle(const struct jobs *jobs)
{
	return !jobs->running.len && jobs->first_waiting[0] == jobs->waiting[0].len &&
	       jobs->first_waiting[1] == jobs->waiting[1].len;
}

/* The jobs fail with the reason. So does a caller who has descriptors of its own to wait for. */
static struct error *cannot_wait(struct jobs *jobs, int code, bool others)
{
	struct error *trouble = error_os(code, "wait for the worker"), *error = NULL;

	while (jobs->running.len)
		error_keep(&error, give_up(jobs->running.at[--jobs->running.len], JOB_NOT_FOUND,
					   trouble->message));
	error_keep(&error, readers_give_up(&jobs->readers));
	if (others)
		error_keep(&error, take(&trouble));
	error_free(trouble);
	return error;
}

struct error *jobs_step(struct jobs *jobs, const int *fds, size_t count, uint64_t deadline)
{
	struct pollfd polled[MAX_RUNNING + MAX_READERS + MAX_OTHER_FDS], *of_readers;
	uint64_t now = now_ns();
	struct timespec patience;
	size_t used = 0, readers;

	/* If no new worker can be had either, each job fails with the reason. */
	if (!is_idle(jobs))
		error_free(worker_revive(&jobs->worker));
	for (struct job *job; has_room(jobs, now_ns()) && (job = next_waiting(jobs));)
		TRY(start(jobs, job));
	vec_each(job, &jobs->running) {
		polled[used++] = (struct pollfd){ .fd = (*job)->socket, .events = POLLIN };
		deadline = MIN(deadline, MIN(deadline_of(jobs, *job), now + SLOW_JOB));
	}
	of_readers = polled + used;
	readers = readers_to_poll(&jobs->readers, of_readers, &deadline);
	used += readers;
	for (size_t i = 0; i < MIN(count, MAX_OTHER_FDS); i++)
		polled[used++] = (struct pollfd){ .fd = fds[i], .events = POLLIN };
	if (!used)
		return NULL;
	patience = ns_timespec(MIN(deadline - MIN(deadline, now), 3600 * SECOND));
	if (ppoll(polled, used, &patience, NULL) < 0)
		return errno == EINTR ? NULL : cannot_wait(jobs, errno, count);
	TRY(readers_step(&jobs->readers, of_readers, readers));
	return reap(jobs, polled);
}

struct error *jobs_finish(struct jobs *jobs, uint64_t deadline)
{
	while ((!is_idle(jobs) || readers_are_busy(&jobs->readers)) && now_ns() < deadline)
		TRY(jobs_step(jobs, NULL, 0, deadline));
	return NULL;
}

struct error *jobs_wait(struct jobs *jobs)
{
	return jobs_step(jobs, NULL, 0, UINT64_MAX);
}
