/*
 * toy_program NAME...: runs generated code that keeps no frame pointer, and whose names are only in
 * its memory. It lives once for each NAME, with an execve in between, and warms up until it gets
 * SIGUSR1. x86-64 only.
 */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../toy/layout.h"
#include "burn.h"

#define FORKS 40

struct toy_table toy_table;

static double seconds;
static volatile sig_atomic_t attached;

static void on_signal(int number)
{
	attached = number;
}

static FRAME void callback(void)
{
	BURN(seconds);
}

/* sub $24, %rsp; movabs $callee, %rax; call *%rax; add $24, %rsp; ret */
static void generate(char *at, const void *callee)
{
	at = mempcpy(at, "\x48\x83\xec\x18\x48\xb8", 6);
	at = mempcpy(at, &callee, sizeof(callee));
	mempcpy(at, "\xff\xd0\x48\x83\xc4\x18\xc3", 7);
}

#define PHASE(name)                                 \
	static FRAME void name(double given)        \
	{                                           \
		seconds = given;                    \
		((void (*)(void))toy_table.code)(); \
	}

PHASE(warm_up)
PHASE(steady)
PHASE(forked)
PHASE(renamed)

static void name_functions(const char *name)
{
	snprintf(toy_table.names[0], sizeof(*toy_table.names), "%s_outer", name);
	snprintf(toy_table.names[1], sizeof(*toy_table.names), "%s_inner", name);
	toy_table.version++;
}

FRAME int main(int argc, char **argv)
{
	char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (argc < 2 || code == MAP_FAILED || prctl(PR_SET_NAME, argv[1]) ||
	    signal(SIGUSR1, on_signal) == SIG_ERR)
		return 1;
	generate(code, code + TOY_CODE_BYTES);
	generate(code + TOY_CODE_BYTES, callback);
	name_functions(argv[1]);
	toy_table.code = (unsigned long)code;
	while (!attached)
		warm_up(0.02);
	steady(1);
	for (int i = 0; argc == 2 && i < FORKS; i++) {
		if (!fork()) {
			forked(0.005);
			_exit(0);
		}
		wait(NULL);
	}
	name_functions("new");
	renamed(1.5);
	argv[1] = argv[0];
	return argc > 2 ? execv(*argv, argv + 1) : 0;
}
