/* Walks that wait for a table, from the kernel side's records to the raw profile. */
#include "made_up.h"
#include "mock_maps.h"
#include "sampler/deferred.h"
#include "unwind/builder.h"

#define STACK 0x7000000
#define CODE_BYTES 4096
#define FRAME_WORDS 4
#define BASE(file) (((file)&0xff) << 24)
#define DEFERRED_ID 12345

static struct program program;
static struct deferred deferred;
/* The stack as copy() has scanned it. A test may change it before it is sent. */
static struct deferred_record record;

static int set_up(void **state)
{
	world_set_up(state);
	mock_program(&program);
	assert_ok(binaries_connect(&world.binaries, &program, 4 * MIB));
	memset(&deferred, 0, sizeof(deferred));
	deferred.binaries = &world.binaries;
	deferred.processes = &world.processes;
	deferred.max_bytes = MIB;
	return 0;
}

static int tear_down(void **state)
{
	deferred_free(&deferred);
	return world_tear_down(state);
}

static void install(uint64_t file, enum table_state state, struct cursor table)
{
	struct binary *binary = binaries_find(&world.binaries, file);

	binaries_install(&world.binaries, binary, state, table);
	assert_false(binary_is_starved(binary));
	assert_ok(deferred_resume(&deferred, 0));
}

/* The program's main is the thread's entry. Every other frame has the same size. */
static void load(uint64_t file)
{
	const struct unwind_rule plain = plain_rule(REG_SP, 8 * FRAME_WORDS);
	const segment_vec code = { &(struct segment){ 0, 0, CODE_BYTES }, 1, 1 };
	const uint64_t entry = frame_of("main").offset;
	scoped(builder_free) struct unwind_builder builder;
	autovec struct buffer table = { 0 };

	builder_init(&builder, &code);
	assert_true(builder_begin(&builder, 1, CODE_BYTES));
	builder_row(&builder, 1, &plain);
	builder_row(&builder, entry, &(struct unwind_rule){ .kind = RULE_END });
	builder_row(&builder, entry + FUNCTION_BYTES, &plain);
	builder_seal(&builder);
	assert_true(builder_emit(&builder, &table));
	install(file, TABLE_READY, buffer_cursor(&table));
}

/* Fills @record as the kernel side would for a thread that is in @words. */
static void copy(const char *words)
{
	const struct stack *stack = stack_of(words);
	uint64_t users = 0;

	memset(&record, 0, sizeof(record));
	record.start = record.regs.at[REG_SP] = STACK;
	record.key.task.pid = 7;
	for (uint64_t file = APP; file <= INTERPRETER; file++)
		record.mappings[record.mapping_count++] =
			(struct mapping){ BASE(file), BASE(file) + CODE_BYTES, BASE(file), file,
					  binaries_table(&world.binaries, file) };
	for (uint32_t i = 0; i < stack->depth; i++) {
		const struct frame *frame = &stack->frames[i];
		uint64_t address = BASE(frame->file) + frame->offset;

		if (frame->file == FILE_KERNEL)
			record.kernel[record.kernel_depth++] = frame->offset + (i > 0);
		else if (!users++)
			record.regs.pc = address;
		else
			record.words[record.word_count++] =
				((users - 1) * FRAME_WORDS - 1) << COPY_VALUE_BITS | (address + 1);
	}
	record.end = STACK + users * FRAME_WORDS * 8;
}

/* The words from @first up to @end. Only the last part has the members that count. */
static void send_part(struct raw_profile *raw, uint8_t part, uint32_t first, uint32_t end,
		      uint64_t samples)
{
	static struct deferred_record sent;

	memset(&sent, 0, sizeof(sent));
	if (end == record.word_count)
		sent = record;
	sent.cpu = record.cpu;
	sent.part = part;
	sent.last = end == record.word_count;
	sent.word_count = end - first;
	memcpy(sent.words, record.words + first, sent.word_count * sizeof(*sent.words));
	assert_ok(deferred_add(&deferred,
			       cursor_over(&sent, offsetof(struct deferred_record, words) +
							  sent.word_count * sizeof(*sent.words)),
			       raw, (struct amount){ .count = samples, .weight = samples }));
}

static void send_copy(uint64_t samples)
{
	send_part(&world.raw, 0, 0, record.word_count, samples);
}

static void defer(const char *words, uint64_t samples)
{
	copy(words);
	send_copy(samples);
}

/* In @words, |N stands for an anchor in the Nth user frame. */
static void send_interpreted(uint32_t cpu, const char *words, enum stop stop)
{
	static struct interpreted found;
	const struct stack *stack = stack_of(words);

	found = (struct interpreted){ RECORD_INTERPRETED, cpu, stack->depth, stop, { { 0 } } };
	send_functions(&world.raw, stack);
	for (uint32_t i = 0; i < stack->depth; i++) {
		found.frames[i] = stack->frames[i];
		if (found.frames[i].file == FILE_RUN_END)
			found.frames[i] = (struct frame){
				FILE_ANCHOR, STACK + (found.frames[i].offset * FRAME_WORDS + 1) * 8
			};
	}
	assert_ok(deferred_add_interpreted(
		&deferred, cursor_over(&found, offsetof(struct interpreted, frames) +
						       found.count * sizeof(struct frame))));
}

static bool is_waiting(void)
{
	return deferred_waits_for(&deferred, &world.raw);
}

TEST(walk_whose_tables_have_come_meanwhile_ends_at_once)
{
	copy("f lib:g h main");
	load(APP);
	load(LIBRARY);
	send_copy(3);
	assert_false(is_waiting());
	assert_int_equal(deferred.finished, 1);
	assert_named("f lib:g h main = 3");
}

TEST(walk_waits_for_each_of_its_tables_in_turn)
{
	defer("f lib:g h main", 1);
	load(INTERPRETER);
	load(APP);
	assert_true(is_waiting());
	assert_int_equal(world.raw.samples, 0);
	load(LIBRARY);
	assert_false(is_waiting());
	assert_ok(deferred_resume(&deferred, 0));
	assert_ok(deferred_resume(&deferred, UINT64_MAX));
	assert_int_equal(deferred.finished, 1);
	assert_int_equal(deferred.bytes, 0);
	assert_named("f lib:g h main = 1");
}

TEST(table_frees_only_the_walks_that_wait_for_it)
{
	defer("lib:a main", 1);
	defer("b main", 2);
	defer("lib:c main", 4);
	defer("b main", 8);
	load(APP);
	assert_named("b main = 10");
	load(LIBRARY);
	assert_named("lib:a main = 1, lib:c main = 4");
}

TEST(deferred_sample_joins_those_that_the_kernel_side_counted)
{
	copy("k:copy k:read+15 f main");
	record.key.task = key_of("").task;
	send_copy(1);
	count(key_of("k:copy k:read+15 f main"), 2);
	load(APP);
	assert_named("k:copy k:read f main = 3");
}

TEST(walk_that_expires_keeps_what_it_has)
{
	load(APP);
	defer("k:read f lib:g main", 1);
	assert_ok(deferred_resume(&deferred, 1));
	assert_true(is_waiting());
	assert_ok(deferred_resume(&deferred, UINT64_MAX));
	assert_false(is_waiting());
	assert_named("k:read f lib:g [truncated] = 1");
	assert_int_equal(world.stops[STOP_NO_TABLE], 1);
}

TEST(only_walks_from_before_the_time_expire)
{
	uint64_t between;

	defer("old main", 1);
	between = now_ns() + 1;
	while (now_ns() < between)
		continue;
	defer("young main", 1);
	assert_ok(deferred_resume(&deferred, between));
	load(APP);
	assert_named("old [truncated] = 1, young main = 1");
}

TEST(walk_is_counted_in_the_interval_of_its_sample)
{
	scoped(raw_profile_free) struct raw_profile ended;

	raw_profile_init(&ended);
	copy("lib:old main");
	send_part(&ended, 0, 0, record.word_count, 1);
	defer("rt:young main", 2);
	load(APP);
	assert_true(deferred_waits_for(&deferred, &ended));
	load(LIBRARY);
	assert_false(deferred_waits_for(&deferred, &ended));
	load(INTERPRETER);
	assert_string_equal(named_in(&ended), "lib:old main = 1");
	assert_named("rt:young main = 2");
}

TEST(interval_waits_on_only_for_a_file_that_is_being_loaded)
{
	scoped(raw_profile_free) struct raw_profile ended;

	raw_profile_init(&ended);
	copy("lib:old main");
	send_part(&ended, 0, 0, record.word_count, 1);
	defer("young main", 1);
	binaries_find(&world.binaries, APP)->state = BINARY_LOADING;
	assert_false(deferred_waits_for_load(&deferred, &ended));
	binaries_find(&world.binaries, LIBRARY)->state = BINARY_LOADING;
	assert_true(deferred_waits_for_load(&deferred, &ended));
}

TEST(full_backlog_truncates_and_loses_nothing)
{
	load(APP);
	defer("lib:kept main", 1);
	deferred.max_bytes = deferred.bytes;
	defer("lib:refused main", 2);
	defer("needs_no_room main", 4);
	assert_int_equal(deferred.bytes, deferred.max_bytes);
	load(LIBRARY);
	defer("rt:room_again main", 8);
	load(INTERPRETER);
	assert_named("lib:kept main = 1, lib:refused [truncated] = 2, needs_no_room main = 4, "
		     "rt:room_again main = 8");
}

TEST(file_without_a_table_ends_the_wait)
{
	load(APP);
	defer("f lib:g main", 1);
	defer("f rt:g main", 2);
	install(LIBRARY, TABLE_READY, cursor_over(NULL, 0));
	install(INTERPRETER, TABLE_NOT_ELF, cursor_over(NULL, 0));
	assert_named("f jit:[jit] [truncated] = 2, f lib:g [truncated] = 1");
	assert_int_equal(world.stops[STOP_NO_RULE], 3);
}

TEST(walk_beyond_the_copy_lacked_a_table)
{
	load(APP);
	copy("f g h main");
	record.end = STACK + (2 * FRAME_WORDS - 1) * 8;
	send_copy(1);
	record.end += 8;
	send_copy(2);
	assert_named("f g [truncated] = 1, f g h [truncated] = 2");
	assert_int_equal(world.stops[STOP_NO_TABLE], 3);
}

TEST(word_that_was_not_copied_is_no_caller_and_no_end)
{
	load(APP);
	copy("f g main");
	record.word_count--;
	send_copy(1);
	/* Some mappings are missing, so it may have been a good address. */
	record.partial = true;
	send_copy(2);
	record.partial = record.word_count = 0;
	send_copy(4);
	assert_named("f [truncated] = 4, f g [truncated] = 3");
	assert_int_equal(world.stops[STOP_BAD_FRAME], 5);
	assert_int_equal(world.stops[STOP_NO_TABLE], 2);
}

TEST(kernel_stack_that_filled_its_buffer_is_truncated)
{
	autovec struct buffer words = { 0 };

	load(APP);
	for (int i = 0; i < MAX_KERNEL_FRAMES; i++)
		buffer_text(&words, "k:f ");
	buffer_text(&words, "main");
	defer(buffer_string(&words), 1);
	defer(words.at + strlen("k:f "), 2);
	named();
	assert_int_equal(world.stops[STOP_KERNEL_STACK], 1);
	assert_int_equal(world.stops[STOP_COMPLETE], 2);
}

TEST(parts_of_two_cpus_are_kept_apart)
{
	static const char *const stacks[] = { "a b c main", "x y z main" };

	for (uint8_t part = 0; part < 3; part++) {
		assert_false(is_waiting());
		for (uint32_t i = 0; i < 2; i++) {
			copy(stacks[i]);
			record.cpu = 70 * (1 - i);
			send_part(&world.raw, part, part, part + 1, 1 + i);
		}
	}
	load(APP);
	assert_named("a b c main = 1, x y z main = 2");
}

TEST(parts_whose_last_was_lost_are_dropped)
{
	load(APP);
	copy("a b c main");
	send_part(&world.raw, 0, 0, 2, 1);
	defer("x y main", 2);
	defer("z main", 4);
	assert_ok(deferred_resume(&deferred, UINT64_MAX));
	assert_named("x y main = 2, z main = 4");
}

TEST(interpreted_frames_wait_with_their_walk)
{
	load(APP);
	send_interpreted(0, "py:key |0 py:b py:a |2", STOP_COMPLETE);
	send_interpreted(1, "py:other_cpu |0", STOP_COMPLETE);
	copy("k:fault rt:PyEval sort rt:PyEval main");
	record.interpreted = true;
	send_copy(1);
	send_interpreted(0, "py:later", STOP_INTERPRETER);
	send_copy(2);
	load(INTERPRETER);
	assert_named("k:fault py:key sort py:b py:a main = 1, k:fault py:later [truncated] = 2");
	assert_int_equal(world.stops[STOP_INTERPRETER], 2);
}

TEST(interpreted_frames_go_only_to_a_walk_that_asks_for_them)
{
	load(APP);
	send_interpreted(0, "py:left_over |0", STOP_COMPLETE);
	defer("f main", 1);
	assert_named("f main = 1");
}

TEST(walk_of_a_wait_gives_its_id_a_stack_and_counts_nothing)
{
	copy("k:__schedule f main");
	record.key.stack = DEFERRED_ID;
	record.key.waiting = record.key.deferred = true;
	send_copy(1000);
	count(record.key, 5);
	load(APP);
	assert_int_equal(world.raw.samples, 5);
	assert_named("k:__schedule f main = 5");
}

static void assert_malformed(struct error *error)
{
	assert_true(error && strstr(error->message, "malformed"));
	error_free(error);
}

TEST(malformed_records_are_refused)
{
	const size_t head = offsetof(struct deferred_record, words);
	const struct amount one = { .count = 1, .weight = 1 };

	copy("main");
	assert_malformed(deferred_add(&deferred, cursor_over(&record, head - 1), &world.raw, one));
	assert_malformed(deferred_add_interpreted(&deferred, cursor_over(&record, 8)));
	assert_malformed(deferred_add_interpreted(
		&deferred, cursor_over(&record, sizeof(struct interpreted) + 1)));
	record.cpu = UINT32_MAX;
	assert_malformed(deferred_add(&deferred, cursor_over(&record, head), &world.raw, one));
	assert_malformed(deferred_add_interpreted(&deferred, cursor_over(&record, head)));
	assert_named("");
}

RUN_TESTS(FRESH(walk_whose_tables_have_come_meanwhile_ends_at_once),
	  FRESH(walk_waits_for_each_of_its_tables_in_turn),
	  FRESH(table_frees_only_the_walks_that_wait_for_it),
	  FRESH(deferred_sample_joins_those_that_the_kernel_side_counted),
	  FRESH(walk_that_expires_keeps_what_it_has), FRESH(only_walks_from_before_the_time_expire),
	  FRESH(walk_is_counted_in_the_interval_of_its_sample),
	  FRESH(interval_waits_on_only_for_a_file_that_is_being_loaded),
	  FRESH(full_backlog_truncates_and_loses_nothing),
	  FRESH(file_without_a_table_ends_the_wait), FRESH(walk_beyond_the_copy_lacked_a_table),
	  FRESH(word_that_was_not_copied_is_no_caller_and_no_end),
	  FRESH(kernel_stack_that_filled_its_buffer_is_truncated),
	  FRESH(parts_of_two_cpus_are_kept_apart), FRESH(parts_whose_last_was_lost_are_dropped),
	  FRESH(interpreted_frames_wait_with_their_walk),
	  FRESH(interpreted_frames_go_only_to_a_walk_that_asks_for_them),
	  FRESH(walk_of_a_wait_gives_its_id_a_stack_and_counts_nothing),
	  FRESH(malformed_records_are_refused))
