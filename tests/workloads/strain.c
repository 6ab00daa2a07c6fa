/*
 * strain threads COUNT: that many threads, alive at once, which take turns to work.
 * strain mappings COUNT: works among that many mappings.
 * strain churn SECONDS: works while another thread maps and unmaps code.
 * strain stacks COUNT: takes a page fault in each of that many call paths.
 */
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "burn.h"

#define LEVELS 18
#define CHURNED 512

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static volatile char *page;
static size_t page_size;

static char *map_page(int protection)
{
	char *mapped = mmap(NULL, page_size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (mapped == MAP_FAILED)
		exit(1);
	return mapped;
}

static FRAME void work(double seconds)
{
	BURN(seconds);
}

static FRAME void *member(void *unused)
{
	pthread_mutex_lock(&turn);
	work(0.0001);
	pthread_mutex_unlock(&turn);
	return unused;
}

static FRAME int threads(unsigned int count)
{
	pthread_t *all = calloc(count, sizeof(*all));
	pthread_attr_t small;

	if (!all || pthread_attr_init(&small) || pthread_attr_setstacksize(&small, 128 << 10) ||
	    pthread_mutex_lock(&turn))
		exit(1);
	for (unsigned int i = 0; i < count; i++)
		if (pthread_create(&all[i], &small, member, NULL))
			exit(1);
	pthread_mutex_unlock(&turn);
	for (unsigned int i = 0; i < count; i++)
		pthread_join(all[i], NULL);
	free(all);
	return 0;
}

/* Neighbours differ in their rights, or the kernel would join them. */
static FRAME int mappings(unsigned int count)
{
	for (unsigned int i = 0; i < count; i++)
		map_page(i % 2 ? PROT_READ : PROT_READ | PROT_EXEC);
	work(1);
	return 0;
}

static FRAME void *remap(void *unused)
{
	static char *pages[CHURNED];

	for (unsigned int i = 0;; i++) {
		char **slot = &pages[i * 7 % CHURNED];

		if (*slot && munmap(*slot, page_size))
			exit(1);
		*slot = map_page(i % 3 ? PROT_READ : PROT_READ | PROT_EXEC);
	}
	return unused;
}

static FRAME int churn(double seconds)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, remap, NULL))
		return 1;
	work(seconds);
	return 0;
}

static FRAME void fault(void)
{
	*page = 1;
	madvise((void *)page, page_size, MADV_DONTNEED);
}

static void zero(unsigned int path, int level);
static void one(unsigned int path, int level);

/* The callers spell the path's number, lowest bit first. */
INLINE void descend(unsigned int path, int level)
{
	if (level == LEVELS)
		fault();
	else
		(path >> level & 1 ? one : zero)(path, level + 1);
}

static FRAME void zero(unsigned int path, int level)
{
	descend(path, level);
}

static FRAME void one(unsigned int path, int level)
{
	descend(path, level);
}

/* It waits for a line, so that the profiler has its table. */
static FRAME int stacks(unsigned int count)
{
	char line;

	page = map_page(PROT_READ | PROT_WRITE);
	if (read(STDIN_FILENO, &line, 1) != 1)
		return 1;
	for (unsigned int path = 0; path < count; path++)
		descend(path, 0);
	return 0;
}

FRAME int main(int argc, char **argv)
{
	double amount = seconds_from(argc, argv, 2);

	page_size = sysconf(_SC_PAGESIZE);
	if (argc < 2)
		return 2;
	if (!strcmp(argv[1], "churn"))
		return churn(amount);
	if (!strcmp(argv[1], "threads"))
		return threads((unsigned int)amount);
	return (!strcmp(argv[1], "mappings") ? mappings : stacks)((unsigned int)amount);
}
