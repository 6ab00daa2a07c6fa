/* What every unit test includes. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/buffer.h"
#include "base/error.h"

#define TEST(name) static void name(__attribute__((unused)) void **state)
#define T(name) cmocka_unit_test(name)
/* For a file that has set_up() and tear_down(). */
#define FRESH(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
#define RUN_TESTS(...)                                                           \
	int main(void)                                                           \
	{                                                                        \
		const struct CMUnitTest tests[] = { __VA_ARGS__ };               \
		return cmocka_run_group_tests_name(__FILE__, tests, NULL, NULL); \
	}

#define BYTES(...) \
	cursor_over((const uint8_t[]){ __VA_ARGS__ }, sizeof((const uint8_t[]){ __VA_ARGS__ }))

#define assert_ok(call)                                                 \
	do {                                                            \
		const struct error *error_ = (call);                    \
		assert_string_equal(error_ ? error_->message : "", ""); \
	} while (0)

/* Seeded, so that a failure repeats. */
static inline uint32_t next_random(uint64_t *seed)
{
	*seed = *seed * 6364136223846793005ULL + 1442695040888963407ULL;
	return *seed >> 33;
}
