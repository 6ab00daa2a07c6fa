#include "sampler/waits.h"

#include <bpf/bpf.h>

#include "sampler/wait_cause.h"

#define MICROSECOND 1000
#define LEAST_IDLE (250 * MILLISECOND)

struct open_wait {
	struct waiter waiter; /* its @since is 0 once it has ended */
	struct sample_key key;
	uint64_t charged;
	uint64_t began;		 /* stays when it has ended */
	enum thread_state state; /* until it is woken */
	/* It may come before the beginning, or for a wait that has none. */
	struct {
		uint64_t since, time; /* of the wait, or 0; of the waking */
		struct sample_key key;
		bool timed_out;
	} waker;
};

/* A wait is blocked, then throttled, and then queued. */
#define PARTS 3

/* Time on its way to the raw profile. */
struct charge {
	struct sample_key key, waker;
	bool has_waker;
	enum thread_state state;
	struct amount parts[PARTS];
};

void waits_init(struct waits *waits, uint64_t min_block, int waiters)
{
	*waits = (struct waits){ .waiters = waiters,
				 .min_block = min_block,
				 .until = UINT64_MAX,
				 .open = DICT_OF(struct open_wait),
				 .timed_out = DICT_OF(struct charge) };
}

void waits_free(struct waits *waits)
{
	dict_free(&waits->open);
	dict_free(&waits->timed_out);
}

/*
 * A wait is one sample. But one that fills most of the interval is a thread with nothing to do.
 * Its length is the run's and no matter of chance, and as a sample it would drown all others.
 */
static double square_of(const struct waits *waits, const struct waiter *waiter, uint64_t until,
			uint64_t value)
{
	uint64_t elapsed = until - MIN(waits->from, until);
	uint64_t length = MIN(until - waiter->since, elapsed);
	double chancy = length > MAX(elapsed / 2, LEAST_IDLE) ? 1 : (double)value;

	return chancy * chancy;
}

static uint64_t microseconds(const struct waiter *waiter, uint64_t until)
{
	return (wait_value(waiter, until) + MICROSECOND / 2) / MICROSECOND;
}

/* What is new of it by @time. It stays one sample, which its longest part gets. */
static struct charge split(const struct waits *waits, struct open_wait *wait, uint64_t time,
			   uint64_t throttled)
{
	const struct waiter *waiter = &wait->waiter;
	uint64_t until = MIN(time, waits->until), woken = MIN(waiter->woken ?: until, until);
	const uint64_t ends[PARTS] = { woken, woken + MIN(throttled, until - woken), until };
	struct charge charge = { .key = wait->key,
				 .waker = wait->waker.key,
				 .has_waker = wait->waker.since == waiter->since,
				 .state = wait->state };
	struct amount *longest = charge.parts;
	uint64_t before = wait->charged;

	if (until < waiter->since + waits->min_block)
		return charge;
	for (size_t i = 0; i < PARTS; i++) {
		uint64_t part = MAX(microseconds(waiter, ends[i]), wait->charged) - wait->charged;

		charge.parts[i] = (struct amount){ .count = part, .weight = part };
		wait->charged += part;
		longest = part > longest->count ? &charge.parts[i] : longest;
	}
	longest->events = longest->count > 0;
	longest->squares = square_of(waits, waiter, until, wait->charged - before);
	return charge;
}

/* Empties it. */
static void book(struct waits *waits, struct charge *charge, struct raw_profile *raw)
{
	const enum thread_state states[PARTS] = { charge->state, STATE_THROTTLED, STATE_QUEUED };

	for (size_t i = 0; i < PARTS; i++) {
		if (charge->parts[i].count)
			raw_profile_add_wait(raw, &charge->key, states[i],
					     charge->has_waker ? &charge->waker : NULL,
					     charge->parts[i]);
		waits->charged += charge->parts[i].count;
		charge->parts[i] = (struct amount){ 0 };
	}
}

/* One that has timed out is kept back, as the thread may try again. */
static void book_ended(struct waits *waits, struct open_wait *wait, const struct wait_record *told,
		       struct raw_profile *raw)
{
	/* The queue's clock goes back if it is another's by now. */
	uint64_t throttled = (uint64_t)MAX((int32_t)told->waiter.throttled, 0) << COARSE_SHIFT;
	struct charge charge = split(waits, wait, told->now, throttled), *kept = NULL;

	if (charge.has_waker && wait->waker.timed_out)
		kept = dict_put(&waits->timed_out, &told->waiter_key, sizeof(told->waiter_key));
	if (!kept) {
		book(waits, &charge, raw);
		return;
	}
	if (memcmp(&kept->key, &charge.key, sizeof(charge.key)) != 0)
		book(waits, kept, raw);
	for (size_t i = 0; i < PARTS; i++)
		amount_add(&charge.parts[i], kept->parts[i]);
	*kept = charge;
}

static void wake(struct waits *waits, struct open_wait *wait, const struct wait_record *told,
		 struct raw_profile *raw)
{
	struct charge *kept =
		dict_get(&waits->timed_out, &told->waiter_key, sizeof(told->waiter_key));

	if (kept && (told->flags == WAKER_RETRIED || told->flags == WAKER_HANDED_OVER)) {
		kept->waker = told->key;
		kept->waker.of_retry = true;
	}
	if (kept && told->flags != (WAKER_RETRIED | WAKER_TIMED_OUT))
		book(waits, kept, raw);
	/* If that try's end is still to come, its waker is replaced. */
	if (told->flags != WAKER_HANDED_OVER)
		wait->waker.since = told->waiter.since;
	wait->waker.time = told->now;
	wait->waker.key = told->key;
	wait->waker.key.of_retry = told->flags == WAKER_HANDED_OVER;
	wait->waker.timed_out = told->flags & WAKER_TIMED_OUT;
}

static void begin(struct open_wait *wait, const struct wait_record *told)
{
	if (wait->waiter.since != told->waiter.since)
		wait->charged = 0;
	wait->waiter = told->waiter;
	wait->key = told->key;
	wait->began = told->waiter.since;
	wait->state = state_of_wait(&told->waiter, &told->cause);
}

static void end(struct waits *waits, struct open_wait *wait, const struct wait_record *told,
		struct raw_profile *raw)
{
	waits->ended += wait_value(&told->waiter, told->now) / MICROSECOND;
	if (wait->waiter.since == told->waiter.since) {
		wait->waiter.woken = told->waiter.woken;
		book_ended(waits, wait, told, raw);
		wait->waiter.since = 0;
	} else if (told->waiter.state == WAIT_UNWALKED || told->waiter.since > wait->began) {
		/* It has no beginning, or has overtaken the one that a scan was sending. */
		struct open_wait unwalked = {
			.waiter = told->waiter,
			.key = { .task = told->key.task, .stop = STOP_NOT_WALKED, .waiting = true },
			.state = state_of_wait(&told->waiter, &told->cause),
			.waker = wait->waker,
		};

		book_ended(waits, &unwalked, told, raw);
	}
	if (wait->waker.since == told->waiter.since)
		wait->waker.since = 0;
}

struct error *waits_note(struct waits *waits, struct cursor record, struct raw_profile *raw)
{
	struct wait_record told;
	struct open_wait *wait;

	cursor_read(&record, &told, sizeof(told));
	wait = dict_put(&waits->open, &told.waiter_key, sizeof(told.waiter_key));
	if (!wait)
		return error_nomem();
	if (told.type == RECORD_WAIT_ENDED) {
		end(waits, wait, &told, raw);
	} else if (told.type == RECORD_WAKER) {
		wake(waits, wait, &told, raw);
	} else if (told.waiter.since >= wait->waiter.since) {
		begin(wait, &told);
	}
	return NULL;
}

static bool is_needed(void *context, const void *key, void *value)
{
	const struct open_wait *wait = value;

	(void)key;
	return wait->waiter.since ||
	       (wait->waker.since && wait->waker.time >= ((const struct waits *)context)->from);
}

/* Only an end tells of the wake-up, so the map is asked. */
static void charge_open(struct waits *waits, uint32_t id, uint64_t time, struct raw_profile *raw)
{
	struct open_wait *wait = dict_value(&waits->open, id);
	struct charge charge;
	struct waiter now;

	if (!bpf_map_lookup_elem(waits->waiters, dict_key(&waits->open, id), &now) &&
	    now.since == wait->waiter.since) {
		wait->waiter.woken = now.woken;
		wait->waiter.held_back = now.held_back;
	}
	charge = split(waits, wait, time, wait->waiter.held_back ? UINT64_MAX : 0);
	book(waits, &charge, raw);
}

struct error *waits_cut(struct waits *waits, uint64_t time, struct raw_profile *raw,
			key_vec *carried)
{
	for (uint32_t i = 0; i < dict_count(&waits->timed_out); i++)
		book(waits, dict_value(&waits->timed_out, i), raw);
	dict_free(&waits->timed_out);
	waits->timed_out = DICT_OF(struct charge);
	dict_retain(&waits->open, is_needed, waits);
	for (uint32_t i = 0; i < dict_count(&waits->open); i++) {
		struct open_wait *wait = dict_value(&waits->open, i);

		if (wait->waiter.since)
			charge_open(waits, i, time, raw);
		if ((wait->waiter.since && !vec_push(carried, wait->key)) ||
		    (wait->waker.since && !vec_push(carried, wait->waker.key)))
			return error_nomem();
	}
	waits->from = time;
	return waits->open.failed ? error_nomem() : NULL;
}

struct error *waits_find_ended(const struct waits *waits, u64_vec *ended)
{
	for (uint32_t i = 0; i < dict_count(&waits->open); i++) {
		const struct open_wait *wait = dict_value(&waits->open, i);
		const uint64_t *task = dict_key(&waits->open, i);
		struct waiter now;

		if (wait->waiter.since &&
		    (bpf_map_lookup_elem(waits->waiters, task, &now) ||
		     now.since != wait->waiter.since) &&
		    (!vec_push(ended, *task) || !vec_push(ended, wait->waiter.since)))
			return error_nomem();
	}
	return NULL;
}

void waits_drop(struct waits *waits, const u64_vec *ended)
{
	for (size_t i = 0; i + 1 < ended->len; i += 2) {
		struct open_wait *wait = dict_get(&waits->open, &ended->at[i], sizeof(uint64_t));

		if (wait && wait->waiter.since == ended->at[i + 1])
			wait->waiter.since = 0;
	}
}
