/* patchwork N MICROSECONDS: maps and unmaps at random, and prints the bytes that each site holds.
 */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "burn.h"

#define PAGES 512
#define LONGEST 16

enum owner {
	NOBODY,
	FIRST,
	SECOND,
	SHRUNK
};

static unsigned char owners[PAGES];
static char *area;
static size_t page;

#define MAP_AT(at, pages, protection)                                           \
	if (mmap(area + (at)*page, (pages)*page, protection,                    \
		 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED) \
	abort()

static FRAME void first(size_t at, size_t pages)
{
	MAP_AT(at, pages, PROT_READ | PROT_WRITE);
	memset(owners + at, FIRST, pages);
}

static FRAME void second(size_t at, size_t pages)
{
	MAP_AT(at, pages, PROT_READ | PROT_WRITE);
	memset(owners + at, SECOND, pages);
}

/* Of two pages, it keeps one. */
static FRAME void shrunk(size_t at)
{
	if (!owners[at] || !owners[at + 1])
		return;
	if (mremap(area + at * page, 2 * page, page, 0) == MAP_FAILED)
		abort();
	owners[at] = SHRUNK;
	owners[at + 1] = NOBODY;
}

static void step(size_t at, size_t pages, long kind)
{
	if (kind < 2) {
		(kind ? second : first)(at, pages);
	} else if (kind == 2) {
		shrunk(at);
	} else {
		if (kind == 3) {
			MAP_AT(at, pages, PROT_NONE);
		} else if (munmap(area + at * page, pages * page)) {
			abort();
		}
		memset(owners + at, NOBODY, pages);
	}
}

FRAME int main(int argc, char **argv)
{
	size_t held[SHRUNK + 1] = { 0 };

	page = (size_t)sysconf(_SC_PAGESIZE);
	area = mmap(NULL, PAGES * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (area == MAP_FAILED)
		return 1;
	for (long i = (long)seconds_from(argc, argv, 1); i > 0; i--) {
		size_t at = (size_t)lrand48() % (PAGES - LONGEST);
		size_t pages = 1 + (size_t)lrand48() % LONGEST;

		step(at, pages, lrand48() % 6);
		usleep((useconds_t)seconds_from(argc, argv, 2));
	}
	for (size_t i = 0; i < PAGES; i++)
		held[owners[i]] += page;
	fprintf(stderr, "held %zu %zu %zu\n", held[FIRST], held[SECOND], held[SHRUNK]);
	return 0;
}
