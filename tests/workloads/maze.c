/* maze SECONDS DEPTH: takes one of 2^DEPTH call paths after another, so that stacks seldom repeat.
 */
#include "burn.h"

static void turn(int depth);

static FRAME void left(int depth)
{
	turn(depth);
}

static FRAME void right(int depth)
{
	turn(depth);
}

static FRAME void turn(int depth)
{
	if (!depth)
		SPIN(5000);
	else
		(random() & 1 ? left : right)(depth - 1);
}

FRAME int main(int argc, char **argv)
{
	for (double until = seconds_from(argc, argv, 1); cpu_seconds() < until;)
		turn((int)seconds_from(argc, argv, 2));
	return 0;
}
