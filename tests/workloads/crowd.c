/*
 * crowd PROCESSES MAPPINGS STACKS DEPTH: keeps one CPU busy for ever, whatever the four sizes. The
 * processes take turns. It prints a line when they are all there.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "burn.h"

static FRAME void left(unsigned long path, unsigned long depth);
static FRAME void right(unsigned long path, unsigned long depth);

/* The bits of @path choose the frames, so each path is another stack. */
INLINE void descend(unsigned long path, unsigned long depth)
{
	if (depth)
		(path & 1 ? right : left)(path >> 1, depth - 1);
	else
		SPIN(20000);
}

static FRAME void left(unsigned long path, unsigned long depth)
{
	descend(path, depth);
}

static FRAME void right(unsigned long path, unsigned long depth)
{
	descend(path, depth);
}

int main(int argc, char **argv)
{
	int self = open("/proc/self/exe", O_RDONLY), first[2], next[2], from, to;
	unsigned long sizes[4];
	char turn = 0;

	if (argc != 5 || pipe(first))
		return 2;
	for (int i = 0; i < 4; i++)
		sizes[i] = strtoul(argv[i + 1], NULL, 10);
	for (unsigned long i = 0; i < sizes[1]; i++)
		if (mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, self, 0) == MAP_FAILED)
			return 1;
	from = first[0];
	to = first[1];
	for (unsigned long i = 1; i < sizes[0]; i++) {
		pid_t child = pipe(next) ? -1 : fork();

		if (child < 0)
			return 1;
		close(next[!!child]);
		if (!child) {
			to = next[1];
			break;
		}
		close(from);
		from = next[0];
	}
	if (to == first[1] && (puts("ready") < 0 || fflush(stdout) || write(to, &turn, 1) != 1))
		return 1;
	srandom(getpid());
	while (read(from, &turn, 1) == 1) {
		for (int i = 0; i < 50; i++)
			left(random() % sizes[2], sizes[3]);
		if (write(to, &turn, 1) != 1)
			break;
	}
	return 1;
}
