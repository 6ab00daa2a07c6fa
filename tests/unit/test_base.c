#include "unit.h"

#include "base/dict.h"
#include "base/text.h"

TEST(cursor_overrun_sticks_and_reads_zero)
{
	struct cursor cur = BYTES(1, 2, 3);

	assert_int_equal(cursor_u16(&cur), 0x0201);
	assert_false(cur.overrun);
	assert_int_equal(cursor_u16(&cur), 0);
	assert_int_equal(cursor_u8(&cur), 0);
	assert_true(cur.overrun);
	assert_true(cursor_at(&cur, UINT64_MAX).overrun);
	cur = (struct cursor){ 0 };
	assert_false(cursor_slice(&cur, 0).overrun);
}

TEST(cursor_reads_leb128_and_strings)
{
	struct cursor cur = BYTES(0xe5, 0x8e, 0x26, 0xc0, 0xbb, 0x78, 0xfe, 'a', 0, 'b');
	struct cursor endless = BYTES(128, 128, 128, 128, 128, 128, 128, 128, 128, 128, 1);

	assert_int_equal(cursor_uleb(&cur), 624485);
	assert_int_equal(cursor_sleb(&cur), -123456);
	assert_int_equal(cursor_int(&cur, 1), -2);
	assert_string_equal(cursor_string(&cur), "a");
	assert_string_equal(cursor_string(&cur), "");
	assert_true(cur.overrun);
	cursor_uleb(&endless);
	assert_true(endless.overrun);
}

TEST(dict_numbers_keys_and_never_moves_them)
{
	scoped(dict_free) struct dict table = DICT_OF(uint64_t);
	const void *first = dict_key(&table, dict_add(&table, "", 0));

	for (uint32_t round = 0; round < 2; round++)
		for (uint32_t key = 1; key < 50000; key++)
			dict_tally(&table, &key, sizeof(key), key);
	assert_int_equal(dict_count(&table), 50000);
	assert_ptr_equal(dict_key(&table, 0), first);
	for (uint32_t key = 1; key < 50000; key++) {
		assert_int_equal(dict_find(&table, &key, sizeof(key)), key);
		assert_int_equal(dict_total(&table, key), 2 * key);
	}
	assert_null(dict_get(&table, "absent", 6));
}

TEST(sort_is_stable)
{
	struct record {
		uint64_t key, order;
	} records[5000];
	uint64_t seed = 1;

	for (size_t i = 0; i < COUNT_OF(records); i++)
		records[i] =
			(struct record){ (uint64_t)(next_random(&seed) % 99) << (i % 7 * 9), i };
	sort_by_key(records, COUNT_OF(records), sizeof(*records));
	for (const struct record *at = records + 1; at < records + COUNT_OF(records); at++)
		assert_true(at[-1].key < at->key ||
			    (at[-1].key == at->key && at[-1].order < at->order));
}

TEST(text_is_made_harmless)
{
	static const char *const cases[][2] = {
		{ "caf\xc3\xa9 \xf0\x9f\x94\xa5", "caf\xc3\xa9 \xf0\x9f\x94\xa5" },
		{ "a\n\x1b[0m\x7f", "a\\x0a\\x1b[0m\\x7f" },
		{ "\xc2\x9b", "\\xc2\\x9b" }, /* a terminal's one-byte CSI */
		{ "\xc0\xaf\xed\xa0\x80", "\\xc0\\xaf\\xed\\xa0\\x80" }, /* overlong; a surrogate */
		{ "cut \xe2\x82", "cut \\xe2\\x82" },
	};
	autovec struct buffer out = { 0 };

	for (size_t i = 0; i < COUNT_OF(cases); i++, out.len = 0) {
		text_clean(&out, cases[i][0]);
		assert_string_equal(buffer_string(&out), cases[i][1]);
	}
	text_json(&out, "\"\n");
	assert_string_equal(buffer_string(&out), "\"\\\"\\\\x0a\"");
}

TEST(durations)
{
	static const struct {
		const char *text;
		uint64_t ms;
	} good[] = { { "30", 30000 }, { "30s", 30000 }, { "500ms", 500 },     { "5m", 300000 },
		     { "1.5", 1500 }, { "0.25s", 250 }, { "1h30m", 5400000 }, { "7d", 604800000 } };
	static const char *const bad[] = { "",		"0",   "0s",
					   "s",		"-1",  "+1",
					   "1 s",	"1x",  "1.",
					   ".5",	"1e3", "1m30",
					   "1ss",	"nan", "99999999999999999999",
					   "999999999d" };
	uint64_t ns;

	for (size_t i = 0; i < COUNT_OF(good); i++) {
		assert_true(parse_duration(good[i].text, &ns));
		assert_int_equal(ns, good[i].ms * MILLISECOND);
	}
	for (size_t i = 0; i < COUNT_OF(bad); i++)
		assert_false(parse_duration(bad[i], &ns));
}

TEST(ranges)
{
	static const char *const bad[] = { "", ",", "1,", "3-1", "1-", "-1", "1 2", "10" };
	autovec u32_vec values = { 0 };

	assert_true(parse_ranges("0,2-4,9", 9, &values));
	assert_int_equal(values.len, 5);
	assert_memory_equal(values.at, ((uint32_t[]){ 0, 2, 3, 4, 9 }), 5 * sizeof(uint32_t));
	for (size_t i = 0; i < COUNT_OF(bad); i++)
		assert_false(parse_ranges(bad[i], 9, &values));
}

RUN_TESTS(T(cursor_overrun_sticks_and_reads_zero), T(cursor_reads_leb128_and_strings),
	  T(dict_numbers_keys_and_never_moves_them), T(sort_is_stable), T(text_is_made_harmless),
	  T(durations), T(ranges))
