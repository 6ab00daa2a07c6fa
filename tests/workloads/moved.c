/*
 * moved HOW SECONDS: puts copies in the place of its own code, as is done to get huge pages, and
 * burns there. With main() renamed it is a library. x86-64 only.
 */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "burn.h"

#define PAGE 4096UL
#define OWN_PAGE __attribute__((aligned(PAGE)))
#define ANY_ACCESS (PROT_READ | PROT_WRITE | PROT_EXEC)

static double seconds;

static FRAME OWN_PAGE void leaf(void)
{
	BURN(seconds);
}

static FRAME OWN_PAGE void middle(void)
{
	leaf();
}

static FRAME OWN_PAGE void moved(void)
{
	middle();
}

static void move(uintptr_t start, size_t size, int flags)
{
	int fd = flags & MAP_ANONYMOUS ? -1 : memfd_create("text", 0);
	void *place = (void *)start, *copy;

	if (fd >= 0 && ftruncate(fd, (off_t)size))
		exit(1);
	copy = mmap(NULL, size, ANY_ACCESS, flags, fd, 0);
	if (copy == MAP_FAILED || mremap(memcpy(copy, place, size), size, size,
					 MREMAP_MAYMOVE | MREMAP_FIXED, place) != place)
		exit(1);
}

static void move_all(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	uintptr_t start = 0, end = 0;
	char line[4096], *rest;

	while (maps && end <= (uintptr_t)leaf && fgets(line, sizeof(line), maps)) {
		start = strtoul(line, &rest, 16);
		end = strtoul(rest + 1, NULL, 16);
	}
	if (!maps || fclose(maps) || !start)
		exit(1);
	move(start, end - start, MAP_PRIVATE | MAP_ANONYMOUS);
}

/* Generated code between two pages of this program's file, at @distance from each other in that. */
static FRAME void run_between(off_t distance, int one_open)
{
	/* push rbp; mov rbp, rsp; call rdi; pop rbp; ret */
	static const unsigned char code[] = { 0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3 };
	char *pages = mmap(NULL, 3 * PAGE, ANY_ACCESS, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int below = open("/proc/self/exe", O_RDONLY);
	int above = one_open ? below : open("/proc/self/exe", O_RDONLY);

	if (pages == MAP_FAILED || below < 0 || above < 0 ||
	    mmap(pages, PAGE, PROT_READ, MAP_PRIVATE | MAP_FIXED, below, 0) == MAP_FAILED ||
	    mmap(pages + 2 * PAGE, PAGE, PROT_READ, MAP_PRIVATE | MAP_FIXED, above, distance) ==
		    MAP_FAILED)
		exit(1);
	((void (*)(void (*)(void)))memcpy(pages + PAGE, code, sizeof(code)))(leaf);
	exit(0);
}

FRAME int main(int argc, char **argv)
{
	const uintptr_t pages[] = { (uintptr_t)moved, (uintptr_t)middle, (uintptr_t)leaf };
	const char *how = argv[1];

	seconds = seconds_from(argc, argv, 2);
	if (!strcmp(how, "other_offset"))
		run_between(PAGE, 1);
	if (!strcmp(how, "other_open"))
		run_between(2 * PAGE, 0);
	if (!strcmp(how, "all"))
		move_all();
	else if (!strcmp(how, "pieces")) /* shared ones do not merge */
		for (int i = 0; i < 3; i++)
			move(pages[i], PAGE, MAP_SHARED | MAP_ANONYMOUS);
	else
		move(pages[0], PAGE,
		     (strcmp(how, "shared") ? MAP_PRIVATE : MAP_SHARED) |
			     (strcmp(how, "memfd") ? MAP_ANONYMOUS : 0));
	moved();
	return 0;
}
