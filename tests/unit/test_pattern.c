#include "unit.h"

#include "profile/pattern.h"

static bool matches(const pattern_vec *patterns, const char *name)
{
	return patterns_match(patterns, &(struct view_frame){ .name = name });
}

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
		assert_true(matches(&patterns, cases[i][1]));
		assert_false(matches(&patterns, "z"));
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

static const char *const names[] = {
	"main",		 "domain",	  "main.run",
	"main_runner",	 "[unknown]",	  "[off-cpu]",
	"F::operator()", "F::operator*",  "F::operator|",
	"F::operator[]", "F::operator<<", "f()",
	"f(char*)",	 "empty?",	  "empty",
	"main.(*T).go",	 "Outer$1.call",  "g::{lambda(A<3000>)#1}",
};

/* The names that @text finds in a profile that has them all, with blanks between. */
static void assert_finds(const char *text, const char *expected)
{
	scoped(patterns_free) pattern_vec patterns = { 0 };
	scoped(view_free) struct view view = { .frames = DICT_OF(struct view_frame) };
	autovec struct buffer found = { 0 };

	for (size_t i = 0; i < COUNT_OF(names); i++)
		((struct view_frame *)dict_put(&view.frames, &i, sizeof(i)))->name = names[i];
	assert_ok(patterns_add(&patterns, text));
	patterns_settle(&patterns, &view);
	for (size_t i = 0; i < COUNT_OF(names); i++)
		if (matches(&patterns, names[i]))
			buffer_printf(&found, "%s%s", found.len ? " " : "", names[i]);
	assert_string_equal(buffer_string(&found), expected);
}

TEST(a_name_with_signs_finds_only_itself)
{
	for (size_t i = 0; i < COUNT_OF(names); i++)
		if (strpbrk(names[i], "[(*|?$"))
			assert_finds(names[i], names[i]);
	assert_finds("operator()", "F::operator()");
	assert_finds("g::{lambda(\u2026)#1}", "g::{lambda(A<3000>)#1}");
	assert_finds("[truncated]", "");
	assert_finds("[libz.so.1+0x10]", "");
}

TEST(an_expression_keeps_its_meaning)
{
	assert_finds("main", "main domain main.run main_runner main.(*T).go");
	assert_finds("main.run", "main.run main_runner");
	assert_finds("[dO]", "domain Outer$1.call g::{lambda(A<3000>)#1}");
	assert_finds("^emptys?$|^dom()", "domain empty");
}

RUN_TESTS(T(patterns_within_the_limits_match), T(repeats_that_multiply_are_refused),
	  T(a_name_with_signs_finds_only_itself), T(an_expression_keeps_its_meaning))
