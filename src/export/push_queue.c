#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "export/push.h"

#define FIRST_PAUSE SECOND
#define LONGEST_PAUSE (300 * SECOND)
#define MAX_WRITING_TIME (60 * SECOND) /* from a marker to its dump */

enum outcome {
	PUSH_SENT,
	PUSH_DROPPED,
	PUSH_FAILED,
	PUSH_NOT_YET,
};

struct sender {
	const struct pusher *pusher;
	uint64_t pause, retry_after;
	size_t turn; /* where a pass begins, so that a dump that always fails holds up no other */
	bool warned[PUSH_NOT_YET];
};

int push_queue_open(const struct pusher *pusher, int dir)
{
	if (mkdirat(dir, pusher->exporter->queue, 0700) && errno != EEXIST)
		return -1;
	return openat(dir, pusher->exporter->queue,
		      O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* One warning for each outage, and one for all dumps that are dropped. */
static enum outcome complain(struct sender *sender, enum outcome outcome, const char *name,
			     const char *why)
{
	if (!sender->warned[outcome])
		warn_with(sender->pusher->warn, "cannot push %s to %s: %s; %s", name,
			  sender->pusher->settings->url, why,
			  outcome == PUSH_FAILED ? "it is tried again for an hour" :
						   "it is not sent");
	sender->warned[outcome] = true;
	return outcome;
}

static enum outcome complain_of(struct sender *sender, enum outcome outcome, const char *name,
				struct error *error)
{
	complain(sender, outcome, name, error->message);
	error_free(error);
	return outcome;
}

static struct error *read_dump(const char *path, struct profile *profile)
{
	scoped(input_close) struct input input = { 0 };

	TRY(input_open(&input, path));
	TRY(pprof_read(&input, &(struct read_options){ 0 }, profile));
	return profile_check(profile);
}

static enum outcome send_part(struct sender *sender, const char *name, const struct part *part,
			      bool quiet)
{
	const struct pusher *pusher = sender->pusher;
	struct http_answer answer;
	struct error *error;
	bool refused = false;
	char why[320];

	if (!part->body.len)
		return complain(sender, PUSH_DROPPED, name, "a stack is too large for a request");
	error = pusher->exporter->send(pusher->settings, part, &answer, &refused);
	if (error)
		return complain_of(sender, PUSH_FAILED, name, error);
	if (!refused && answer.status / 100 == 2)
		return PUSH_SENT;
	answer.text[strcspn(answer.text, "\r\n")] = '\0';
	snprintf(why, sizeof(why), "HTTP %ld %s", answer.status, answer.text);
	if (refused)
		return complain(sender, PUSH_DROPPED, name, why);
	sender->retry_after = answer.retry_after;
	return quiet ? PUSH_FAILED :
		       complain(sender, PUSH_FAILED, name, answer.status ? why : answer.text);
}

/* The parts may be of different services, so one that is refused does not end the others. */
static enum outcome send_parts(struct sender *sender, const struct dump_name *dump,
			       const struct profile *profile, int marker, size_t first)
{
	const struct pusher *pusher = sender->pusher;
	const struct push_job job = { pusher->settings, pusher->group_by, dump->host, profile };
	scoped(parts_free) part_vec parts = { 0 };
	struct error *error = pusher->exporter->split(&job, &parts);
	char name[NAME_MAX + 1], refused = 0;

	dump_name_print(dump, name);
	for (size_t at = first; !error && at < parts.len; at++) {
		enum outcome outcome = send_part(sender, name, &parts.at[at], at > first);

		/* A limit on the rate interrupts every large dump, which is costly to split again.
		 */
		if (outcome == PUSH_FAILED && at > first && !sender->retry_after) {
			poll(NULL, 0, FIRST_PAUSE / MILLISECOND);
			outcome = send_part(sender, name, &parts.at[at], false);
		}
		if (outcome == PUSH_FAILED)
			return outcome;
		sender->pause = 0;
		if ((outcome == PUSH_DROPPED && pwrite(marker, "!", 1, 0) != 1) ||
		    ftruncate(marker, (off_t)at + 1))
			error = error_os(errno, "note its progress");
	}
	if (!error && pread(marker, &refused, 1, 0) < 0)
		error = error_os(errno, "read its progress");
	if (error)
		return complain_of(sender, PUSH_FAILED, name, error);
	return refused ? PUSH_DROPPED : PUSH_SENT;
}

static enum outcome push_one(struct sender *sender, int queue, const struct dump_name *dump)
{
	scoped(profile_free) struct profile profile;
	uint64_t now = clock_ns(CLOCK_REALTIME);
	char name[NAME_MAX + 1], path[PATH_MAX];
	autoclose int marker = openat(queue, dump_name_print(dump, name),
				      O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	struct stat marked, file;
	struct error *error;

	profile_init(&profile);
	snprintf(path, sizeof(path), "%s/%s", sender->pusher->folder, name);
	if (marker < 0 || fstat(marker, &marked))
		return complain(sender, PUSH_DROPPED, name, strerror(errno));
	if (dump->start + MAX_PUSH_AGE < now)
		return complain(sender, PUSH_DROPPED, name, "it is over an hour old");
	if (lstat(path, &file) || !S_ISREG(file.st_mode))
		return now - timespec_ns(marked.st_mtim) < MAX_WRITING_TIME ?
			       PUSH_NOT_YET :
			       complain(sender, PUSH_DROPPED, name, "it is gone");
	error = read_dump(path, &profile);
	return error ? complain_of(sender, PUSH_DROPPED, name, error) :
		       send_parts(sender, dump, &profile, marker, marked.st_size);
}

static void count(uint64_t *counter)
{
	__atomic_fetch_add(counter, 1, __ATOMIC_RELAXED);
}

/* False after a failure that calls for a pause. */
static bool push_all(struct sender *sender)
{
	struct push_counters *counters = sender->pusher->counters;
	autoclose int dir = open(sender->pusher->folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
	autoclose int queue = dir < 0 ? -1 : push_queue_open(sender->pusher, dir);
	autovec dump_vec dumps = { 0 };
	char name[NAME_MAX + 1];

	if (queue < 0 || !dumps_list(queue, &dumps))
		return true; /* the agent tells of trouble with the folder */
	counters->waiting = dumps.len;
	for (size_t i = 0; i < dumps.len; i++) {
		const struct dump_name *dump = &dumps.at[(i + sender->turn) % dumps.len];
		enum outcome outcome = push_one(sender, queue, dump);

		if (outcome == PUSH_NOT_YET)
			continue;
		/* A marker that stays has its parts' count, and sends nothing twice. */
		if (outcome == PUSH_FAILED || unlinkat(queue, dump_name_print(dump, name), 0)) {
			count(&counters->failures);
			sender->turn += !i;
			return false;
		}
		count(outcome == PUSH_SENT ? &counters->sent : &counters->dropped);
		counters->waiting--;
		if (outcome == PUSH_SENT)
			sender->warned[PUSH_FAILED] = false;
	}
	sender->turn = 0;
	return true;
}

/* With some spread, so that a fleet does not come back all at once. */
static uint64_t next_pause(struct sender *sender)
{
	uint64_t asked = MIN(sender->retry_after, MAX_PUSH_AGE / 4);

	sender->retry_after = 0;
	sender->pause = MIN(MAX(sender->pause * 2, FIRST_PAUSE), LONGEST_PAUSE);
	return MAX(asked,
		   sender->pause - now_ns() % MILLISECOND * (sender->pause / 4 / MILLISECOND));
}

void push_queue_serve(const struct pusher *pusher, int socket)
{
	struct pollfd polled = { .fd = socket, .events = POLLIN };
	struct sender sender = { .pusher = pusher };
	uint64_t not_before = 0;
	char byte;

	for (bool open = true; open;) {
		uint64_t now = now_ns();

		if (now >= not_before) {
			not_before = push_all(&sender) ? (sender.pause = 0) :
							 now_ns() + next_pause(&sender);
			malloc_trim(0);
			now = now_ns();
		}
		if (poll(&polled, 1,
			 not_before ? (int)((not_before - MIN(now, not_before)) / MILLISECOND) + 1 :
				      -1) > 0)
			open = recv(socket, &byte, 1, 0) > 0;
	}
}
