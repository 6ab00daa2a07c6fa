#include "sampler/waits.h"

#include <bpf/bpf.h>

#include "sampler/wait_cause.h"

#define MICROSECOND 1000
#define LEAST_IDLE (250 * MILLISECOND)

struct open_wait {
	struct waiter waiter; /* its @since is 0 once it has ended */
	struct sample_key key;
	uint64_t charged;
	uint64_t began; /* stays when it has ended */
	enum thread_state state; /* until it is woken */
	/* It may come before the beginning, or for a wait that has none. */
	struct {
		uint64_t since, time; /* of the wait, or 0; of the waking */
		struct sample_key key;
	} waker;
};

void waits_init(struct waits *waits, uint64_t min_block, int waiters)
{
	*waits = (struct waits){ .waiters = waiters,
.min_block = min_block,
				 .until = UINT64_MAX,
				 .open = DICT_OF(struct open_wait) };
}

/*
 * A wait is one sample. But one that fills most of the interval is a thread with nothing to do.
 * Its length is the run's and no matter of chance, and as a sample it would drown all others.
 */
static struct amount amount_of(const struct waits *waits, const struct waiter *waiter,
			       uint64_t until, uint64_t value)
{
	uint64_t elapsed = until - MIN(waits->from, until);
	uint64_t length = MIN(until - waiter->since, elapsed);
	double chancy = length > MAX(elapsed / 2, LEAST_IDLE) ? 1 : (double)value;

	return (struct amount){ value, value, 1, chancy * chancy };
}

static uint64_t microseconds(const struct waiter *waiter, uint64_t until)
{
	return (wait_value(waiter, until) + MICROSECOND / 2) / MICROSECOND;
}

/*
 * A wait is blocked, then throttled for so many nanoseconds, and then queued. It stays one sample,
 * which its longest part gets.
 */
static void charge(struct waits *waits, struct open_wait *wait, uint64_t time, uint64_t throttled,
		   struct raw_profile *raw)
{
	const struct waiter *waiter = &wait->waiter;
	const enum thread_state states[] = { wait->state, STATE_THROTTLED, STATE_QUEUED };
	uint64_t until = MIN(time, waits->until), woken = MIN(waiter->woken ?: until, until);
	const uint64_t ends[] = { woken, woken + MIN(throttled, until - woken), until };
	uint64_t parts[COUNT_OF(ends)], value = 0;
	struct amount whole;
	size_t longest = 0;

	if (until < waiter->since + waits->min_block)
		return;
	for (size_t i = 0; i < COUNT_OF(ends); i++) {
		parts[i] = MAX(microseconds(waiter, ends[i]), wait->charged) - wait->charged;
		wait->charged += parts[i];
		value += parts[i];
		longest = parts[i] > parts[longest] ? i : longest;
	}
	whole = amount_of(waits, waiter, until, value);
	for (size_t i = 0; i < COUNT_OF(ends); i++)
		if (parts[i])
			raw_profile_add_wait(
				raw, &wait->key, states[i],
				wait->waker.since == waiter->since ? &wait->waker.key : NULL,
				(struct amount){ parts[i], parts[i], i == longest,
						 i == longest ? whole.squares : 0 });
	waits->charged += value;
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
	/* The queue's clock goes back if it is another's by now. */
	uint64_t throttled = (uint64_t)MAX((int32_t)told->waiter.throttled, 0) << COARSE_SHIFT;

	waits->ended += wait_value(&told->waiter, told->now) / MICROSECOND;
	if (wait->waiter.since == told->waiter.since) {
		wait->waiter.woken = told->waiter.woken;
		charge(waits, wait, told->now, throttled, raw);
		wait->waiter.since = 0;
	} else if (told->waiter.state == WAIT_UNWALKED || told->waiter.since > wait->began) {
		/* It has no beginning, or has overtaken the one that a scan was sending. */
		struct open_wait unwalked = {
			.waiter = told->waiter,
			.key = { .task = told->key.task, .stop = STOP_NOT_WALKED, .waiting = true },
			.state = state_of_wait(&told->waiter, &told->cause),
			.waker = wait->waker,
		};

		charge(waits, &unwalked, told->now, throttled, raw);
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
		wait->waker.since = told.waiter.since;
		wait->waker.time = told.now;
		wait->waker.key = told.key;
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
	struct waiter now;

	if (!bpf_map_lookup_elem(waits->waiters, dict_key(&waits->open, id), &now) &&
	    now.since == wait->waiter.since) {
		wait->waiter.woken = now.woken;
		wait->waiter.held_back = now.held_back;
	}
	charge(waits, wait, time, wait->waiter.held_back ? UINT64_MAX : 0, raw);
}

struct error *waits_cut(struct waits *waits, uint64_t time, struct raw_profile *raw,
			key_vec *carried)
{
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
		    (bpf_map_lookup_elem(waits->waiters, task, &now) || now.since != wait->waiter.since) &&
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
