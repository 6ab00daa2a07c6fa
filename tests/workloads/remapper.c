/*
 * remapper ROUNDS OFFSET EVEN ODD: maps each library in turn over the other, and calls what lies at
 * OFFSET. After each call it asks on standard output, and waits for a line, without touching its
 * address space.
 */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "burn.h"

#define SIZE 65536

#ifdef LEAF
FRAME void LEAF(void)
{
	SPIN(4000000);
}
#else
static FRAME void even(void (*leaf)(void))
{
	leaf();
}

static FRAME void odd(void (*leaf)(void))
{
	leaf();
}

FRAME int main(int argc, char **argv)
{
	char *place = mmap(NULL, SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), line = '\n';
	int files[] = { open(argv[argc - 2], O_RDONLY), open(argv[argc - 1], O_RDONLY) };
	long offset = (long)seconds_from(argc, argv, 2);

	for (int round = 0; round < (int)seconds_from(argc, argv, 1); round++) {
		if (mmap(place, SIZE, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED,
			 files[round % 2], 0) != place)
			return 1;
		(round % 2 ? odd : even)((void (*)(void))(place + offset));
		if (write(1, &line, 1) != 1 || read(0, &line, 1) != 1)
			return 1;
	}
	return 0;
}
#endif
