#include "sampler/waits.h"

#include <bpf/bpf.h>

#define MICROSECOND 1000
#define LEAST_IDLE (250 * MILLISECOND)

struct open_wait {
	struct waiter waiter; /* its @since is 0 once it has ended */
	struct sample_key key;
	uint64_t charged;
	uint64_t began; /* stays when it has ended */
};

void waits_init(struct waits *waits, uint64_t min_block)
{
	*waits = (struct waits){ .min_block = min_block,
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

static void charge(struct waits *waits, struct open_wait *wait, uint64_t time,
		   struct raw_profile *raw)
{
	uint64_t until = MIN(time, waits->until);
	uint64_t value = (wait_value(&wait->waiter, until) + MICROSECOND / 2) / MICROSECOND;

	if (until < wait->waiter.since + waits->min_block || value <= wait->charged)
		return;
	raw_profile_add_count(raw, &wait->key,
			      amount_of(waits, &wait->waiter, until, value - wait->charged));
	waits->charged += value - wait->charged;
	wait->charged = value;
}

struct error *waits_note(struct waits *waits, struct cursor record, struct raw_profile *raw)
{
	struct wait_record told;
	struct open_wait *wait;
	bool known;

	cursor_read(&record, &told, sizeof(told));
	wait = dict_put(&waits->open, &told.waiter_key, sizeof(told.waiter_key));
	if (!wait)
		return error_nomem();
	if (told.type == RECORD_WAIT_ENDED)
		waits->ended += wait_value(&told.waiter, told.now) / MICROSECOND;
	known = wait->waiter.since == told.waiter.since;
	if (told.type == RECORD_WAIT_BEGUN && told.waiter.since >= wait->waiter.since) {
		*wait = (struct open_wait){ told.waiter, told.key, known ? wait->charged : 0,
					    told.waiter.since };
	} else if (told.type == RECORD_WAIT_ENDED && known) {
		charge(waits, wait, told.now, raw);
		wait->waiter.since = 0;
	} else if (told.type == RECORD_WAIT_ENDED &&
		   (told.waiter.state == WAIT_UNWALKED || told.waiter.since > wait->began)) {
		/* It has no beginning, or has overtaken the one that a scan was sending. */
		struct open_wait unwalked = {
			.waiter = told.waiter,
			.key = { .task = told.key.task, .stop = STOP_NOT_WALKED, .waiting = true },
		};

		charge(waits, &unwalked, told.now, raw);
	}
	return NULL;
}

static bool is_open(void *context, const void *key, void *value)
{
	(void)context, (void)key;
	return ((const struct open_wait *)value)->waiter.since;
}

struct error *waits_cut(struct waits *waits, uint64_t time, struct raw_profile *raw,
			key_vec *carried)
{
	dict_retain(&waits->open, is_open, NULL);
	for (uint32_t i = 0; i < dict_count(&waits->open); i++) {
		struct open_wait *wait = dict_value(&waits->open, i);

		charge(waits, wait, time, raw);
		if (!vec_push(carried, wait->key))
			return error_nomem();
	}
	waits->from = time;
	return waits->open.failed ? error_nomem() : NULL;
}

struct error *waits_find_ended(const struct waits *waits, int waiters, u64_vec *ended)
{
	for (uint32_t i = 0; i < dict_count(&waits->open); i++) {
		const struct open_wait *wait = dict_value(&waits->open, i);
		const uint64_t *task = dict_key(&waits->open, i);
		struct waiter now;

		if (wait->waiter.since &&
		    (bpf_map_lookup_elem(waiters, task, &now) || now.since != wait->waiter.since) &&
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
