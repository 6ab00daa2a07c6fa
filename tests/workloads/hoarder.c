/* hoarder MODE N [COMMAND...]: allocates known numbers of bytes from known places, and keeps some.
 */
#include <malloc.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

#include "burn.h"
#include "gate.h"

#define MEBIBYTE (1L << 20)
#define ANONYMOUS(size) ANONYMOUS_AT(NULL, size)
#define ANONYMOUS_AT(hint, size) \
	mmap(hint, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)

static void *volatile kept;
static long rounds;

#define KEEPER(name, ...)            \
	static FRAME void name(void) \
	{                            \
		__VA_ARGS__;         \
	}

KEEPER(leaky, kept = malloc(1000))
KEEPER(tidy, kept = malloc(9000), free(kept))
KEEPER(small, kept = malloc(16))
KEEPER(large, kept = malloc(16000))
KEEPER(by_malloc, kept = malloc(100))
KEEPER(by_calloc, kept = calloc(20, 10))
KEEPER(by_realloc, kept = realloc(kept, 300))
KEEPER(by_aligned_alloc, kept = aligned_alloc(64, 448))
KEEPER(by_posix_memalign, (void)!posix_memalign((void **)&kept, 64, 500))
KEEPER(by_memalign, kept = memalign(64, 600))
KEEPER(by_strdup, kept = strdup("123456"))
KEEPER(by_huge_malloc, kept = malloc(40 * MEBIBYTE))
KEEPER(by_mmap, kept = ANONYMOUS(2 * MEBIBYTE))
KEEPER(half_unmapped, kept = ANONYMOUS(2 * MEBIBYTE), munmap(kept, MEBIBYTE))
KEEPER(trimmed, kept = ANONYMOUS(4 * MEBIBYTE), munmap((char *)kept + 3 * MEBIBYTE, MEBIBYTE),
       munmap((char *)kept + MEBIBYTE, MEBIBYTE))
KEEPER(lodger, munmap(ANONYMOUS_AT(kept, MEBIBYTE), MEBIBYTE / 2))
KEEPER(hole_reused, kept = (char *)ANONYMOUS(3 * MEBIBYTE) + MEBIBYTE, munmap(kept, MEBIBYTE))
KEEPER(front_reused, kept = ANONYMOUS(3 * MEBIBYTE), munmap(kept, MEBIBYTE))
KEEPER(enclosed,
       char *all = mmap(NULL, 3 * MEBIBYTE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
       kept = mmap(all + MEBIBYTE, MEBIBYTE, PROT_READ | PROT_WRITE,
		   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
       munmap(all, 3 * MEBIBYTE))
KEEPER(reserving, kept = mmap(NULL, MEBIBYTE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))
KEEPER(failing, kept = malloc((size_t)rounds << 52))
KEEPER(outgrown, kept = malloc(30))
KEEPER(handed_on, kept = malloc(700))

static void *release(void *block)
{
	free(block);
	return NULL;
}

static FRAME void kinds(void)
{
	pthread_t other;

	by_malloc();
	by_calloc();
	outgrown();
	by_realloc();
	by_aligned_alloc();
	by_posix_memalign();
	by_memalign();
	by_strdup();
	by_huge_malloc();
	by_mmap();
	half_unmapped();
	trimmed();
	hole_reused();
	lodger();
	front_reused();
	lodger();
	enclosed();
	reserving();
	failing();
	handed_on();
	if (pthread_create(&other, NULL, release, kept) || pthread_join(other, NULL))
		abort();
}

FRAME int main(int argc, char **argv)
{
	if (argc < 3)
		return 2;
	rounds = strtol(argv[2], NULL, 10);
	gate();
	for (long i = 0; i < rounds; i++) {
		if (!strcmp(argv[1], "kinds")) {
			kinds();
		} else if (!strcmp(argv[1], "mix")) {
			leaky();
			tidy();
		} else { /* as many bytes in each size */
			small();
			if (i % 1000 == 0)
				large();
		}
	}
	gate();
	return argc > 3 ? execv(argv[3], argv + 3) : 0;
}
