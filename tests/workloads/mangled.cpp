/* mangled SECONDS: burns in a method of a template. */
#include "burn.h"

namespace shop
{
template <typename T> struct Basket {
	__attribute__((always_inline)) void add_up(double seconds) const
	{
		BURN(seconds);
	}

	FRAME void total(double seconds) const
	{
		add_up(seconds);
	}
};
} // namespace shop

FRAME int main(int argc, char **argv)
{
	shop::Basket<int>().total(seconds_from(argc, argv, 1));
	return 0;
}
