#include "unit.h"

#include "binary/demangle.h"
#include "binary/symbols.h"
#include "catalogue/name_cache.h"
#include "resolve/kernel.h"

static const char *name_at(const struct symbols *symbols, uint64_t address)
{
	const struct symbol *symbol = symbols_find(symbols, address);

	return symbol ? symbol_name(symbols, symbol) : "nothing";
}

TEST(aliases_bounds_and_labels)
{
	scoped(symbols_free) struct symbols symbols = { 0 };

	symbols_add(&symbols, 0x100, 0x20, "__libc_free", RANK_EXPORTED);
	symbols_add(&symbols, 0x100, 0x20, "cfree", RANK_EXPORTED);
	symbols_add(&symbols, 0x100, 0x20, "free", RANK_EXPORTED);
	symbols_add(&symbols, 0x110, 0, "loop", RANK_LABEL);
	symbols_add(&symbols, 0x200, 0, "sizeless", RANK_EXPORTED);
	symbols_add(&symbols, 0x200, 0x10, "", RANK_LOCAL);
	symbols_add(&symbols, 0x210, 0x10, "", RANK_LOCAL);
	symbols_add(&symbols, 0x300, 0x100, "outer", RANK_EXPORTED);
	symbols_add(&symbols, 0x320, 0x10, "nested", RANK_LOCAL);
	symbols_settle(&symbols);
	assert_string_equal(name_at(&symbols, 0xff), "nothing");
	assert_string_equal(name_at(&symbols, 0x11f), "free");
	assert_string_equal(name_at(&symbols, 0x120), "nothing");
	assert_string_equal(name_at(&symbols, 0x20f), "sizeless");
	assert_string_equal(name_at(&symbols, 0x210), "");
	assert_string_equal(name_at(&symbols, 0x325), "nested");
	assert_string_equal(name_at(&symbols, 0x330), "outer");
}

TEST(demangling)
{
	static const char *const cases[][2] = {
		{ "main", "main" },
		{ "_ZN4shop6BasketIiE5totalEd", "shop::Basket<int>::total" },
		{ "_ZN12_GLOBAL__N_11fEv.cold", "(anonymous namespace)::f" },
		{ "_Znwm@plt", "operator new@plt" },
		{ "_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write" },
		{ "_ZN4core3fmt5write17h0123456789abcdefE.llvm.42", "core::fmt::write" },
		{ "_RNvNtCs1234_4crab7kitchen4bake", "crab::kitchen::bake" },
		{ "_Zbroken", "_Zbroken" },
		{ "_Z4millITnDaLi3EEiv", "mill<3>" },
		{ "_Z4millITkSt8integrallQgtstT_Li1EEvS0_", "mill<long>" },
		{ "_ZZ4millITk5SmalliEvT_ENKUlcE0_clEc",
		  "mill<int>(...)::{lambda(char)#2}::operator()" },
		{ "_ZNH4shop4Till4openERS0_", "shop::Till::open" },
		{ "_ZN4shop4TillIDB24_PFvRA3_KcEE4openEv",
		  "shop::Till<_BitInt(24), void (*)(char const (&) [3])>::open" },
		{ "___Z4milli_block_invoke_2", "invocation function for block in mill" },
		{ "_Z4millITnDaS5_EEiv", "_Z4millITnDaS5_EEiv" },
		{ "_RINvC4crab4bakeKRe727965_E", "crab::bake::<\"rye\">" },
		{ "_RINvC4crab4bakeKAh1_h2_EE", "crab::bake::<[1, 2]>" },
		{ "_RINvC4crab4bakeWmRm1_m9_E", "crab::bake::<u32 is 1..=9>" },
		{ "_RINvC4crab4bakeKo123456789abcdef01_E", "crab::bake::<0x123456789abcdef01>" },
		{ "_RNvC4crabu7caf_dma.llvm.7", "crab::caf\xc3\xa9" },
		{ "_RINvC4crabu10grer_wna1lKo123456789abcdef01_E", "crab::gr\xc3\xb6\xc3\x9f"
								   "er::<0x123456789abcdef01>" },
		{ "_RNvC4crabu3a_9", "_RNvC4crabu3a_9" },
		{ "_RINvC4crab4bakeKce9_Kc27_Kca_Kc1_KRe5c2200_E",
		  "crab::bake::<'\xc3\xa9', '\\'', '\\n', '\\u{1}', \"\\\\\\\"\\0\">" },
		{ "_ZN24_$LT$crab..caf$ue9$$GT$$4bake17h0000000000000000E",
		  "<crab::caf\xc3\xa9>$::bake" },
		{ "_ZN4shop17h0123456789abcdefEv", "shop::h0123456789abcdef" },
		{ "_ZN4shop4TillCI2NS_3BoxEEi", "shop::Till::Till" },
		{ "_Z4millIN4shop4TillE3BagZNS1_C1EiE3BoxEvv",
		  "mill<shop::Till, Bag, shop::Till::Till(int)::Box>" },
		{ "_ZZ3ABCI11AccumulatorEvT_EN3Box4openEv",
		  "ABC<Accumulator>(Accumulator)::Box::open" },
		{ "_ZGIW4shopWP4till", "initializer for module shop:till" },
		{ "_RNvB_4bake", "_RNvB_4bake" },
		{ "_D4shop4Till4openMFiZv", "shop.Till.open" },
		{ "_Data", "_Data" },
	};
	autovec struct buffer out = { 0 };

	for (size_t i = 0; i < COUNT_OF(cases); i++, out.len = 0) {
		demangle(&out, cases[i][0]);
		assert_string_equal(buffer_string(&out), cases[i][1]);
	}
}

TEST(deep_names_are_read_up_to_a_bound)
{
	for (size_t depth = 1200; depth <= 120000; depth *= 100) {
		autovec struct buffer symbol = { 0 }, out = { 0 };

		buffer_text(&symbol, "_Z4millI");
		for (size_t i = 0; i < depth; i++)
			buffer_byte(&symbol, 'P');
		buffer_text(&symbol, "iEvv");
		demangle(&out, buffer_string(&symbol));
		assert_true(starts_with(buffer_string(&out), depth == 1200 ? "mill<int**" : "_Z"));
		assert_int_equal(out.len, depth == 1200 ? depth + strlen("mill<int>") : symbol.len);
	}
}

static void watch_extent(struct kernel_watch *watch, struct kernel_extent extent, bool live)
{
	dict_tally(&watch->extents, &extent, sizeof(extent), live ? watch->looks : 1);
}

TEST(kernel_addresses_get_their_name_or_none)
{
	static char kallsyms[] = "1000 T _stext\n1000 T first\n1100 t __second\n1100 T "
				 "second\n1180 D data\n2000 T _etext\n"
				 "5100 t later\t[disk]\n5000 t early\t[disk]\n"
				 "7000 t bpf_prog_aa_live\t[bpf]\n8000 t bpf_prog_cc_heir\t[bpf]\n";
	static const struct {
		uint64_t address;
		const char *name, *object;
	} cases[] = {
		{ 0x0fff, "[kernel]", "[kernel]" }, { 0x10ff, "first", "[kernel]" },
		{ 0x1190, "second", "[kernel]" },   { 0x2001, "[kernel]", "[kernel]" },
		{ 0x5001, "early", "[disk]" },	    { 0x5101, "later", "[disk]" },
		{ 0x5201, "[kernel]", "[kernel]" }, { 0x7001, "bpf_prog_aa_live", "[bpf]" },
		{ 0x7041, "[kernel]", "[kernel]" }, { 0x7081, "bpf_prog_bb_gone", "[bpf]" },
		{ 0x8001, "[kernel]", "[kernel]" },
	};
	scoped(kernel_watch_free) struct kernel_watch watch = { .extents = DICT_OF(uint64_t),
								.looks = 2 };
	scoped(kernel_symbols_free) struct kernel_symbols symbols = { 0 };
	FILE *file = fmemopen(kallsyms, strlen(kallsyms), "r");
	scoped(profile_free) struct profile profile;
	uint32_t locations[COUNT_OF(cases)];
	struct site sites[COUNT_OF(cases)];

	profile_init(&profile);
	watch_extent(&watch, (struct kernel_extent){ 0x5000, 0x200, 0, "disk", "" }, true);
	watch_extent(&watch, (struct kernel_extent){ 0x7000, 0x40, 1, "bpf", "bpf_prog_aa_live" },
		     true);
	watch_extent(&watch, (struct kernel_extent){ 0x7080, 0x40, 2, "bpf", "bpf_prog_bb_gone" },
		     false);
	watch_extent(&watch, (struct kernel_extent){ 0x8000, 0x40, 3, "bpf", "bpf_prog_dd_gone" },
		     false);
	watch_extent(&watch, (struct kernel_extent){ 0x8000, 0x40, 4, "bpf", "bpf_prog_cc_heir" },
		     true);
	for (size_t i = 0; i < COUNT_OF(cases); i++)
		sites[i] = (struct site){ { FILE_KERNEL, cases[i].address }, &locations[i] };
	assert_true(kernel_symbols_read(&symbols, file));
	assert_ok(kernel_resolve(&(struct kernel_source){ .watch = &watch, .symbols = &symbols },
				 (struct site_run){ sites, COUNT_OF(sites) }, &profile));
	fclose(file);
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		size_t lines;
		const struct profile_location *location =
			profile_location(&profile, locations[i], &lines);

		assert_string_equal(
			profile_string(&profile,
				       profile_function(&profile, location->lines->function)->name),
			cases[i].name);
		assert_string_equal(
			profile_string(&profile, profile_object(&profile, location->object)->path),
			cases[i].object);
	}
}

TEST(names_last_ten_minutes_however_many_are_added)
{
	scoped(name_cache_clear) struct name_cache cache = { .max_bytes = 64 * KIB };
	const struct frame first = { FILE_REAL, 0 };

	for (uint64_t minute = 0; minute <= 10; minute++) {
		name_cache_expire(&cache, SECOND + 60 * SECOND * minute);
		name_cache_put(&cache, &(struct frame){ FILE_REAL, minute }, BYTES(1));
		assert_int_equal(name_cache_get(&cache, &first).size, minute < 10);
	}
}

TEST(name_cache_is_bounded_and_holds_no_outdated_answer)
{
	scoped(name_cache_clear) struct name_cache cache = { .max_bytes = 64 * KIB };
	const struct frame one = { FILE_REAL, 1 }, other = { FILE_REAL, 2 };

	name_cache_put(&cache, &one, BYTES(1, 2));
	name_cache_put(&cache, &other, BYTES(3));
	name_cache_put(&cache, &other, BYTES(3));
	assert_int_equal(name_cache_get(&cache, &one).size, 2);
	assert_int_equal(*name_cache_get(&cache, &other).data, 3);
	assert_int_equal(name_cache_get(&cache, &(struct frame){ FILE_REAL | 1, 1 }).size, 0);
	name_cache_put(&cache, &other, BYTES(4));
	assert_int_equal(name_cache_get(&cache, &one).size, 0);
	assert_int_equal(*name_cache_get(&cache, &other).data, 4);
	for (uint64_t offset = 3; offset < 10000; offset++) {
		name_cache_put(&cache, &(struct frame){ FILE_REAL, offset }, BYTES(1, 2, 3));
		assert_true(cache.answers.cap + dict_bytes(&cache.places) <= cache.max_bytes);
	}
}

RUN_TESTS(T(name_cache_is_bounded_and_holds_no_outdated_answer),
	  T(names_last_ten_minutes_however_many_are_added), T(aliases_bounds_and_labels),
	  T(demangling), T(deep_names_are_read_up_to_a_bound),
	  T(kernel_addresses_get_their_name_or_none))
