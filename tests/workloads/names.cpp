/* Functions whose names can be spelt in several ways. */
#define KEPT __attribute__((noinline, used))

namespace shop
{
KEPT int total(int count)
{
	if (count < 0)
		throw count;
	return count + 1;
}

KEPT int total(const char *name, int count)
{
	return *name + count;
}

template <typename T> KEPT T half(T whole)
{
	return whole / 2;
}

struct Price {
	int cents;

	KEPT int operator*(int count) const
	{
		return cents * count;
	}

	KEPT int operator+(int more) const
	{
		return cents + more;
	}
};
} // namespace shop

/* As the compiler names a copy of a function, and a part that it has split off. */
int copy(int value) __asm__("_ZN4shop3taxEi.isra.0");
int part(int value) __asm__("_ZN4shop3taxEi.part.0");

KEPT int copy(int value)
{
	return value * 3;
}

KEPT int part(int value)
{
	return value * 5;
}

int main(int argc, char **) /* NOLINT(bugprone-exception-escape) */
{
	const shop::Price price{ argc };

	return shop::half(price * 2) + (int)shop::half<long>(price + 2);
}
