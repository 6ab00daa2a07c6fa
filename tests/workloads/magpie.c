/* magpie SECONDS: burns below a frame that points into hundreds of mappings, as a browser's do. */
#include <sys/mman.h>

#include "burn.h"

#define MAPPINGS 400

/* It leaves no stale address of libc's nearer to the stack pointer than the hoard. */
static FRAME void leaf(void)
{
	volatile char blank[1024] = { 0 };

	SPIN(1000000U + blank[0]);
}

FRAME int main(int argc, char **argv)
{
	void *volatile hoard[MAPPINGS];

	/* Neighbours differ in their rights, or the kernel would join them. */
	for (int i = 0; i < MAPPINGS; i++)
		hoard[i] = mmap(NULL, 1, i % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS,
				-1, 0);
	while (cpu_seconds() < seconds_from(argc, argv, 1))
		leaf();
	return hoard[MAPPINGS - 1] == MAP_FAILED;
}
