#include "base/reserve.h"

#include <sys/mman.h>

#include "base/util.h"

#define RESERVE_BYTES (32 * MIB)

void reserve_hold(struct reserve *reserve)
{
	void *mapped = reserve->mapped ? reserve->mapped :
					 mmap(NULL, RESERVE_BYTES, PROT_READ | PROT_WRITE,
					      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	reserve->mapped = mapped == MAP_FAILED ? NULL : mapped;
}

void reserve_release(struct reserve *reserve)
{
	if (reserve->mapped && !munmap(reserve->mapped, RESERVE_BYTES))
		reserve->mapped = NULL;
}
