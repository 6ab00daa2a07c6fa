/* The table's layout and the walk step, on made-up code and stacks. */
#include "laid_table.h"

#define CODE 0x400000
#define STACK 0x7000000

static struct segment segment = { CODE, 0, 1 << 24 };
static const segment_vec code = { &segment, 1, 1 };
static struct laid_table table;
static uint64_t memory[4096];

static bool read_memory(struct replay *replay, __u64 address, __u64 *value)
{
	(void)replay;
	if (address - STACK >= sizeof(memory))
		return false;
	*value = memory[(address - STACK) / 8];
	return true;
}

static enum stop find_mapping(struct replay *replay, __u64 address, struct mapping *mapping)
{
	*mapping = (struct mapping){ CODE, CODE + segment.size, CODE, FILE_REAL,
				     replay->walk.mapping.table };
	return address - CODE < segment.size ? WALK_ON : STOP_BAD_FRAME;
}

/* Function i is 16 bytes at CODE + 16 * (i + 1), and has one rule. */
static void lay_functions(const struct unwind_rule *rules, size_t count)
{
	scoped(builder_free) struct unwind_builder builder;

	builder_init(&builder, &code);
	for (size_t i = 0; i < count; i++) {
		assert_true(builder_begin(&builder, CODE + 16 * (i + 1), CODE + 16 * (i + 2)));
		builder_row(&builder, CODE + 16 * (i + 1), &rules[i]);
	}
	builder_seal(&builder);
	laid_free(&table);
	lay_table(&table, &builder);
	memset(memory, 0, sizeof(memory));
}

#define FUNCTIONS(...)                                       \
	lay_functions((struct unwind_rule[]){ __VA_ARGS__ }, \
		      COUNT_OF(((struct unwind_rule[]){ __VA_ARGS__ })))
#define IN(function) (CODE + 16 * ((function) + 1) + 8)
#define SLOT(index) (STACK + 8 * (index))
#define END ((struct unwind_rule){ .kind = RULE_END })

static enum stop walk_from(uint64_t pc, uint64_t fp)
{
	table.replay.read = read_memory;
	table.replay.map = find_mapping;
	table.replay.walk.stack.depth = 0;
	table.replay.walk.regs =
		(struct walk_regs){ .pc = pc, .at[REG_SP] = STACK, .at[REG_FP] = fp };
	return replay_walk(&table.replay);
}

static uint64_t frame_at(uint32_t index)
{
	assert_true(index < table.replay.walk.stack.depth);
	return CODE + table.replay.walk.stack.frames[index].offset;
}

TEST(table_finds_every_row_and_gap)
{
	scoped(builder_free) struct unwind_builder builder;
	static int32_t expected[1 << 20];
	uint64_t seed = 7;

	builder_init(&builder, &code);
	/* From a row at every byte to gaps of several buckets. */
	for (uint32_t at = 5000; at < COUNT_OF(expected) - 20000;
	     at += next_random(&seed) % 3 * 1500) {
		uint32_t end = at + 1 + next_random(&seed) % 4000,
			 spacing = 1 + next_random(&seed) % 4 * 40;

		assert_true(builder_begin(&builder, CODE + at, CODE + end));
		for (int32_t offset = 0; at < end; expected[at++] = offset) {
			if (!offset || next_random(&seed) % spacing == 0) {
				struct unwind_rule rule = plain_rule(
					REG_SP, offset = 8 + (int32_t)(next_random(&seed) % 900));

				builder_row(&builder, CODE + at, &rule);
			}
		}
	}
	builder_seal(&builder);
	laid_free(&table);
	lay_table(&table, &builder);
	for (uint32_t at = 0; at < COUNT_OF(expected); at++)
		assert_int_equal(laid_rule(&table, CODE + at).offset, expected[at]);
}

TEST(return_address_past_the_end_belongs_to_the_caller)
{
	FUNCTIONS(plain_rule(REG_SP, 8), END, plain_rule(REG_SP, 800));
	memory[0] = CODE + 16 * 3;
	assert_int_equal(walk_from(IN(0), 0), STOP_COMPLETE);
	assert_int_equal(frame_at(1), CODE + 16 * 3 - 1);
}

TEST(only_the_scheduler_ends_whole_without_a_goroutine)
{
	struct unwind_rule scheduler = plain_rule(REG_SP, 8);

	scheduler.kind = RULE_SCHEDULER;
	FUNCTIONS(scheduler, plain_rule(REG_SP, 8), { .kind = RULE_GOROUTINE });
	memory[0] = IN(2);
	assert_int_equal(walk_from(IN(0), 0), STOP_COMPLETE);
	assert_int_equal(table.replay.walk.stack.depth, 2);
	assert_int_equal(walk_from(IN(1), 0), STOP_UNREADABLE);
}

TEST(saved_frame_pointer_is_restored_for_the_caller)
{
	struct unwind_rule saves = plain_rule(REG_SP, 16);

	saves.how[TRACK_FP] = SAVED_AT_CFA;
	saves.at[TRACK_FP] = -16;
	FUNCTIONS(saves, plain_rule(REG_SP, 8), plain_rule(REG_FP, 16), END);
	memory[0] = SLOT(100);
	memory[1] = IN(1);
	memory[2] = IN(2);
	memory[101] = IN(3);
	assert_int_equal(walk_from(IN(0), 0xdead), STOP_COMPLETE);
	assert_int_equal(frame_at(3), IN(3) - 1);
}

TEST(third_register_is_restored_for_a_caller_whose_frame_it_holds)
{
	struct unwind_rule saves = plain_rule(REG_SP, 16), loses = plain_rule(REG_SP, 16);

	rule_save_at(&saves, TRACK_THIRD, -16);
	loses.how[TRACK_THIRD] = SAVED_LOST;
	FUNCTIONS(saves, loses, plain_rule(REG_THIRD, 16), END);
	memory[0] = SLOT(100);
	memory[1] = IN(2);
	memory[101] = IN(3);
	assert_int_equal(walk_from(IN(0), 0), STOP_COMPLETE);
	assert_int_equal(frame_at(2), IN(3) - 1);
	assert_int_equal(walk_from(IN(1), 0), STOP_UNSUPPORTED);
}

TEST(plt_stub_before_and_after_its_push)
{
	struct unwind_rule stub = plain_rule(REG_SP, 8);

	stub.kind = RULE_PLT;
	stub.addend = 11;
	FUNCTIONS(stub, END, END);
	memory[0] = IN(1);
	memory[1] = IN(2);
	assert_int_equal(walk_from(CODE + 16 + 10, 0), STOP_COMPLETE);
	assert_int_equal(frame_at(1), IN(1) - 1);
	assert_int_equal(walk_from(CODE + 16 + 11, 0), STOP_COMPLETE);
	assert_int_equal(frame_at(1), IN(2) - 1);
}

TEST(signal_frame_holds_the_registers_where_the_c_library_says)
{
	static const int gregs[REG_COUNT] = {
		13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7
	};

	for (unsigned int reg = 0; reg < REG_COUNT; reg++)
		assert_int_equal(signal_reg_offset(reg), 40 + 8 * gregs[reg]);
	FUNCTIONS(plain_rule(REG_SP, 8), { .kind = RULE_SIGNAL }, plain_rule(REG_DI, 8), END);
	memory[0] = IN(1);
	memory[1 + 5 + 8] = SLOT(200);	/* rdi */
	memory[1 + 5 + 15] = SLOT(190); /* rsp */
	memory[1 + 5 + 16] =
		CODE + 16 * 3; /* a function's first byte, which is no return address */
	memory[200] = IN(3);
	assert_int_equal(walk_from(IN(0), 0), STOP_COMPLETE);
	assert_int_equal(frame_at(2), CODE + 16 * 3);
}

TEST(each_way_to_fail_has_its_cause)
{
	FUNCTIONS(plain_rule(REG_SP, 8), plain_rule(REG_SP, 1 << 30), { .kind = RULE_UNSUPPORTED },
		  plain_rule(REG_SP, 0));
	memory[0] = 0x1234;
	assert_int_equal(walk_from(IN(0), 0), STOP_BAD_FRAME);
	assert_int_equal(table.replay.walk.stack.depth, 1);
	assert_int_equal(walk_from(IN(1), 0), STOP_UNREADABLE);
	assert_int_equal(walk_from(IN(2), 0), STOP_UNSUPPORTED);
	assert_int_equal(walk_from(IN(3), 0), STOP_BAD_FRAME);
	assert_int_equal(walk_from(IN(9), 0), STOP_NO_RULE);
	assert_int_equal(walk_from(IN(9), SLOT(8)), STOP_NO_RULE); /* a zero is no end to a guess */
	for (size_t i = 0; i < COUNT_OF(memory); i++)
		memory[i] = IN(0);
	assert_int_equal(walk_from(IN(0), 0), STOP_DEPTH);
	assert_int_equal(table.replay.walk.stack.depth, MAX_USER_FRAMES);
}

TEST(random_rules_and_stacks_end)
{
	uint64_t seed = 3;

	for (int round = 0; round < 3000; round++) {
		struct unwind_rule rules[8];

		for (size_t i = 0; i < sizeof(rules); i++)
			((uint8_t *)rules)[i] =
				next_random(&seed) % 3 ?
					next_random(&seed) % 8 *
						(i % 16 < 10 ? 8 * (i % 2 == 0) : 1) :
					0;
		lay_functions(rules, COUNT_OF(rules));
		for (size_t i = 0; i < 256; i++)
			memory[i] = next_random(&seed) % 2 ? IN(next_random(&seed) % 9) :
							     SLOT(next_random(&seed) % 256);
		assert_in_range(walk_from(IN(0), SLOT(4)), STOP_COMPLETE, STOP_BAD_FRAME);
	}
}

TEST(two_counters_do_not_cancel_in_a_hash)
{
	scoped(dict_free) struct dict hashes = { 0 };

	for (uint64_t a = 0; a < 256; a++)
		for (uint64_t b = 0; b < 256; b++)
			dict_add(&hashes, &(uint64_t){ hash_mix(a, b) }, sizeof(uint64_t));
	assert_int_equal(dict_count(&hashes), 256 * 256);
}

RUN_TESTS(T(table_finds_every_row_and_gap), T(return_address_past_the_end_belongs_to_the_caller),
	  T(saved_frame_pointer_is_restored_for_the_caller), T(plt_stub_before_and_after_its_push),
	  T(signal_frame_holds_the_registers_where_the_c_library_says),
	  T(each_way_to_fail_has_its_cause), T(random_rules_and_stacks_end),
	  T(two_counters_do_not_cancel_in_a_hash),
	  T(only_the_scheduler_ends_whole_without_a_goroutine),
	  T(third_register_is_restored_for_a_caller_whose_frame_it_holds))
