/* lambdas SECONDS: burns in lambdas that are reached through the library's templates. */
#include <functional>
#include <thread>
#include <variant>

#include "burn.h"

template <class First, class Second> static FRAME void both(First first, Second second)
{
	first();
	second();
}

FRAME void call(const std::function<void()> &function)
{
	function();
}

FRAME int main(int argc, char **argv) /* NOLINT(bugprone-exception-escape): std::visit */
{
	double seconds = seconds_from(argc, argv, 1);
	auto wrapped = [=] { BURN(seconds); };
	auto left = [=] { BURN(seconds); };
	auto right = [=] { BURN(seconds); };
	auto threaded = [=] { BURN(seconds); };
	auto visitor = [=](char) { BURN(seconds); };

	call(wrapped);
	both(right, left);
	std::thread(threaded).join();
	std::visit(visitor, std::variant<char>());
	return 0;
}
