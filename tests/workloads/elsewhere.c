/* elsewhere CASE SECONDS: burns where its stack or its code is not in the usual place. x86-64 only.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#include "burn.h"

#define STACK_BYTES (1UL << 18)
#define PAGE 4096UL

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

static FRAME __attribute__((aligned(PAGE))) void moved(void)
{
	leaf();
}

/* Puts a copy of the page of @function in its place, as is done to get huge pages. */
static int move(void (*function)(void), int sharing)
{
	void *page = (void *)((uintptr_t)function & -PAGE);
	void *copy = mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, sharing | MAP_ANONYMOUS,
			  -1, 0);

	return copy == MAP_FAILED || mremap(memcpy(copy, page, PAGE), PAGE, PAGE,
					    MREMAP_MAYMOVE | MREMAP_FIXED, page) != page;
}

FRAME int main(int argc, char **argv)
{
	seconds = seconds_from(argc, argv, 2);
	if (!strcmp(argv[1], "fiber"))
		return run_fiber();
	if (!strcmp(argv[1], "greenlet"))
		g_initialstub();
	if (strstr(argv[1], "wards"))
		return switch_from(!strcmp(argv[1], "downwards"));
	if (move(moved, strcmp(argv[1], "shared") ? MAP_PRIVATE : MAP_SHARED))
		return 1;
	moved();
	return 0;
}
