/* elsewhere CASE SECONDS: burns where its stack is not in the usual place. x86-64 only. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <string.h>
#include <ucontext.h>

#include "burn.h"

#define STACK_BYTES (1UL << 18)

static double seconds;
static char stacks[2][STACK_BYTES] __attribute__((aligned(16)));

static FRAME void leaf(void)
{
	BURN(seconds);
}

/* Its CFI finds the old stack through a word on the new one. */
void switch_and_call(void *top, void (*function)(void));
__asm__(".text\n.type switch_and_call, @function\nswitch_and_call:\n.cfi_startproc\n"
	"mov %rsp, %rax\n.cfi_def_cfa %rax, 8\n"
	"mov %rdi, %rsp\npush %rax\npush %rax\n"
	".cfi_escape 0x0f, 5, 0x77, 8, 0x06, 0x23, 8\n"
	"call *%rsi\npop %rsp\n.cfi_def_cfa %rsp, 8\nret\n"
	".cfi_endproc\n.size switch_and_call, . - switch_and_call\n");

static FRAME void *switching(void *other)
{
	switch_and_call((char *)other + STACK_BYTES, leaf);
	return NULL;
}

static int switch_from(int own)
{
	pthread_attr_t attributes;
	pthread_t thread;

	return pthread_attr_init(&attributes) ||
	       pthread_attr_setstack(&attributes, stacks[own], STACK_BYTES) ||
	       pthread_create(&thread, &attributes, switching, stacks[!own]) ||
	       pthread_join(thread, NULL);
}

static FRAME void in_fiber(void)
{
	leaf();
	exit(0);
}

static int run_fiber(void)
{
	void *boost = dlopen("libboost_context.so.1.74.0", RTLD_NOW);
	void *(*make)(void *, size_t, void (*)(void)) = dlsym(boost, "make_fcontext");
	void (*jump)(void *, void *) = dlsym(boost, "jump_fcontext");

	/* What a stack that was used before would hold. */
	for (size_t i = 0; i < STACK_BYTES / sizeof(void *); i++)
		((void **)stacks[0])[i] = __builtin_return_address(0);
	if (make && jump)
		jump(make(stacks[0] + STACK_BYTES, STACK_BYTES, in_fiber), NULL);
	return 1;
}

/* As greenlet 1 names them. A greenlet's callers stay on the stack, and are not its own. */
static FRAME void g_switchstack(void)
{
	leaf();
}

static FRAME void g_initialstub(void)
{
	leaf();
	g_switchstack();
	exit(0);
}

/* As minicoro starts a coroutine. */
static _Noreturn void run_with_dummy_return(void)
{
	uint64_t *top = (uint64_t *)(stacks[0] + STACK_BYTES) - 1;

	*top = 0xdeaddeaddeaddead;
	__asm__ volatile("mov %0, %%rsp\njmp *%1" : : "r"(top), "r"(in_fiber) : "memory");
	__builtin_unreachable();
}

static ucontext_t contexts[2];

/* The lowest word of its frame is a zero, which must not pass for a return address. */
void swap_once(ucontext_t *from, ucontext_t *to);
__asm__(".text\n.type swap_once, @function\nswap_once:\n.cfi_startproc\n"
	"push $0\n.cfi_def_cfa_offset 16\ncall swapcontext@plt\n"
	"pop %rax\n.cfi_def_cfa_offset 8\nret\n"
	".cfi_endproc\n.size swap_once, . - swap_once\n");

static FRAME void swap_back(void)
{
	for (;;)
		swap_once(&contexts[1], &contexts[0]);
}

static FRAME int run_swaps(void)
{
	if (getcontext(&contexts[1]))
		return 1;
	contexts[1].uc_stack = (stack_t){ .ss_sp = stacks[0], .ss_size = STACK_BYTES };
	makecontext(&contexts[1], swap_back, 0);
	for (double until = cpu_seconds() + seconds; cpu_seconds() < until;)
		for (int i = 0; i < 1000; i++)
			swap_once(&contexts[0], &contexts[1]);
	return 0;
}

FRAME int main(int argc, char **argv)
{
	seconds = seconds_from(argc, argv, 2);
	if (!strcmp(argv[1], "fiber"))
		return run_fiber();
	if (!strcmp(argv[1], "greenlet"))
		g_initialstub();
	if (!strcmp(argv[1], "swaps"))
		return run_swaps();
	if (!strcmp(argv[1], "dummy"))
		run_with_dummy_return();
	return switch_from(!strcmp(argv[1], "downwards"));
}
