/*
 * stub_loop SECONDS: spins in getppid's PLT stub, whose slot it points at the stub itself. Some
 * CPUs hardly ever take an interrupt in a stub that is merely called often. For x86-64.
 */
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

#include "burn.h"

static void finish(__attribute__((unused)) int signal)
{
	_exit(0);
}

static FRAME void through_plt(void)
{
	getppid();
}

FRAME int main(int argc, char **argv)
{
	long micros = (long)(seconds_from(argc, argv, 1) * 1e6);
	const struct itimerval limit = { .it_value = { micros / 1000000, micros % 1000000 } };
	const unsigned char *stub, *jump;

	__asm__("lea getppid@PLT(%%rip), %0" : "=r"(stub));
	/* jmp *SLOT(%rip) */
	for (jump = stub; jump[0] != 0xff || jump[1] != 0x25; jump++)
		continue;
	signal(SIGVTALRM, finish);
	setitimer(ITIMER_VIRTUAL, &limit, NULL);
	*(const void *volatile *)(jump + 6 + *(const int *)(jump + 2)) = stub;
	through_plt();
	return 1;
}
