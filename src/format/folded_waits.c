#include "format/folded_waits.h"

#include "base/text.h"
#include "profile/states.h"

/*
 * The leaves of blocked threads, with a blank around each. Samples fall there too, and the more so
 * the further down this list. So it takes a total that a profile of samples would hardly reach.
 */
static const struct {
	uint64_t least;
	const char *names;
} signs[] = {
	/* As they leave the CPU, and the usual ones of a scan. */
	{ 1000,
	  " __schedule __switch_to futex_wait_queue futex_wait_queue_me futex_do_wait do_nanosleep "
	  "hrtimer_nanosleep ep_poll do_epoll_wait do_wait do_select do_sys_poll "
	  "poll_schedule_timeout pipe_read anon_pipe_read wait_woken inet_csk_accept sigsuspend "
	  "do_sigtimedwait __do_sys_pause worker_thread rescuer_thread smpboot_thread_fn " },
	/* Without the kernel's frames: calls that do little but wait. */
	{ 100000,
	  " clock_nanosleep nanosleep pause futex_wait futex_wait_cancelable lll_lock_wait "
	  "futex_abstimed_wait_common futex_abstimed_wait_common64 futex_abstimed_wait_cancelable "
	  "pthread_cond_wait pthread_cond_timedwait pthread_cond_clockwait "
	  "pthread_join epoll_wait epoll_pwait poll ppoll select pselect wait4 waitid waitpid "
	  "accept "
	  "accept4 flock sigtimedwait runtime.futex runtime.usleep " },
	/* Calls that work as well as wait, and those that stand for any. */
	{ 1000000,
	  " read recv recvfrom recvmsg fsync fdatasync syscall syscall_cancel_arch syscall_cp_c "
	  "pthread_mutex_lock runtime/internal/syscall.Syscall6 "
	  "internal/runtime/syscall.Syscall6 " },
};

/* Its index in the signs, or their number. libc has several spellings of one function. */
static size_t sign_of(const char *name)
{
	const char *plain = name + strspn(name, "_");
	size_t i = 0;

	plain += starts_with(plain, "libc_") ? strlen("libc_") : 0;
	for (; i < COUNT_OF(signs) && !text_lists(signs[i].names, name, strlen(name)); i++)
		name = plain;
	return i;
}

/* A stripped libc has no names for its inner functions. */
static const char *leaf_of(const struct profile *profile, uint32_t sample)
{
	size_t depth;
	const uint32_t *stack =
		profile_stack(profile, profile_sample(profile, sample)->stack, &depth);
	const char *name = TRUNCATED_NAME;

	for (size_t i = 0; i < depth && (!i || starts_with(name, "[libc.")); i++)
		name = profile_function_name(
			profile, profile_location(profile, stack[i], NULL)->lines->function);
	return name;
}

bool folded_is_waits(const struct profile *profile)
{
	scoped(dict_free) struct dict leaves = DICT_OF(uint64_t);
	uint64_t all = 0, waiting = 0, weights[COUNT_OF(signs) + 1] = { 0 };

	if (profile_has_string(profile, OFF_CPU_NAME) ||
	    (profile_has_string(profile, WAKER_MARK) &&
	     (profile_has_string(profile, "try_to_wake_up") ||
	      profile_has_string(profile, "[timer]"))))
		return true;
	/* Names are interned, and far fewer than the stacks. */
	for (uint32_t id = 0; id < dict_count(&profile->samples); id++) {
		const char *leaf = leaf_of(profile, id);

		dict_tally(&leaves, &leaf, sizeof(leaf), profile_amount(profile, id)->weight);
	}
	for (uint32_t id = 0; id < dict_count(&leaves); id++) {
		const char *leaf = *(const char *const *)dict_key(&leaves, id);

		all += strcmp(leaf, TRUNCATED_NAME) ? dict_total(&leaves, id) : 0;
		weights[sign_of(leaf)] += dict_total(&leaves, id);
	}
	for (size_t i = 0; i < COUNT_OF(signs) && !leaves.failed; i++) {
		waiting += weights[i];
		if (waiting >= signs[i].least && waiting >= all - all / 4)
			return true;
	}
	return false;
}
