#include "perfdata/chains.h"

#define WORD sizeof(uint64_t)

struct thread {
	uint64_t cookie;
	bool answered;
	struct buffer user_chain;
	struct buffer waiting; /* for each sample a struct taken_sample, and its chain as a block */
};

static bool take_cookie(struct cursor chain, uint64_t *cookie)
{
	chain = cursor_at(&chain, chain.size - 2 * WORD);
	if (cursor_u64(&chain) != CONTEXT_USER_DEFERRED)
		return false;
	*cookie = cursor_u64(&chain);
	return true;
}

static struct error *deliver(struct chains *chains, const struct thread *thread,
			     struct taken_sample taken)
{
	struct buffer *joined = &chains->joined;

	chains->unanswered += !thread->answered;
	if (thread->answered) {
		joined->len = 0;
		buffer_add(joined, taken.sample.chain.data, taken.sample.chain.size - 2 * WORD);
		buffer_u64(joined, PERF_CONTEXT_USER);
		buffer_add(joined, thread->user_chain.at, thread->user_chain.len);
		taken.sample.chain = buffer_cursor(joined);
	}
	return joined->failed || thread->user_chain.failed ?
		       error_nomem() :
		       chains->deliver(chains->context, &taken);
}

static struct error *release(struct chains *chains, struct thread *thread)
{
	autovec struct buffer waiting = thread->waiting;
	struct cursor from = buffer_cursor(&waiting);

	thread->waiting = (struct buffer){ 0 };
	while (cursor_left(&from)) {
		struct taken_sample taken;

		cursor_read(&from, &taken, sizeof(taken));
		taken.sample.chain = cursor_block(&from);
		taken.sample.regs = cursor_over(NULL, 0); /* the record is gone */
		TRY(deliver(chains, thread, taken));
	}
	return NULL;
}

/* A new cookie shows that the thread has left the kernel, so the last one's record was lost. */
static struct error *turn_to(struct chains *chains, struct thread *thread, uint64_t cookie)
{
	if (thread->cookie == cookie)
		return NULL;
	TRY(release(chains, thread));
	thread->cookie = cookie;
	thread->answered = false;
	return NULL;
}

static struct thread *thread_of(struct chains *chains, uint32_t tid)
{
	chains->threads.value_size = sizeof(struct thread);
	return dict_put(&chains->threads, &tid, sizeof(tid));
}

struct error *chains_take_sample(struct chains *chains, const struct taken_sample *taken)
{
	struct thread *thread;
	uint64_t cookie;

	/* A copy of the stack has the user frames itself. */
	if (taken->sample.stack.size || !take_cookie(taken->sample.chain, &cookie))
		return chains->deliver(chains->context, taken);
	thread = thread_of(chains, taken->sample.tid);
	if (!thread)
		return error_nomem();
	TRY(turn_to(chains, thread, cookie));
	if (thread->answered)
		return deliver(chains, thread, *taken);
	buffer_add(&thread->waiting, taken, sizeof(*taken));
	buffer_block(&thread->waiting, taken->sample.chain.data, taken->sample.chain.size);
	return thread->waiting.failed ? error_nomem() : NULL;
}

struct error *chains_take_record(struct chains *chains, struct cursor *body)
{
	uint64_t cookie = cursor_u64(body), depth = cursor_u64(body);
	struct cursor chain = cursor_slice(body, MIN(depth, UINT32_MAX) * WORD);
	uint32_t tid = cursor_u64(body) >> 32;
	struct thread *thread;

	if (body->overrun || !depth)
		return NULL;
	thread = thread_of(chains, tid);
	if (!thread)
		return error_nomem();
	TRY(turn_to(chains, thread, cookie));
	thread->answered = true;
	thread->user_chain.len = 0;
	buffer_add(&thread->user_chain, chain.data, chain.size);
	return release(chains, thread);
}

struct error *chains_finish(struct chains *chains)
{
	for (uint32_t id = 0; id < dict_count(&chains->threads); id++)
		TRY(release(chains, dict_value(&chains->threads, id)));
	return NULL;
}

void chains_free(struct chains *chains)
{
	for (uint32_t id = 0; id < dict_count(&chains->threads); id++) {
		struct thread *thread = dict_value(&chains->threads, id);

		vec_free(&thread->user_chain);
		vec_free(&thread->waiting);
	}
	dict_free(&chains->threads);
	vec_free(&chains->joined);
}
