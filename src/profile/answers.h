/* What a reader asks of a profile of waits: in which state, where, for whom, and which threads. */
#pragma once

#include "profile/profile.h"
#include "profile/states.h"

/* The strings are borrowed from the profile, and are "" where they do not apply or are unknown. */
struct answer {
	uint64_t weight;
	enum thread_state state;
	const char *function; /* as profile/own_code.h finds it */
	const char *name;     /* of the waker's process, a pool's process, or a thread */
	const char *detail;   /* the waker's function, or the thread's id */
	uint32_t threads;     /* of a pool */
};

typedef VEC(struct answer) answer_vec;

/* What the lists have made of one sample, for a reader that sums up only some. */
struct finding {
	const char *function;
	const char *waker, *waker_function; /* as an answer's name and detail */
	uint64_t idle;			    /* a flag, so wide that there is no padding */
};

/* Each list has the heaviest first. The time of idle threads is only in @idle and @pools. */
struct answers {
	uint64_t total, idle;
	uint32_t thread_count; /* 0 if the profile does not tell them apart */
	answer_vec states, functions, wakers, pools;
	answer_vec threads; /* with the state and the function in which each was longest */
	VEC(struct finding) findings; /* by sample; zeroes for one that was dropped */
};

/* How many frames at the leaf end of @stack are the waker's, with the mark. */
size_t count_wakers(const struct profile *profile, const uint32_t *stack, size_t depth);
/* Whether it is of --off-cpu or --wall. */
bool profile_has_answers(const struct profile *profile);
/* Call answers_free() in any case. */
struct error *answers_find(struct answers *answers, const struct profile *profile);
void answers_free(struct answers *answers);
