#include "unit.h"

#include "profile/pattern.h"

TEST(patterns_within_the_limits_match)
{
	static const char *const cases[][2] = {
		{ "^a{2001}|b", "b" },
		{ "^(ab|c)+d{2,}$", "abcdd" },
		{ "operator\\+\\+\\+\\+\\+\\+\\+\\+\\+\\+\\+\\+|x", "x" },
		{ "[]++++++++++++++++{9999}]", "{" },
		{ "[^][:alpha:]++++++++++++++++]", "1" },
		{ "(a)b{1,999})", "ab)" },
	};

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		scoped(patterns_free) pattern_vec patterns = { 0 };

		assert_ok(patterns_add(&patterns, cases[i][0]));
		assert_true(patterns_match(&patterns, cases[i][1]));
		assert_false(patterns_match(&patterns, "z"));
	}
}

TEST(repeats_that_multiply_are_refused)
{
	static const char *const cases[] = {
		"a{2002}",	 "a{,2002}",	    "a{2001,}",	     "a{99999999999999999999}",
		"a++++++++++++", "[[.].]]{50}{50}", "(a{50})*?{50}", "((a|b){30}c){30}",
	};

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		scoped(patterns_free) pattern_vec patterns = { 0 };
		struct error *error = patterns_add(&patterns, cases[i]);

		assert_non_null(error);
		assert_non_null(strstr(error->message, "its repeats add more than"));
		error_free(error);
	}
}

RUN_TESTS(T(patterns_within_the_limits_match), T(repeats_that_multiply_are_refused))
