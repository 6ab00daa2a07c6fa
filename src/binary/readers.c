#include "binary/readers.h"

#include <sys/socket.h>
#include <sys/syscall.h>

#include "binary/reader.h"
#include "host/open.h"

#define TIME_LIMIT (2 * SECOND)
#define REPLACEABLE_AFTER (2 * SECOND)
#define TIME_TO_BE_REAPED (100 * MILLISECOND)

static struct reader_link *find(const struct readers *readers, uint64_t process)
{
	vec_each(reader, &readers->all)
		if (reader->process == process && reader->socket >= 0)
			return reader;
	return NULL;
}

static bool is_busy(const struct reader_link *reader)
{
	return reader->request.done;
}

/* False once it has been reaped. */
static bool send_signal(const struct reader_link *reader, int number)
{
	return !syscall(SYS_pidfd_send_signal, reader->pidfd, number, NULL, 0) || errno == EPERM;
}

static void forget_request(struct reader_link *reader)
{
	vec_free(&reader->request.block);
	vec_free(&reader->answer);
	reader->request.done = NULL;
	reader->answer.failed = false;
	reader->sent = 0;
}

/* One that we may not signal ends when it finds its socket closed. */
static void end(struct reader_link *reader)
{
	send_signal(reader, SIGKILL);
	close_fd(&reader->socket);
	forget_request(reader);
}

static void drop_reaped(struct readers *readers)
{
	for (size_t i = readers->all.len; i--;) {
		struct reader_link *reader = &readers->all.at[i];

		if (reader->socket >= 0 || send_signal(reader, 0))
			continue;
		close_fd(&reader->pidfd);
		*reader = readers->all.at[--readers->all.len];
	}
}

bool readers_make_room(struct readers *readers)
{
	struct reader_link *idlest = NULL;

	drop_reaped(readers);
	if (readers->all.len < MAX_READERS)
		return true;
	vec_each(reader, &readers->all)
		if (reader->socket >= 0 && !is_busy(reader) &&
		    (!idlest || reader->used < idlest->used))
			idlest = reader;
	if (!idlest || now_ns() < idlest->used + REPLACEABLE_AFTER)
		return false;
	end(idlest);
	return true;
}

void readers_adopt(struct readers *readers, uint64_t process, pid_t pid, int socket)
{
	autoclose int pidfd = descriptor_if_spare((int)syscall(SYS_pidfd_open, pid, 0));
	const struct reader_link reader = { process, pid, pidfd, socket, .used = now_ns() };
	autoclose int given = socket;

	drop_reaped(readers);
	/* While its end of the socket is open, the PID has not gone to another process. */
	if (pidfd >= 0 && readers->all.len < MAX_READERS && !find(readers, process) &&
	    !poll(&(struct pollfd){ .fd = socket }, 1, 0) && vec_push(&readers->all, reader)) {
		take_fd(&pidfd);
		take_fd(&given);
	}
}

bool readers_have(const struct readers *readers, uint64_t process)
{
	return find(readers, process);
}

/* As much as the socket has room for. False if the reader has gone. */
static bool send_more(struct reader_link *reader)
{
	const struct buffer *block = &reader->request.block;

	while (reader->sent < block->len) {
		ssize_t sent = send(reader->socket, block->at + reader->sent,
				    MIN(block->len - reader->sent, READER_MESSAGE),
				    MSG_DONTWAIT | MSG_NOSIGNAL);

		if (sent < 0)
			return errno == EAGAIN || errno == EINTR;
		reader->sent += sent;
	}
	return true;
}

bool readers_ask(struct readers *readers, struct reader_request *request)
{
	struct reader_link *reader = find(readers, request->process);

	if (!reader || is_busy(reader)) {
		vec_free(&request->block);
		return false;
	}
	reader->request = *request;
	reader->used = now_ns();
	request->block = (struct buffer){ 0 };
	if (send_more(reader))
		return true;
	end(reader);
	return false;
}

void readers_end(struct readers *readers, uint64_t process)
{
	struct reader_link *reader = find(readers, process);

	if (reader)
		end(reader);
}

bool readers_are_busy(const struct readers *readers)
{
	vec_each(reader, &readers->all)
		if (is_busy(reader))
			return true;
	return false;
}

size_t readers_to_poll(struct readers *readers, struct pollfd *polled, uint64_t *deadline)
{
	size_t count = 0;

	drop_reaped(readers);
	vec_each(reader, &readers->all) {
		if (!is_busy(reader))
			continue;
		polled[count++] = (struct pollfd){
			.fd = reader->socket,
			.events = reader->sent < reader->request.block.len ? POLLOUT : POLLIN
		};
		*deadline = MIN(*deadline, reader->used + TIME_LIMIT);
	}
	return count;
}

/* Empty, and overrun, until all of it has come. */
static struct cursor answer_in(const struct buffer *received)
{
	struct cursor all = buffer_cursor(received), answer = cursor_block(&all);

	answer.overrun = all.overrun;
	return answer;
}

/* Without room for them, any descriptors that it sends are dropped. */
static bool receive_more(struct reader_link *reader)
{
	char message[READER_MESSAGE];

	do {
		ssize_t got =
			recv(reader->socket, message, sizeof(message), MSG_DONTWAIT | MSG_TRUNC);

		if (got < 0)
			return errno == EAGAIN || errno == EINTR;
		if (!got || (size_t)got > sizeof(message) ||
		    reader->answer.len + got > reader->request.most_bytes)
			return false;
		buffer_add(&reader->answer, message, got);
	} while (!reader->answer.failed && answer_in(&reader->answer).overrun);
	return !reader->answer.failed;
}

static struct error *give_up(struct reader_link *reader)
{
	const struct reader_request request = reader->request;

	end(reader);
	return request.done(request.context, request.process, NULL);
}

static struct error *go_on(struct reader_link *reader, const struct pollfd *polled)
{
	const struct reader_request request = reader->request;
	bool well = !polled->revents ||
		    (polled->events == POLLOUT ? send_more(reader) : receive_more(reader));
	struct cursor answer = answer_in(&reader->answer);
	struct error *error;
	char *bytes;

	if (!well || answer.overrun)
		return well && now_ns() < reader->used + TIME_LIMIT ? NULL : give_up(reader);
	/* The callback may end the reader. */
	bytes = take(&reader->answer.at);
	forget_request(reader);
	error = request.done(request.context, request.process, &answer);
	free(bytes);
	return error;
}

struct error *readers_step(struct readers *readers, const struct pollfd *polled, size_t count)
{
	for (size_t i = 0; i < count; i++)
		vec_each(reader, &readers->all)
			if (reader->socket == polled[i].fd && is_busy(reader))
				TRY(go_on(reader, &polled[i]));
	return NULL;
}

struct error *readers_give_up(struct readers *readers)
{
	struct error *error = NULL;

	vec_each(reader, &readers->all)
		if (is_busy(reader))
			error_keep(&error, give_up(reader));
	return error;
}

uint64_t readers_cpu_ns(const struct readers *readers)
{
	uint64_t total = 0;

	vec_each(reader, &readers->all) {
		clockid_t clock;
		uint64_t used = clock_getcpuclockid(reader->pid, &clock) ? 0 : clock_ns(clock);

		/* If it is still there, the PID was its own. */
		total += send_signal(reader, 0) ? used : 0;
	}
	return total;
}

void readers_free(struct readers *readers)
{
	const struct timespec moment = ns_timespec(MILLISECOND / 2);
	uint64_t deadline = now_ns() + TIME_TO_BE_REAPED;

	vec_each(reader, &readers->all)
		end(reader);
	for (drop_reaped(readers); readers->all.len && now_ns() < deadline; drop_reaped(readers))
		nanosleep(&moment, NULL);
	vec_each(reader, &readers->all)
		close_fd(&reader->pidfd);
	vec_free(&readers->all);
}
