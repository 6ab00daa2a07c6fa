/*
 * stub_loop SECONDS: spins in getppid's PLT stub, whose slot it points at the stub itself. Some
 * CPUs hardly ever take an interrupt in a stub that is merely called often.
 */
#include <signal.h>
#include <stdint.h>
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

static const void *find_stub(const void *volatile **slot)
{
#if defined(__aarch64__)
	const uint32_t *call, *stub, *at;
	int32_t pages;

	__asm__("adr %0, 1f; b 2f; 1: bl getppid; 2:" : "=r"(call));
	stub = call + ((int32_t)(*call << 6) >> 6);
	/* adrp x16, SLOT; ldr x17, [x16, :lo12:SLOT] */
	for (at = stub; (*at & 0x9f00001f) != 0x90000010; at++)
		continue;
	pages = ((int32_t)(*at << 8) >> 13) * 4 + (int32_t)(*at >> 29 & 3);
	*slot = (void *)(((uintptr_t)at & ~4095UL) + pages * 4096L + (at[1] >> 10 & 4095) * 8UL);
#else
	const uint8_t *stub, *at;

	__asm__("lea getppid@PLT(%%rip), %0" : "=r"(stub));
	/* jmp *SLOT(%rip) */
	for (at = stub; at[0] != 0xff || at[1] != 0x25; at++)
		continue;
	*slot = (void *)(at + 6 + *(const int32_t *)(at + 2));
#endif
	return stub;
}

FRAME int main(int argc, char **argv)
{
	long micros = (long)(seconds_from(argc, argv, 1) * 1e6);
	const struct itimerval limit = { .it_value = { micros / 1000000, micros % 1000000 } };
	const void *volatile *slot;
	const void *stub = find_stub(&slot);

	signal(SIGVTALRM, finish);
	setitimer(ITIMER_VIRTUAL, &limit, NULL);
	*slot = stub;
	through_plt();
	return 1;
}
