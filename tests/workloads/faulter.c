/*
 * After a byte on standard input, and until its end: page faults in touch(), between short sleeps.
 * Then it prints how many faults there were.
 */
#include <poll.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "burn.h"

#define FAULTS_PER_NAP 8

static FRAME void touch(volatile char *page)
{
	*page = 1;
}

FRAME int main(void)
{
	char *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), go;
	const struct timespec nap = { .tv_nsec = 100000 };
	long faults = 0;

	if (page == MAP_FAILED)
		return 1;
	touch(page);
	if (write(1, "\n", 1) != 1 || read(0, &go, 1) != 1)
		return 1;
	while (!ppoll(&(struct pollfd){ .events = POLLIN }, 1, &nap, NULL))
		for (int i = 0; i < FAULTS_PER_NAP; i++, faults++) {
			if (madvise(page, 1, MADV_DONTNEED))
				return 1;
			touch(page);
		}
	printf("%ld\n", faults);
	return 0;
}
