/* paths SECONDS: burns that long in each of 4,096 call paths, whose leaves check their callers. */
#include "burn.h"

#define LEVELS 12
/* A late timer can pass over one visit to a path, but not over all of them. */
#define VISITS 4U

static double seconds;

#define LEAF(n)                                                                      \
	static FRAME void leaf_##n(void)                                             \
	{                                                                            \
		for (double until = cpu_seconds() + seconds; cpu_seconds() < until;) \
			SPIN(20000);                                                 \
	}

LEAF(0)
LEAF(1)
LEAF(2)
LEAF(3)
LEAF(4)

static void (*const leaves[])(void) = { leaf_0, leaf_1, leaf_2, leaf_3, leaf_4 };

static void zero(unsigned int path, int level);
static void one(unsigned int path, int level);

/* The callers spell the path's number, lowest bit first; the leaf is that number modulo 5. */
INLINE void descend(unsigned int path, int level)
{
	if (level == LEVELS)
		leaves[path % 5]();
	else if (path >> level & 1)
		one(path, level + 1);
	else
		zero(path, level + 1);
}

static FRAME void zero(unsigned int path, int level)
{
	descend(path, level);
}

static FRAME void one(unsigned int path, int level)
{
	descend(path, level);
}

FRAME int main(int argc, char **argv)
{
	seconds = seconds_from(argc, argv, 1) / VISITS;
	for (unsigned int i = 0; i < VISITS << LEVELS; i++)
		descend(i % (1U << LEVELS), 0);
	return 0;
}
