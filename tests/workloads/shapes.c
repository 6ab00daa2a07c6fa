/* shapes SHAPE SECONDS [NUMBER]: burns under a stack of a given shape. */
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/time.h>
#include <ucontext.h>

#include "burn.h"

static double seconds;
static volatile int number;
static void (*volatile no_function)(void);
static volatile sig_atomic_t handled;

static FRAME void leaf(void)
{
	BURN(seconds);
}

static FRAME void recurse(int depth)
{
	if (depth > 1)
		recurse(depth - 1);
	else
		leaf();
}

static FRAME void deep(void)
{
	recurse(number);
}

static void pong(int depth);

static FRAME void ping(int depth)
{
	BURN(seconds / 10);
	if (depth)
		pong(depth - 1);
}

static FRAME void pong(int depth)
{
	BURN(seconds / 10);
	if (depth)
		ping(depth - 1);
	else
		recurse(3);
}

static FRAME void mutual(void)
{
	ping(5);
}

static FRAME void big_frame(void)
{
	volatile char big[200 * 1024];

	big[0] = 1;
	leaf();
	big[sizeof(big) - 1] = big[0];
}

/* With both, gcc finds the caller's frame through a pointer that it keeps on the stack. */
static FRAME void realigned(void)
{
	volatile char aligned[64] __attribute__((aligned(64)));
	volatile char *sized = alloca(number + 100);

	aligned[0] = sized[0] = 1;
	leaf();
	sized[1] = aligned[0];
}

static FRAME void handler(int signal)
{
	BURN(seconds);
	handled = signal;
}

static FRAME void interrupted(void)
{
	while (!handled)
		continue;
}

INLINE void take_signal(int flags)
{
	const struct sigaction action = { .sa_handler = handler, .sa_flags = flags };
	const struct itimerval soon = { .it_value.tv_usec = 50000 };

	if (sigaction(SIGVTALRM, &action, NULL) || setitimer(ITIMER_VIRTUAL, &soon, NULL))
		abort();
	interrupted();
}

static FRAME void in_signal(void)
{
	take_signal(0);
}

static FRAME void on_other_stack(void)
{
	static char stack[256 * 1024];

	if (sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) }, NULL))
		abort();
	take_signal(SA_ONSTACK);
}

static FRAME void last_handler(int signal)
{
	handler(signal);
	_Exit(0);
}

static FRAME void wild_call(void)
{
	signal(SIGSEGV, last_handler);
	no_function();
}

static FRAME void growing(void)
{
	for (int i = 0; i < number + 20; i++)
		*(volatile char *)alloca(48) = 1;
	leaf();
}

static FRAME void routine(void)
{
	leaf();
}

static FRAME void coroutine(void)
{
#ifdef __GLIBC__
	static char stack[256 * 1024];
	ucontext_t ours, theirs;

	getcontext(&theirs);
	theirs.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
	theirs.uc_link = &ours;
	makecontext(&theirs, routine, 0);
	swapcontext(&ours, &theirs);
#endif
}

static FRAME void *idle_thread(void *nothing)
{
	return nothing;
}

static FRAME void thread_churn(void)
{
	pthread_t thread;

	for (double until = cpu_seconds() + seconds; cpu_seconds() < until;)
		if (pthread_create(&thread, NULL, idle_thread, NULL) || pthread_join(thread, NULL))
			abort();
}

#define REPEAT(statement)                                                    \
	for (double until = cpu_seconds() + seconds; cpu_seconds() < until;) \
		for (int i = 0; i < 20000; i++)                              \
	statement

static FRAME void ignore(int signal)
{
	handled = signal;
}

static FRAME void signal_storm(void)
{
	signal(SIGUSR1, ignore);
	REPEAT(raise(SIGUSR1));
}

static FRAME void clock_loop(void)
{
	struct timespec now;

	REPEAT(clock_gettime(CLOCK_MONOTONIC, &now));
}

static FRAME int frameless(int value)
{
	return value * 3 + number;
}

/* So short that samples fall on every instruction of its prologue and epilogue. */
static FRAME int pushy(int a, int b, int c)
{
	int first = frameless(a), second = frameless(b);

	return first + second + frameless(c) + a * b * c;
}

static FRAME void short_calls(void)
{
	REPEAT(number = pushy(i, i + 1, i + 2));
}

static FRAME void through_plt(void)
{
	static const char *volatile text = "";

	REPEAT(number = (int)strlen(text));
}

static const struct {
	const char *name;
	void (*run)(void);
} shapes[] = {
	{ "leaf", leaf },
	{ "deep", deep },
	{ "mutual", mutual },
	{ "big_frame", big_frame },
	{ "realigned", realigned },
	{ "in_signal", in_signal },
	{ "on_other_stack", on_other_stack },
	{ "signal_storm", signal_storm },
	{ "clock_loop", clock_loop },
	{ "short_calls", short_calls },
	{ "through_plt", through_plt },
	{ "wild_call", wild_call },
	{ "growing", growing },
	{ "coroutine", coroutine },
	{ "thread_churn", thread_churn },
};

FRAME int main(int argc, char **argv)
{
	seconds = seconds_from(argc, argv, 2);
	number = (int)seconds_from(argc, argv, 3);
	for (size_t i = 0; argc > 1 && i < sizeof(shapes) / sizeof(*shapes); i++) {
		if (!strcmp(argv[1], shapes[i].name)) {
			shapes[i].run();
			return 0;
		}
	}
	fputs("no such shape\n", stderr);
	return 2;
}
