// thrower N: keeps and frees what new gives it, and throws through the functions that are probed.
#include <new>
#include <stdexcept>
#include <unistd.h>

#include "burn.h"

namespace shop
{

struct alignas(64) Crate {
	char bytes[640];
};

void *volatile kept;
volatile size_t too_much = size_t(1) << 60;

FRAME void keep()
{
	kept = new char[1000];
	kept = new Crate;
	kept = new (std::nothrow) char[360];
}

FRAME void give_back()
{
	Crate *volatile crate = new Crate;
	char *volatile bytes = new char[60];

	delete crate;
	delete[] bytes;
}

FRAME void exhaust()
{
	kept = new char[too_much];
}

FRAME void check(long round)
{
	usleep(1000);
	if (round % 2)
		throw std::runtime_error("odd");
}

} // namespace shop

FRAME int main(int argc, char **argv)
{
	long rounds = argc > 1 ? strtol(argv[1], nullptr, 10) : 0, caught = 0;

	for (long round = 0; round < rounds; round++) {
		shop::keep();
		shop::give_back();
		try {
			if (argc > 2)
				shop::exhaust();
			shop::check(round);
		} catch (const std::exception &) {
			caught++;
		}
	}
	return caught != (argc > 2 ? rounds : rounds / 2);
}
