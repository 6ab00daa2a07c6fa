#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "export/push.h"
#include "export/push_marker.h"

#define FIRST_PAUSE SECOND
#define LONGEST_PAUSE (300 * SECOND)
#define MAX_WRITING_TIME (60 * SECOND) /* from a marker to its dump */
#define MAX_TRIES 3 /* that fail in a row before the server is taken to be down */

enum outcome {
	PUSH_SENT,
	PUSH_DROPPED,
	PUSH_FAILED,
	PUSH_NOT_YET,
	PUSH_ASIDE, /* all its parts have been tried, and some are set aside */
};

/* Parts that are set aside have their own, so that their pauses delay no others. */
struct schedule {
	uint64_t pause, not_before;
	size_t turn; /* where a pass begins, so that a dump that always fails holds up no other */
};

struct sender {
	const struct pusher *pusher;
	struct schedule all, aside;
	bool retrying; /* this pass is for the parts that are set aside */
	bool any_aside;
	unsigned failures; /* in a row, in this pass */
	bool unanswered;   /* the last request */
	uint64_t retry_after;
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
	const struct pusher *pusher = sender->pusher;
	autovec struct buffer url = { 0 };

	if (sender->warned[outcome])
		return outcome;
	if (pusher->exporter->locate)
		pusher->exporter->locate(pusher->settings, &url);
	warn_with(pusher->warn, "cannot push %s to %s: %s; %s", name,
		  url.len && !url.failed ? buffer_string(&url) : pusher->settings->url, why,
		  outcome == PUSH_FAILED ? "it is tried again for an hour" : "it is not sent");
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
	TRY(profile_check(profile));
	return profile->start_ns || dict_count(&profile->samples) ? NULL : error_new("it is empty");
}

static enum outcome send_part(struct sender *sender, const char *name, const struct part *part,
			      bool quiet)
{
	const struct pusher *pusher = sender->pusher;
	struct http_answer answer = { 0 };
	struct error *error;
	bool refused = false;
	char why[320];

	if (!part->body.len)
		return complain(sender, PUSH_DROPPED, name, "a stack is too large for a request");
	error = pusher->exporter->send(pusher->settings, part, &answer, &refused);
	sender->unanswered = !answer.status;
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

static bool must_pause(const struct sender *sender)
{
	return sender->unanswered || sender->retry_after;
}

/* A limit on the rate interrupts every large dump, which is costly to split again. */
static enum outcome send_patiently(struct sender *sender, const char *name, const struct part *part)
{
	enum outcome outcome = send_part(sender, name, part, true);

	if (outcome != PUSH_FAILED || sender->retry_after)
		return outcome;
	poll(NULL, 0, FIRST_PAUSE / MILLISECOND);
	return send_part(sender, name, part, false);
}

static bool is_begun(const struct marker *marker)
{
	return marker_has(marker, PART_TAKEN) || marker_has(marker, PART_REFUSED);
}

static enum outcome cannot_note(struct sender *sender, const char *name)
{
	return complain_of(sender, PUSH_FAILED, name, error_os(errno, "note its progress"));
}

/* Tries each of @owed once. PUSH_FAILED if the server seems down, as it has had no part of this. */
static enum outcome try_parts(struct sender *sender, const char *name, const part_vec *parts,
			      struct marker *marker, u32_vec *owed)
{
	struct schedule *schedule = sender->retrying ? &sender->aside : &sender->all;
	bool flowing = false;

	for (uint32_t *next = owed->at; next < owed->at + owed->len; next++) {
		/* In order, a run of services that fail would hide those behind it. */
		uint32_t *chosen = sender->failures || schedule->pause ?
					   next + now_ns() / 1000 % (owed->at + owed->len - next) :
					   next;
		uint32_t at = *chosen;
		enum outcome outcome = flowing ? send_patiently(sender, name, &parts->at[at]) :
						 send_part(sender, name, &parts->at[at], false);

		*chosen = *next;
		flowing = outcome != PUSH_FAILED && !sender->retrying;
		if (outcome == PUSH_FAILED) {
			if (must_pause(sender) || (++sender->failures >= MAX_TRIES &&
						   (sender->retrying || !is_begun(marker))))
				return PUSH_FAILED;
			continue;
		}
		sender->failures = 0;
		schedule->pause = 0;
		if (!marker_note(marker, at, outcome == PUSH_SENT ? PART_TAKEN : PART_REFUSED))
			return cannot_note(sender, name);
	}
	return is_begun(marker) || !parts->len ? PUSH_SENT : PUSH_FAILED;
}

/* The parts may be of different services, so one that fails does not end the others. */
static enum outcome send_parts(struct sender *sender, const struct dump_name *dump,
			       const struct profile *profile, struct marker *marker)
{
	const struct pusher *pusher = sender->pusher;
	const struct push_job job = { pusher->settings, pusher->group_by, dump->host, profile };
	scoped(parts_free) part_vec parts = { 0 };
	struct error *error = pusher->exporter->split(&job, &parts);
	autovec u32_vec owed = { 0 };
	char name[NAME_MAX + 1];
	bool any_aside = false;

	dump_name_print(dump, name);
	for (uint32_t at = 0; !error && at < parts.len; at++)
		if (!marker_is_settled(marker, at) && !vec_push(&owed, at))
			error = error_nomem();
	if (error)
		return complain_of(sender, PUSH_FAILED, name, error);
	if (owed.len && try_parts(sender, name, &parts, marker, &owed) == PUSH_FAILED)
		return PUSH_FAILED;
	/* The last first, so that after a crash the others still show as owed. */
	for (size_t at = parts.len; at--;) {
		if (marker_is_settled(marker, at))
			continue;
		if (!marker_note(marker, at, PART_ASIDE))
			return cannot_note(sender, name);
		any_aside = true;
	}
	if (any_aside)
		return PUSH_ASIDE;
	return marker_has(marker, PART_REFUSED) ? PUSH_DROPPED : PUSH_SENT;
}

static enum outcome push_one(struct sender *sender, int queue, const struct dump_name *dump)
{
	scoped(marker_close) struct marker marker = { .fd = -1 };
	scoped(profile_free) struct profile profile;
	uint64_t now = clock_ns(CLOCK_REALTIME);
	char name[NAME_MAX + 1], path[PATH_MAX];
	struct stat marked, file;
	struct error *error;
	bool aside;

	profile_init(&profile);
	snprintf(path, sizeof(path), "%s/%s", sender->pusher->folder, dump_name_print(dump, name));
	if (!marker_open(&marker, queue, name) || fstat(marker.fd, &marked))
		return complain(sender, PUSH_DROPPED, name, strerror(errno));
	if (dump->start + MAX_PUSH_AGE < now)
		return complain(sender, PUSH_DROPPED, name, "it is over an hour old");
	aside = marker_has(&marker, PART_ASIDE) && !marker_has(&marker, PART_OWED);
	sender->any_aside |= aside;
	if (aside != sender->retrying)
		return PUSH_NOT_YET;
	if (lstat(path, &file) || !S_ISREG(file.st_mode))
		return now - timespec_ns(marked.st_mtim) < MAX_WRITING_TIME ?
			       PUSH_NOT_YET :
			       complain(sender, PUSH_DROPPED, name, "it is gone");
	error = read_dump(path, &profile);
	return error ? complain_of(sender, PUSH_DROPPED, name, error) :
		       send_parts(sender, dump, &profile, &marker);
}

static void count(uint64_t *counter)
{
	__atomic_fetch_add(counter, 1, __ATOMIC_RELAXED);
}

/* False after a failure that calls for a pause. */
static bool push_all(struct sender *sender, struct schedule *schedule)
{
	struct push_counters *counters = sender->pusher->counters;
	autoclose int dir = open(sender->pusher->folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
	autoclose int queue = dir < 0 ? -1 : push_queue_open(sender->pusher, dir);
	autovec dump_vec dumps = { 0 };
	char name[NAME_MAX + 1];

	sender->retrying = schedule == &sender->aside;
	sender->any_aside = false;
	sender->failures = 0;
	if (queue < 0 || !dumps_list(queue, &dumps))
		return true; /* the agent tells of trouble with the folder */
	counters->waiting = dumps.len;
	for (size_t i = 0; i < dumps.len; i++) {
		const struct dump_name *dump = &dumps.at[(i + schedule->turn) % dumps.len];
		enum outcome outcome = push_one(sender, queue, dump);

		if (outcome == PUSH_NOT_YET)
			continue;
		if (outcome == PUSH_ASIDE) {
			count(&counters->failures);
			sender->any_aside = true;
			continue;
		}
		/* A marker that stays has its parts' states, and sends nothing twice. */
		if (outcome == PUSH_FAILED || unlinkat(queue, dump_name_print(dump, name), 0)) {
			count(&counters->failures);
			schedule->turn += sender->retrying ? i + 1 : !i;
			return false;
		}
		count(outcome == PUSH_SENT ? &counters->sent : &counters->dropped);
		counters->waiting--;
		if (outcome == PUSH_SENT)
			sender->warned[PUSH_FAILED] = false;
	}
	schedule->turn = 0;
	return true;
}

/* With some spread, so that a fleet does not come back all at once. */
static void put_off(struct schedule *schedule)
{
	uint64_t now = now_ns();

	schedule->pause = MIN(MAX(schedule->pause * 2, FIRST_PAUSE), LONGEST_PAUSE);
	schedule->not_before =
		now + schedule->pause - now % MILLISECOND * (schedule->pause / 4 / MILLISECOND);
}

/* Does what is due. Gives the time at which more will be, or 0 if only a new dump brings work. */
static uint64_t work(struct sender *sender)
{
	struct schedule *all = &sender->all, *aside = &sender->aside;

	if (now_ns() < all->not_before)
		return all->not_before;
	if (!push_all(sender, all)) {
		put_off(all);
	} else {
		*all = (struct schedule){ 0 };
		if (!sender->any_aside) {
			*aside = (struct schedule){ 0 };
		} else if (now_ns() >= aside->not_before) {
			/* The first have only just failed. */
			if (aside->not_before)
				push_all(sender, aside);
			put_off(aside);
		}
	}
	if (sender->retry_after)
		all->not_before =
			MAX(all->not_before, now_ns() + MIN(sender->retry_after, MAX_PUSH_AGE / 4));
	sender->retry_after = 0;
	malloc_trim(0);
	return all->not_before ? all->not_before : aside->not_before;
}

void push_queue_serve(const struct pusher *pusher, int socket)
{
	struct pollfd polled = { .fd = socket, .events = POLLIN };
	struct sender sender = { .pusher = pusher };
	char byte;

	for (bool open = true; open;) {
		uint64_t due = work(&sender), now = now_ns();

		if (poll(&polled, 1, due ? (int)((due - MIN(now, due)) / MILLISECOND) + 1 : -1) > 0)
			open = recv(socket, &byte, 1, 0) > 0;
	}
}
