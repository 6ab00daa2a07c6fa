/* private SECONDS: burns in inlined functions that have no linkage name, and in two of one name. */
#include "burn.h"

namespace
{
struct Mill {
	__attribute__((always_inline)) static void run(double seconds)
	{
		BURN(seconds);
	}
};

FRAME void grind(float seconds)
{
	BURN(seconds);
}

FRAME void grind(double seconds)
{
	grind((float)seconds);
}
} // namespace

FRAME int main(int argc, char **argv)
{
	auto turn = [](double seconds) __attribute__((always_inline))
	{
		Mill::run(seconds);
	};

	turn(seconds_from(argc, argv, 1));
	grind(seconds_from(argc, argv, 1));
	return 0;
}
