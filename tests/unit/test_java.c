/* The spelling of Java's methods, and the store of what a runtime has named. */
#include <stdio.h>

#include "catalogue/code_names.h"
#include "runtime/code_map.h"
#include "runtime/hotspot/spelling.h"
#include "unit.h"

static void assert_spelled(const char *class, const char *signature, const char *expected)
{
	autovec struct buffer out = { 0 };

	assert_int_equal(java_spell_method(&out, class, "f", signature), expected != NULL);
	if (expected)
		assert_string_equal(buffer_string(&out), expected);
}

TEST(signatures)
{
	assert_spelled("a/B$C", "(BCDFIJSZ)V",
		       "void a.B$C.f(byte, char, double, float, int, long, short, boolean)");
	assert_spelled("B", "([[ILa/B;[La/C;)[[La/B;", "a.B[][] B.f(int[][], a.B, a.C[])");
	assert_spelled("\xed\xa0\xbd\xed\xb8\x80\xc3\xa9", "()I", "int \U0001f600\u00e9.f()");
	for (const char *const *bad =
		     (const char *[]){ "", "(", "()", "(L)V", "(Q)V", "([)V", NULL };
	     *bad; bad++)
		assert_spelled("B", *bad, NULL);
}

TEST(generated_classes_lose_their_numbers)
{
	static const char *const pairs[][2] = {
		{ "a/B$$Lambda$12", "a.B$$Lambda" },
		{ "a/B$$Lambda$12+0x0000000800c03000", "a.B$$Lambda" },
		{ "a/B$$Lambda+0x00007f0a4c000c00", "a.B$$Lambda" },
		{ "java/lang/invoke/LambdaForm$MH+0x7f0a4c", "java.lang.invoke.LambdaForm$MH" },
		{ "jdk/proxy2/$Proxy31", "jdk.proxy.$Proxy" },
		{ "sun/reflect/GeneratedMethodAccessor7", "sun.reflect.GeneratedMethodAccessor" },
		{ "a/B$$EnhancerBySpringCGLIB$$1f0e2d3c", "a.B$$EnhancerBySpringCGLIB$$" },
		{ "a/B$HibernateProxy$x7Qz", "a.B$HibernateProxy" },
		{ "a/Utf8$1", "a.Utf8$1" },
		{ "a/B$Proxy2", "a.B$Proxy2" },
		{ "a/B$$LambdaCalculus", "a.B$$LambdaCalculus" },
	};
	char expected[128];

	for (size_t i = 0; i < COUNT_OF(pairs); i++) {
		snprintf(expected, sizeof(expected), "void %s.f()", pairs[i][1]);
		assert_spelled(pairs[i][0], "()V", expected);
	}
}

static void name(struct code_names *names, uint32_t number, uint64_t now)
{
	const struct frame frame = generated_frame(number, 1, 2);
	autovec struct buffer answer = { 0 }, frames = { 0 };
	char text[32];

	snprintf(text, sizeof(text), "method %u", number);
	code_frame_write(&frames, &(struct code_frame){ text, "File.java", 1, number });
	code_frame_write(&frames, &(struct code_frame){ "outer", "", 3, 4 });
	buffer_add(&answer, &frame, sizeof(frame));
	buffer_block(&answer, frames.at, frames.len);
	assert_true(code_names_want(names, frame, 0, now));
	assert_false(code_names_want(names, frame, 0, now));
	code_names_add(names, buffer_cursor(&answer));
}

/* As under a JVM that never stops loading classes. */
TEST(names_stay_level_and_keep_what_is_in_use)
{
	scoped(code_names_free) struct code_names names = { 0 };
	const struct frame first = generated_frame(0, 1, 2);
	autovec struct buffer frames = { 0 };
	struct cursor read;

	for (uint32_t minute = 0; minute < 60; minute++) {
		uint64_t now = (minute + 1) * 60 * SECOND;

		for (uint32_t i = 0; i < 5000; i++)
			name(&names, minute * 5000 + i, now);
		assert_non_null(code_names_find(&names, first, now));
		code_names_prune(&names, now);
		assert_in_range(code_names_bytes(&names), 1, 4 * MIB);
	}
	assert_null(code_names_find(&names, generated_frame(1, 1, 2), 0));
	assert_null(code_names_find(&names, generated_frame(0, 2, 2), 0));
	code_names_write(&names, first, &frames);
	read = buffer_cursor(&frames);
	assert_string_equal(code_frame_read(&read).name, "method 0");
	assert_int_equal(code_frame_read(&read).line, 4);
	assert_false(read.overrun || cursor_left(&read) || code_names_failed(&names));
}

RUN_TESTS(T(signatures), T(generated_classes_lose_their_numbers),
	  T(names_stay_level_and_keep_what_is_in_use))
