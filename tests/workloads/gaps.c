/* gaps SECONDS: measures as gaps.h does, 25 frames deep. */
#include "gaps.h"

/* Each is another function: recursion would flatter a walker. */
#define LINK(name, next)                      \
	static FRAME int name(double seconds) \
	{                                     \
		return next(seconds);         \
	}
#define THREE(name, next) LINK(name##_3, next) LINK(name##_2, name##_3) LINK(name, name##_2)

/* clang-format off */
THREE(f, answer) THREE(e, f) THREE(d, e) THREE(c, d) THREE(b, c) THREE(a, b)

FRAME int main(int argc, char **argv)
{
	return a(seconds_from(argc, argv, 1));
}
/* clang-format on */
