/* The main process's side of the readers (reader.h): a bounded number, each with a deadline. */
#pragma once

#include <poll.h>

#include "base/buffer.h"
#include "base/error.h"

#define MAX_READERS 64

/* Without an @answer the reader has died, hung or talked nonsense, and has been ended. */
typedef struct error *reader_done_fn(void *context, uint64_t process, const struct cursor *answer);

struct reader_request {
	uint64_t process;
	struct buffer block; /* as reader.h has it */
	size_t most_bytes;   /* of the answer */
	reader_done_fn *done;
	void *context;
};

struct reader_link {
	uint64_t process;
	pid_t pid;
	int pidfd;
	int socket;		       /* -1 once it has been killed */
	uint64_t used;		       /* when it began, or was last asked */
	struct reader_request request; /* while it is at work, this has a @done */
	size_t sent;
	struct buffer answer;
};

/* All zeroes is none. One that has been killed keeps its place until the worker has reaped it. */
struct readers {
	VEC(struct reader_link) all;
};

/* Whether one more may be had. For that, one that has long been idle may be ended. */
bool readers_make_room(struct readers *readers);
/* Takes the @socket of a broker that has become a reader. If there is no room, it ends. */
void readers_adopt(struct readers *readers, uint64_t process, pid_t pid, int socket);
bool readers_have(const struct readers *readers, uint64_t process);
/* Takes the block. False if the process has no idle reader; else the callback follows. */
must_check bool readers_ask(struct readers *readers, struct reader_request *request);
/* If it is at work, its callback is not called. */
void readers_end(struct readers *readers, uint64_t process);
bool readers_are_busy(const struct readers *readers);

/* Fills in what to wait for, at most MAX_READERS, and lowers @deadline to theirs. */
size_t readers_to_poll(struct readers *readers, struct pollfd *polled, uint64_t *deadline);
/* Goes on after that poll, and calls back for each reading that has ended. */
struct error *readers_step(struct readers *readers, const struct pollfd *polled, size_t count);
/* In its place, if the poll has failed: ends those that are at work, and calls back. */
struct error *readers_give_up(struct readers *readers);

/* The CPU time of those that the worker has not reaped, and so does not count. */
uint64_t readers_cpu_ns(const struct readers *readers);
/* Ends all. It waits a moment for the worker to reap them, which adds their CPU time to ours. */
void readers_free(struct readers *readers);
