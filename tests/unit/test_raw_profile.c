/* What comes out of the raw profile for what went in. made_up.h has the words. */
#include "made_up.h"

#define CONTAINER "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define POD "01234567-89ab-cdef-0123-456789abcdef"
#define SLOT (UINT64_C(1) << SLOT_SHIFT)
#define DEFERRED_ID 12345

#define set_up world_set_up
#define tear_down world_tear_down

static void send_stack(uint64_t id, const char *words)
{
	const struct stack *stack = stack_of(words);

	raw_profile_add_stack(&world.raw, id,
			      cursor_over(stack->frames, stack->depth * sizeof(struct frame)));
}

static struct sample_key raw_key(uint64_t stack, const char *leaf)
{
	return (struct sample_key){ .stack = stack, .leaf = frame_of(leaf), .stop = STOP_COMPLETE };
}

static const char *label(uint32_t sample, const char *key)
{
	const char *value =
		profile_label(&world.profile, profile_sample(&world.profile, sample)->labels, key);

	return value ? value : "(none)";
}

TEST(empty_raw_profile_gives_an_empty_profile)
{
	key_of("f main");
	assert_named("");
}

TEST(equal_keys_add_up_and_weights_are_in_periods)
{
	const struct sample_key key = key_of("f main");

	world.period = 1000;
	raw_profile_add_count(&world.raw, &key,
			      (struct amount){ .count = 2, .weight = 2, .events = 30 });
	raw_profile_add_count(&world.raw, &key,
			      (struct amount){ .count = 1ULL << 40, .weight = 5, .events = 4 });
	assert_int_equal(world.raw.samples, (1ULL << 40) + 2);
	assert_named("f main = 1099511627778");
	assert_int_equal(profile_total(&world.profile).weight, 7000);
	assert_int_equal(profile_total(&world.profile).events, 34);
}

TEST(one_stack_serves_every_leaf)
{
	send_stack(1, "first g main");
	count(raw_key(1, "a"), 1);
	count(raw_key(1, "b"), 2);
	count(raw_key(1, "b+1"), 4);
	assert_named("a g main = 1, b g main = 6");
}

TEST(stack_may_come_late_and_twice)
{
	count(raw_key(1, "a"), 1);
	send_stack(1, "a g main");
	send_stack(2, "a h main");
	send_stack(1, "a g main");
	count(raw_key(2, "a"), 2);
	assert_named("a g main = 1, a h main = 2");
}

TEST(stack_of_one_frame_or_none_needs_no_record)
{
	count(key_of("main"), 1);
	count(key_of(""), 2);
	count(key_in(&world.raw, "", STOP_32_BIT), 4);
	assert_named("= 2, [truncated] = 4, main = 1");
}

TEST(sample_whose_stack_never_came_is_missing_from_the_books)
{
	count(raw_key(1, "a"), 5);
	count(key_of("f main"), 2);
	assert_int_equal(world.raw.samples, 7);
	assert_named("f main = 2");
	assert_memory_equal(world.stops, ((uint64_t[STOP_COUNT]){ [STOP_COMPLETE] = 2 }),
			    sizeof(world.stops));
}

TEST(each_stop_is_counted_and_all_but_one_are_marked)
{
	char expected[64];

	for (enum stop stop = STOP_COMPLETE; stop < STOP_COUNT; stop++)
		count(key_in(&world.raw, "f main", stop), 1U << stop);
	snprintf(expected, sizeof(expected), "f main = 2, f main [truncated] = %u",
		 (1U << STOP_COUNT) - 4);
	assert_named(expected);
	for (enum stop stop = STOP_COMPLETE; stop < STOP_COUNT; stop++)
		assert_int_equal(world.stops[stop], 1U << stop);
}

TEST(frames_in_no_known_file_have_stand_ins)
{
	const struct frame frames[] = {
		{ FILE_UNKNOWN, 0 }, { FILE_VDSO_32, 1 }, { FILE_REAL | 99, 2 }, { LIBRARY, 3 }
	};

	binaries_find(&world.binaries, LIBRARY)->state = BINARY_UNUSABLE;
	for (size_t i = 0; i < COUNT_OF(frames); i++)
		count((struct sample_key){ .leaf = frames[i], .stop = STOP_COMPLETE }, 1U << i);
	assert_named("[unknown] = 5, [vdso32] = 2, lib:? = 8");
}

TEST(deepest_stack_has_room_for_both_marks)
{
	autovec struct buffer words = { 0 }, expected = { 0 };
	struct sample_key key;

	for (int i = 0; i < MAX_FRAMES; i++)
		buffer_printf(&words, "f%d ", i % 7);
	key = key_in(&world.raw, buffer_string(&words), STOP_DEPTH);
	key.waiting = world.raw.marks_waits = true;
	count(key, 1);
	buffer_printf(&expected, "[off-cpu] %s[truncated] = 1", words.at);
	assert_named(buffer_string(&expected));
}

TEST(batches_of_any_size_keep_each_count_with_its_stack)
{
	static const size_t sizes[] = { 0, 1, DICT_BATCH - 1, DICT_BATCH, DICT_BATCH + 1, 1000 };
	static struct sample_key keys[1000];
	static struct amount amounts[1000];

	for (size_t round = 0; round < COUNT_OF(sizes); round++) {
		autovec struct buffer expected = { 0 };
		char words[32];

		for (size_t i = 0; i < sizes[round]; i++) {
			snprintf(words, sizeof(words), "f%02zu g%02zu main", i / 30, i % 30);
			keys[i] = key_of(words);
			amounts[i] = (struct amount){ .count = i + 1, .weight = i + 1 };
			buffer_printf(&expected, "%s%s = %zu", i ? ", " : "", words, i + 1);
		}
		raw_profile_add_counts(&world.raw, keys, amounts, sizes[round]);
		assert_named(buffer_string(&expected));
	}
}

TEST(labels_tell_the_task_and_its_cgroup)
{
	static const char path[] = "/kubepods/pod" POD "/" CONTAINER;
	struct sample_key key = key_of("f main");

	key.task = (struct task_key){ .cgroup = 3, .pid = 10, .tid = 11, .process = "server" };
	memcpy(key.task.thread, "sixteen-bytes-ab", NAME_SIZE);
	count(key, 1);
	raw_profile_add_cgroup(&world.raw, 3, path);
	raw_profile_add_cgroup(&world.raw, 3, "/renamed");
	assert_named("f main = 1");
	assert_string_equal(label(0, "process"), "server");
	assert_string_equal(label(0, "thread"), "sixteen-bytes-ab");
	assert_string_equal(label(0, "pid"), "10");
	assert_string_equal(label(0, "tid"), "11");
	assert_string_equal(label(0, "cgroup"), path);
	assert_string_equal(label(0, "container"), CONTAINER);
	assert_string_equal(label(0, "pod"), POD);
	assert_string_equal(label(0, "host"), "web1");
}

TEST(threads_with_one_stack_stay_apart)
{
	struct sample_key key = key_of("f main");

	for (uint32_t i = 0; i < 4; i++) {
		key.task.tid = 1 + i % 2;
		count(key, 1U << i);
	}
	assert_named("f main = 10, f main = 5");
	for (uint32_t id = 0; id < 2; id++) {
		assert_string_equal(label(id, "tid"),
				    profile_amount(&world.profile, id)->count == 5 ? "1" : "2");
		assert_string_equal(label(id, "cgroup"), "(none)");
	}
}

TEST(idle_threads_are_one_process)
{
	struct sample_key key = key_of("k:idle");

	key.task = (struct task_key){ .process = "swapper/3", .thread = "swapper/3" };
	count(key, 1);
	named();
	assert_string_equal(label(0, "process"), "swapper");
	assert_string_equal(label(0, "thread"), "swapper/3");
	key.task.pid = 9;
	count(key, 1);
	named();
	assert_string_equal(label(0, "process"), "swapper/3");
}

TEST(waits_are_marked_only_beside_cpu_time)
{
	for (int marks = 0; marks < 2; marks++) {
		struct sample_key key = key_of("f main");

		world.raw.marks_waits = marks;
		count(key, 1);
		key.waiting = true;
		count(key, 2);
		assert_named(marks ? "[off-cpu] f main = 2, f main = 1" : "f main = 3");
	}
}

static const struct sample_key deferred_id = { .stack = DEFERRED_ID,
					       .deferred = true,
					       .waiting = true };

TEST(deferred_id_takes_the_first_stack_and_stop)
{
	count(deferred_id, 1);
	raw_profile_add_deferred(&world.raw, DEFERRED_ID, stack_of("f g"), STOP_NO_RULE);
	raw_profile_add_deferred(&world.raw, DEFERRED_ID, stack_of("other main"), STOP_COMPLETE);
	count(deferred_id, 2);
	assert_named("f g [truncated] = 3");
	assert_int_equal(world.stops[STOP_NO_RULE], 3);
}

TEST(wait_without_its_stack_keeps_its_time)
{
	count(deferred_id, 4);
	assert_named("[truncated] = 4");
	assert_int_equal(world.stops[STOP_NOT_WALKED], 4);
}

TEST(carried_wait_outlives_its_interval)
{
	struct raw_profile first, second;
	struct sample_key key;

	raw_profile_init(&first);
	raw_profile_init(&second);
	key_in(&first, "left behind", STOP_COMPLETE);
	key = key_in(&first, "k:sleep rt:PyEval main py:b+2 py:a |1", STOP_COMPLETE);
	key.waiting = true;
	key.task.cgroup = 3;
	raw_profile_add_cgroup(&first, 3, "/service");
	count_in(&first, key, 100);
	raw_profile_carry(&second, &first, &key);
	raw_profile_carry(&second, &first, &key);
	raw_profile_free(&first);
	raw_profile_carry(&world.raw, &second, &key);
	raw_profile_free(&second);
	count(key, 5);
	assert_named("k:sleep py:b+2 py:a main = 5");
	assert_string_equal(label(0, "cgroup"), "/service");
}

TEST(deferred_id_is_carried_once_it_has_its_stack)
{
	scoped(raw_profile_free) struct raw_profile first;

	raw_profile_init(&first);
	raw_profile_carry(&world.raw, &first, &deferred_id);
	raw_profile_add_deferred(&first, DEFERRED_ID, stack_of("f g"), STOP_DEPTH);
	raw_profile_carry(&world.raw, &first, &deferred_id);
	count(deferred_id, 5);
	assert_named("f g [truncated] = 5");
	assert_int_equal(world.stops[STOP_DEPTH], 5);
}

TEST(memory_follows_distinct_stacks_and_not_samples)
{
	size_t bytes;
	char words[32];

	count(key_of("f rt:PyEval main py:a |1"), 1);
	bytes = raw_profile_bytes(&world.raw);
	for (int i = 0; i < 5000; i++)
		count(key_of("f rt:PyEval main py:a |1"), 1);
	assert_int_equal(raw_profile_bytes(&world.raw), bytes);
	for (int i = 0; i < 5000; i++) {
		snprintf(words, sizeof(words), "f g%d main", i);
		count(key_of(words), 1);
	}
	assert_true(raw_profile_bytes(&world.raw) > bytes + 5000 * sizeof(struct frame));
}

/* Times are in slots from eight before the present, which have passed on any host that has booted.
 */
static uint64_t slot_at(unsigned int slot)
{
	static uint64_t first;

	first = first ? first : now_ns() / SLOT - 8;
	return first + slot;
}

/* What a jitdump would have told. The process has ended, so no file is read. */
static void generate(uint64_t process, unsigned int slot, uint64_t address, const char *name)
{
	const struct code_entry entry = { address, 0x10, slot_at(slot) * SLOT + SLOT / 2, 0 };
	struct runtime_process *known = dict_put(&world.processes.all, &process, sizeof(process));
	autovec struct buffer entries = { 0 };

	known->reading.who.pid = process;
	known->reading.root = known->reading.file = -1;
	known->ended = true;
	known->last_seen = known->last_used = known->last_read = known->last_tried =
		known->read_began = now_ns();
	code_entry_write(&entries, &entry, &(struct code_frame){ name, "", 0, 0 }, 1);
	assert_true(code_map_add(&known->map, buffer_cursor(&entries),
				 (struct time_span){ 0, now_ns() }, false));
}

static void count_generated(uint64_t process, unsigned int slot, const char *words,
			    uint64_t samples)
{
	struct sample_key key = key_of(words);

	key.process = process;
	key.slot = slot_at(slot);
	count(key, samples);
}

TEST(generated_code_of_many_slots_is_one_sample)
{
	generate(1, 0, 0x1000, "inner");
	generate(1, 0, 0x2000, "outer");
	generate(1, 0, 0x3000, "outer");
	for (unsigned int slot = 1; slot < 7; slot++)
		count_generated(1, slot,
				slot % 2 ? "jit:100f jit:2000 main" : "jit:1000 jit:3000 main", 1);
	count_generated(1, 2, "f jit:1000 main", 7);
	assert_named("f jit:inner main = 7, jit:inner jit:outer main = 6");
}

TEST(reused_address_has_the_name_of_its_time)
{
	generate(1, 0, 0x1000, "old");
	generate(1, 3, 0x1000, "new");
	for (unsigned int slot = 1; slot < 6; slot++) {
		count_generated(1, slot, "jit:1000 main", 1U << slot);
		count_generated(1, slot, "f jit:1000 main", 1U << slot);
	}
	assert_named("f jit:[jit] main = 8, f jit:new main = 48, f jit:old main = 6, "
		     "jit:[jit] main = 8, jit:new main = 48, jit:old main = 6");
}

TEST(one_address_in_two_processes_has_two_names)
{
	generate(1, 0, 0x1000, "first");
	generate(2, 0, 0x1000, "second");
	for (uint64_t process = 1; process <= 3; process++)
		count_generated(process, 1, "jit:1000 main", process);
	count_generated(1, 1, "jit:1010 main", 10);
	assert_named("jit:[jit] main = 13, jit:first main = 1, jit:second main = 2");
}

#define MANY_PLACES 1500

static size_t merged_count(void)
{
	raw_profile_merge_slots(&world.raw, &world.processes);
	return dict_count(&world.raw.counts);
}

static void count_places(uint64_t process, unsigned int slot)
{
	char words[64];

	for (int place = 0; place < MANY_PLACES; place++) {
		snprintf(words, sizeof(words), "jit:%x jit:1000 main", 0x10000 + place);
		count_generated(process, slot, words, 1U << slot);
	}
}

TEST(memory_of_generated_code_follows_stacks_and_not_slots)
{
	generate(1, 0, 0x1000, "outer");
	for (unsigned int slot = 6; slot; slot--)
		count_places(1, slot);
	assert_int_equal(merged_count(), MANY_PLACES);
	assert_named("jit:[jit] jit:outer main = 189000");
}

TEST(slots_are_not_merged_across_a_change_of_name)
{
	generate(1, 0, 0x1000, "old");
	generate(1, 2, 0x1000, "new");
	generate(1, 4, 0x1000, "old");
	for (unsigned int slot = 1; slot < 7; slot++)
		count_places(1, slot);
	assert_true(merged_count() < (size_t)6 * MANY_PLACES);
	assert_named("jit:[jit] jit:[jit] main = 30000, jit:[jit] jit:new main = 12000, "
		     "jit:[jit] jit:old main = 147000");
}

TEST(change_of_name_that_is_told_after_a_merge_gives_no_wrong_one)
{
	generate(1, 0, 0x1000, "old");
	for (unsigned int slot = 1; slot < 7; slot++)
		count_places(1, slot);
	assert_int_equal(merged_count(), MANY_PLACES);
	generate(1, 3, 0x1000, "new");
	assert_named("jit:[jit] jit:[jit] main = 189000");
}

TEST(slots_wait_until_the_map_has_been_read)
{
	struct runtime_process *process;

	generate(1, 0, 0x1000, "outer");
	process = dict_value(&world.processes.all, 0);
	process->ended = false;
	process->last_read = slot_at(4) * SLOT + 1;
	for (unsigned int slot = 1; slot < 7; slot++)
		count_places(1, slot);
	assert_int_equal(merged_count(), 4 * MANY_PLACES);
}

RUN_TESTS(FRESH(memory_of_generated_code_follows_stacks_and_not_slots),
	  FRESH(slots_are_not_merged_across_a_change_of_name),
	  FRESH(change_of_name_that_is_told_after_a_merge_gives_no_wrong_one),
	  FRESH(slots_wait_until_the_map_has_been_read),
	  FRESH(empty_raw_profile_gives_an_empty_profile),
	  FRESH(equal_keys_add_up_and_weights_are_in_periods), FRESH(one_stack_serves_every_leaf),
	  FRESH(stack_may_come_late_and_twice), FRESH(stack_of_one_frame_or_none_needs_no_record),
	  FRESH(sample_whose_stack_never_came_is_missing_from_the_books),
	  FRESH(each_stop_is_counted_and_all_but_one_are_marked),
	  FRESH(frames_in_no_known_file_have_stand_ins),
	  FRESH(deepest_stack_has_room_for_both_marks),
	  FRESH(batches_of_any_size_keep_each_count_with_its_stack),
	  FRESH(labels_tell_the_task_and_its_cgroup), FRESH(threads_with_one_stack_stay_apart),
	  FRESH(idle_threads_are_one_process), FRESH(waits_are_marked_only_beside_cpu_time),
	  FRESH(deferred_id_takes_the_first_stack_and_stop),
	  FRESH(wait_without_its_stack_keeps_its_time), FRESH(carried_wait_outlives_its_interval),
	  FRESH(deferred_id_is_carried_once_it_has_its_stack),
	  FRESH(memory_follows_distinct_stacks_and_not_samples),
	  FRESH(generated_code_of_many_slots_is_one_sample),
	  FRESH(reused_address_has_the_name_of_its_time),
	  FRESH(one_address_in_two_processes_has_two_names))
