#include "unit.h"

#include "base/name.h"

TEST(template_arguments_are_folded)
{
	static const char *const cases[][2] = {
		{ "std::map<K, V<int>>::find<T>", "std::map<…>::find<…>" },
		{ "A<B>::operator<", "A<…>::operator<" },
		{ "A<B>::operator<< <int>", "A<…>::operator<< <…>" },
		{ "A<&B::operator> >::operator->", "A<…>::operator->" },
		{ "<Vec<T> as Drop>::drop", "<Vec<…> as Drop>::drop" },
		{ "call<fn() -> u8>::run", "call<…>::run" },
		{ "f.<locals>.<lambda>", "f.<locals>.<lambda>" },
		{ "less<>::open<int", "less<>::open<int" },
	};
	autovec struct buffer out = { 0 };

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		assert_string_equal(name_fold(&out, cases[i][0]), cases[i][1]);
		assert_true(name_has(cases[i][0], cases[i][1]));
	}
}

TEST(the_method_is_kept_longest)
{
	static const char name[] = "db::Table<int, long>::scan_rows(char const*)";
	autovec struct buffer out = { 0 };

	assert_string_equal(name_fit(&out, name, 44), name);
	assert_string_equal(name_fit(&out, name, 43), "db::Table<…>::scan_rows(char const*)");
	assert_string_equal(name_fit(&out, name, 30), "db::Table<…>::scan_rows(…)");
	assert_string_equal(name_fit(&out, name, 15), "…::scan_rows(…)");
	assert_string_equal(name_fit(&out, name, 6), "scan_…");
	assert_string_equal(name_fit(&out, "parse_header.isra.0", 9), "parse_he…");
	assert_string_equal(name_fit(&out, "[libz.so.1+0x10]", 9), "[libz.so…");
}

RUN_TESTS(T(template_arguments_are_folded), T(the_method_is_kept_longest))
