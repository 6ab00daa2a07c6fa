#include "profile/answers.h"

#include "profile/merge.h"
#include "profile/own_code.h"
#include "profile/units.h"

#define IDLE_SHARE 0.8	     /* of its time, in one place */
#define LEAST_IDLE_US 250000 /* the mean of its waits there */

/* What rows are told apart by. The strings are interned, so their addresses will do. */
struct row_key {
	const char *function, *name, *detail;
	uint64_t state;
};

struct thread_key {
	const char *host, *pid, *tid;
};

struct thread {
	const char *name, *process;
	uint64_t all, busy, in_jvm;
	uint32_t longest; /* place, plus one */
};

/* Whether a wait is one for work, as far as its stack can tell. */
enum rest {
	REST_NEVER,
	REST_IF_LONG,
	REST_IN_JVM, /* where no Java code waits */
};

/* A thread in one function and state. */
struct place_key {
	uint32_t thread, function, state;
	uint32_t rest; /* an enum rest */
};

struct place {
	struct amount amount;
	bool idle;
};

struct finder {
	const struct profile *profile;
	struct own_code code;
	struct dict threads, places, processes;
	struct dict states, functions, wakers, pools; /* struct row_key to struct answer */
	u32_vec sample_places;
};

static void finder_free(struct finder *finder)
{
	struct dict *const dicts[] = { &finder->threads, &finder->places,    &finder->processes,
				       &finder->states,	 &finder->functions, &finder->wakers,
				       &finder->pools };

	for (size_t i = 0; i < COUNT_OF(dicts); i++)
		dict_free(dicts[i]);
	own_code_free(&finder->code);
	vec_free(&finder->sample_places);
}

bool profile_has_answers(const struct profile *profile)
{
	const char *type = profile_string(profile, profile->type);

	if (profile_is_bare(profile))
		return profile_has_comment(profile, FOLDED_WAITS_COMMENT);
	return profile_is_waits(profile) && (!strcmp(type, "off_cpu") || !strcmp(type, "wall"));
}

static const char *label_of(const struct finder *finder, uint32_t labels, const char *key)
{
	return profile_label(finder->profile, labels, key) ?: profile_string(finder->profile, 0);
}

static const char *name_of(const struct finder *finder, uint32_t function)
{
	return function == DICT_NONE ? profile_string(finder->profile, 0) :
				       profile_function_name(finder->profile, function);
}

static const char *name_at(const struct finder *finder, uint32_t location)
{
	return name_of(finder, profile_location(finder->profile, location, NULL)->lines->function);
}

size_t count_wakers(const struct profile *profile, const uint32_t *stack, size_t depth)
{
	for (size_t i = 1; i < depth; i++)
		if (!strcmp(profile_function_name(
				    profile,
				    profile_location(profile, stack[i], NULL)->lines->function),
			    WAKER_MARK))
			return i + 1;
	return 0;
}

static enum rest rest_of(enum thread_state state, struct own_frame frame)
{
	if (state != STATE_SLEEP && state != STATE_POLL &&
	    (state != STATE_LOCK || frame.contends) && (state != STATE_NETWORK || !frame.accepts))
		return REST_NEVER;
	return frame.in_jvm && !frame.beyond_jvm ? REST_IN_JVM : REST_IF_LONG;
}

/* DICT_NONE if memory has run out. */
static uint32_t add_to_place(struct finder *finder, uint32_t id)
{
	const struct profile_sample *sample = profile_sample(finder->profile, id);
	const struct thread_key who = { label_of(finder, sample->labels, "host"),
					label_of(finder, sample->labels, "pid"),
					label_of(finder, sample->labels, "tid") };
	size_t depth;
	const uint32_t *stack = profile_stack(finder->profile, sample->stack, &depth);
	size_t first = count_wakers(finder->profile, stack, depth);
	struct own_frame own = own_code_find(&finder->code, stack + first, depth - first, 1);
	enum thread_state state = state_named(label_of(finder, sample->labels, STATE_LABEL));
	const struct place_key key = { dict_add(&finder->threads, &who, sizeof(who)), own.function,
				       state, rest_of(state, own) };
	struct thread *thread = dict_value(&finder->threads, key.thread);
	uint32_t place = thread ? dict_add(&finder->places, &key, sizeof(key)) : DICT_NONE;

	if (!thread || place == DICT_NONE)
		return DICT_NONE;
	thread->all += profile_amount(finder->profile, id)->weight;
	if (own.in_jvm && !own.beyond_jvm)
		thread->in_jvm += profile_amount(finder->profile, id)->weight;
	thread->name = label_of(finder, sample->labels, "thread");
	thread->process = label_of(finder, sample->labels, "process");
	amount_add(&((struct place *)dict_value(&finder->places, place))->amount,
		   *profile_amount(finder->profile, id));
	return place;
}

static struct answer *add_row(struct dict *rows, struct row_key key, uint64_t weight)
{
	struct answer *row = dict_put(rows, &key, sizeof(key));

	if (row)
		*row = (struct answer){ row->weight + weight, key.state,	key.function ?: "",
					key.name ?: "",	      key.detail ?: "", row->threads };
	return row;
}

/* A program's only thread is never idle: what it waits for is the answer. */
static bool is_idle(const struct finder *finder, const struct place_key *key, struct amount amount)
{
	const struct thread *thread = dict_value(&finder->threads, key->thread);
	const uint64_t *peers =
		dict_get(&finder->processes, dict_key(&finder->threads, key->thread),
			 offsetof(struct thread_key, tid));
	double run = (double)finder->profile->duration_ns / 1000;

	/* A JVM's compilers, collectors and watchers wake often, and never run Java code. */
	if (key->rest == REST_IN_JVM && (double)thread->in_jvm >= IDLE_SHARE * (double)thread->all)
		return true;
	return key->rest != REST_NEVER && run > 0 && peers && *peers > 1 &&
	       (double)amount.weight >= MAX(IDLE_SHARE * (double)thread->all, run / 2) &&
	       amount.weight / MAX(amount.events, 1) >= LEAST_IDLE_US;
}

static void judge_place(struct finder *finder, uint32_t id, struct answers *answers)
{
	const struct place_key *key = dict_key(&finder->places, id);
	struct place *place = dict_value(&finder->places, id);
	struct thread *thread = dict_value(&finder->threads, key->thread);
	struct row_key row = { .function = name_of(finder, key->function), .state = key->state };
	uint64_t weight = place->amount.weight;
	struct answer *pool;

	answers->total += weight;
	place->idle = is_idle(finder, key, place->amount);
	if (place->idle) {
		answers->idle += weight;
		row.name = thread->process;
		pool = add_row(&finder->pools, row, weight);
		if (pool)
			pool->threads++;
		return;
	}
	add_row(&finder->functions, row, weight);
	if (key->state)
		add_row(&finder->states, (struct row_key){ .state = key->state }, weight);
	thread->busy += weight;
	if (!thread->longest ||
	    weight > ((struct place *)dict_value(&finder->places, thread->longest - 1))
			     ->amount.weight)
		thread->longest = id + 1;
}

/* It also adds the sample to the wakers. */
static struct finding judge_sample(struct finder *finder, uint32_t id)
{
	const struct profile *profile = finder->profile;
	uint32_t place = finder->sample_places.at[id];
	const struct place_key *key = dict_key(&finder->places, place);
	size_t depth;
	const uint32_t *stack = profile_stack(profile, profile_sample(profile, id)->stack, &depth);
	size_t count = count_wakers(finder->profile, stack, depth);
	struct finding found = { name_of(finder, key->function), "", "",
				 ((struct place *)dict_value(&finder->places, place))->idle };

	if (!count || found.idle)
		return found;
	found.waker = name_at(finder, *stack);
	/* A timer is not worth a function, nor is an interrupt's the user's own. */
	if (*found.waker != '[')
		found.waker_function = name_of(
			finder,
			own_code_find(&finder->code, stack + count - 2, count - 2, -1).function);
	add_row(&finder->wakers,
		(struct row_key){ found.function, found.waker, found.waker_function, key->state },
		profile_amount(profile, id)->weight);
	return found;
}

static int compare_answers(const void *left, const void *right)
{
	const struct answer *a = left, *b = right;

	return COMPARE(b->weight, a->weight)		?:
		       strcmp(a->function, b->function) ?:
		       strcmp(a->name, b->name)		?:
		       strcmp(a->detail, b->detail)	?:
							  COMPARE(a->state, b->state);
}

static bool list_rows(const struct dict *rows, answer_vec *list)
{
	for (uint32_t id = 0; id < dict_count(rows); id++)
		if (!vec_push(list, *(struct answer *)dict_value(rows, id)))
			return false;
	vec_sort(list, compare_answers);
	return !rows->failed;
}

static bool list_threads(const struct finder *finder, struct answers *answers)
{
	for (uint32_t id = 0; id < dict_count(&finder->threads); id++) {
		const struct thread_key *who = dict_key(&finder->threads, id);
		const struct thread *thread = dict_value(&finder->threads, id);
		const struct place_key *place;

		answers->thread_count += !!*who->tid;
		if (!*who->tid || !thread->longest)
			continue;
		place = dict_key(&finder->places, thread->longest - 1);
		if (!vec_push(&answers->threads, (struct answer){ thread->busy, place->state,
								  name_of(finder, place->function),
								  thread->name, who->tid, 1 }))
			return false;
	}
	vec_sort(&answers->threads, compare_answers);
	return true;
}

struct error *answers_find(struct answers *answers, const struct profile *profile)
{
	const struct dict rows = DICT_OF(struct answer);
	scoped(finder_free) struct finder finder = { .profile = profile,
						     .threads = DICT_OF(struct thread),
						     .places = DICT_OF(struct place),
						     .processes = DICT_OF(uint64_t),
						     .states = rows,
						     .functions = rows,
						     .wakers = rows,
						     .pools = rows };

	*answers = (struct answers){ 0 };
	TRY(own_code_init(&finder.code, profile));
	for (uint32_t id = 0; id < dict_count(&profile->samples); id++) {
		bool kept = profile_amount(profile, id)->count;
		uint32_t place = kept ? add_to_place(&finder, id) : DICT_NONE;

		if ((kept && place == DICT_NONE) || !vec_push(&finder.sample_places, place))
			return error_nomem();
	}
	for (uint32_t id = 0; id < dict_count(&finder.threads); id++)
		dict_tally(&finder.processes, dict_key(&finder.threads, id),
			   offsetof(struct thread_key, tid), 1);
	for (uint32_t id = 0; id < dict_count(&finder.places); id++)
		judge_place(&finder, id, answers);
	for (uint32_t id = 0; id < finder.sample_places.len; id++)
		if (!vec_push(&answers->findings, finder.sample_places.at[id] == DICT_NONE ?
							  (struct finding){ 0 } :
							  judge_sample(&finder, id)))
			return error_nomem();
	return !finder.processes.failed && list_rows(&finder.states, &answers->states) &&
			       list_rows(&finder.functions, &answers->functions) &&
			       list_rows(&finder.wakers, &answers->wakers) &&
			       list_rows(&finder.pools, &answers->pools) &&
			       list_threads(&finder, answers) ?
		       NULL :
		       error_nomem();
}

void answers_free(struct answers *answers)
{
	vec_free(&answers->states);
	vec_free(&answers->functions);
	vec_free(&answers->wakers);
	vec_free(&answers->pools);
	vec_free(&answers->threads);
	vec_free(&answers->findings);
}
