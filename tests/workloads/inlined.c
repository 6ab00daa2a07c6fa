/* inlined SECONDS: burns in inner(), which is inlined into middle(), and that into outer(). */
#include "burn.h"

INLINE void inner(double seconds)
{
	BURN(seconds); /* the hot line */
}

INLINE void middle(double seconds)
{
	inner(seconds);
}

static FRAME void outer(double seconds)
{
	middle(seconds); /* the calling line */
}

FRAME int main(int argc, char **argv)
{
	outer(seconds_from(argc, argv, 1));
	return 0;
}
