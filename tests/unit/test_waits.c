/* From the beginnings and ends of waits to microseconds in the raw profile. Times are in those too.
 */
#include "made_up.h"
#include "mock_maps.h"
#include "sampler/waits.h"

#define US 1000
#define WINDOW 100000 /* the time for which a weight holds */

static struct waits waits;
static key_vec carried;

static int set_up(void **state)
{
	world_set_up(state);
	mock_program(&(struct program){ 0 });
	waits_init(&waits, 0, MAP_WAITERS);
	return 0;
}

static int tear_down(void **state)
{
	waits_free(&waits);
	vec_free(&carried);
	return world_tear_down(state);
}

static void note(struct wait_record record)
{
	assert_ok(waits_note(&waits, cursor_over(&record, sizeof(record)), &world.raw));
}

/* A wait that the kernel side has in its map, and has not told of. */
static struct wait_record untold(uint64_t task, uint64_t since, uint32_t weight)
{
	const struct wait_record wait = {
		.waiter_key = task,
		.waiter = { .since = since * US, .weight = weight, .limit = WINDOW * US },
		.key.task.tid = task,
	};

	bpf_map_update_elem(MAP_WAITERS, &task, &wait.waiter, BPF_ANY);
	return wait;
}

static struct wait_record walked(struct wait_record wait, const char *words)
{
	wait.type = RECORD_WAIT_BEGUN;
	wait.key = key_of(words);
	wait.key.task.tid = wait.waiter_key;
	wait.key.waiting = true;
	wait.waiter.state = WAIT_WALKED;
	note(wait);
	return wait;
}

static struct wait_record begin(uint64_t task, uint64_t since, const char *words)
{
	return walked(untold(task, since, 1), words);
}

static void end_at_ns(struct wait_record wait, uint64_t now)
{
	wait.type = RECORD_WAIT_ENDED;
	wait.now = now;
	/* The key of an end is whatever the CPU had last, but for its labels.
	 */
	wait.key = (struct sample_key){ .stack = 99,
					.leaf = frame_of("stale"),
					.task = wait.key.task };
	note(wait);
}

static void end(struct wait_record wait, uint64_t now)
{
	end_at_ns(wait, now * US);
}

/* Ends the interval as the sampler does, and gives what it holds. */
static const char *cut(uint64_t time)
{
	struct raw_profile next;
	const char *text;

	raw_profile_init(&next);
	carried.len = 0;
	assert_ok(waits_cut(&waits, time * US, &world.raw, &carried));
	vec_each(key, &carried)
		raw_profile_carry(&next, &world.raw, key);
	text = named_in(&world.raw);
	raw_profile_free(&world.raw);
	world.raw = next;
	return text;
}

#define assert_cut(time, expected) assert_string_equal(cut(time), expected)

TEST(each_wait_is_charged_to_the_stack_of_its_beginning)
{
	const struct wait_record a = begin(1, 100, "read main"), b = begin(2, 110, "lock main");

	end(a, 130);
	end(begin(1, 140, "read main"), 145);
	end(b, 310);
	assert_cut(1000, "lock main = 200, read main = 35");
	assert_int_equal(profile_total(&world.profile).weight, 235);
	assert_int_equal(carried.len, 0);
	assert_cut(2000, "");
}

TEST(each_wait_is_a_sample_but_an_idle_thread_adds_no_chance)
{
	begin(1, 100, "pause main");
	end(begin(2, 100, "read main"), 130);
	end(walked(untold(2, 200, 10), "read main"), 204);
	end(begin(2, 600000, "read main"), 900000);
	cut(1000000);
	assert_int_equal(profile_total(&world.profile).events, 4);
	assert_int_equal(profile_total(&world.profile).squares,
			 1 + 30 * 30 + 40 * 40 + 300000ULL * 300000);
}

TEST(time_is_rounded_to_the_nearest_microsecond)
{
	end_at_ns(begin(1, 100, "a"), 100 * US + 499);
	end_at_ns(begin(2, 100, "b"), 100 * US + 500);
	end_at_ns(begin(3, 100, "c"), 102 * US + 499);
	end(begin(4, 100, "d"), 100);
	end(begin(5, 100, "e"), 90);
	assert_cut(1000, "b = 1, c = 2");
}

TEST(open_wait_is_charged_once_in_each_interval)
{
	const struct wait_record wait = begin(1, 100, "sleep main");

	assert_cut(1000, "sleep main = 900");
	assert_cut(1000, "");
	assert_cut(3000, "sleep main = 2000");
	end(wait, 3500);
	assert_cut(4000, "sleep main = 500");
	assert_cut(5000, "");
}

TEST(rounding_does_not_add_up_over_cuts)
{
	const struct wait_record wait = begin(1, 100, "sleep");

	for (uint64_t i = 1; i <= 100; i++)
		assert_ok(waits_cut(&waits, 100 * US + i * 1600, &world.raw, &carried));
	end(wait, 260);
	assert_named("sleep = 160");
}

TEST(records_that_cross_a_cut_invent_no_time)
{
	const struct wait_record early = begin(1, 100, "early"), late = begin(2, 1010, "late main");

	assert_cut(1000, "early = 900");
	end(early, 990);
	end(late, 1050);
	assert_cut(2000, "late main = 40");
}

TEST(weight_holds_up_to_its_limit)
{
	end(walked(untold(1, 100, 8), "short"), 110);
	end(walked(untold(2, 100, 8), "to_the_limit"), 100 + WINDOW);
	walked(untold(3, 100, 8), "long");
	assert_cut(100 + 3 * WINDOW, "long = 1000000, short = 80, to_the_limit = 800000");
	assert_cut(100 + 4 * WINDOW, "long = 100000");
}

TEST(wait_that_was_not_chosen_counts_only_past_its_limit)
{
	end(untold(1, 100, 0), 100 + WINDOW);
	assert_cut(WINDOW + 200, "");
	end(untold(1, 2 * WINDOW, 0), 3 * WINDOW + 7);
	walked(untold(2, 2 * WINDOW, 0), "found_asleep");
	assert_cut(3 * WINDOW + 9, "[truncated] = 7, found_asleep = 9");
}

TEST(unwalked_wait_keeps_its_thread_and_time)
{
	world.raw.marks_waits = true;
	end(untold(42, 100, 1), 160);
	assert_cut(1000, "[off-cpu] [truncated] = 60");
	assert_int_equal(world.stops[STOP_NOT_WALKED], 60);
	assert_string_equal(
		profile_label(&world.profile, profile_sample(&world.profile, 0)->labels, "tid"),
		"42");
}

TEST(second_walk_replaces_the_stack_and_charges_nothing_twice)
{
	struct wait_record wait = begin(1, 100, "poor");

	wait = walked(wait, "better main");
	assert_cut(1000, "better main = 900");
	wait = walked(wait, "best main");
	end(wait, 1200);
	assert_cut(2000, "best main = 200");
}

TEST(records_of_an_earlier_wait_leave_the_present_one_alone)
{
	const struct wait_record earlier = begin(1, 100, "earlier");

	end(earlier, 150);
	begin(1, 200, "present");
	end(walked(earlier, "late_walk"), 160);
	assert_cut(1000, "earlier = 50, present = 800");
}

TEST(walk_that_its_end_overtook_is_closed_at_no_length)
{
	const struct wait_record wait = begin(1, 100, "a");

	end(wait, 150);
	end(walked(wait, "late_walk"), 100);
	assert_cut(1000, "a = 50");
}

TEST(end_that_overtakes_the_only_walk_stays_with_its_thread)
{
	struct wait_record wait = untold(1, 100, 1);

	wait.waiter.state = WAIT_WALKED;
	end(wait, 150);
	end(walked(wait, "late_walk"), 100);
	assert_cut(1000, "[truncated] = 50");
	assert_int_equal(waits.charged, 50);
	assert_int_equal(waits.ended, 50);
}

TEST(repeated_end_counts_once)
{
	const struct wait_record wait = begin(1, 100, "a");

	end(wait, 150);
	end(wait, 170);
	assert_cut(1000, "a = 50");
}

TEST(next_wait_replaces_one_whose_end_was_lost)
{
	begin(1, 100, "lost");
	assert_cut(1000, "lost = 900");
	begin(1, 1500, "next");
	assert_cut(2000, "next = 500");
}

TEST(short_waits_are_left_out_and_the_rest_count_whole)
{
	struct wait_record growing;

	waits.min_block = 100 * US;
	end(begin(1, 100, "short"), 199);
	end(begin(2, 100, "just"), 200);
	end(walked(untold(3, 100, 50), "short_and_frequent"), 199);
	end(untold(4, 100, 1), 199);
	growing = begin(5, 950, "growing");
	assert_cut(1000, "just = 100");
	end(growing, 1100);
	assert_cut(2000, "growing = 150");
}

TEST(nothing_counts_after_the_end_of_the_run)
{
	const struct wait_record ends = begin(1, 100, "ends");

	begin(2, 200, "stays");
	waits.until = 1000 * US;
	end(ends, 1500);
	end(begin(3, 1100, "after"), 1200);
	end(untold(4, 990, 1), 1200);
	assert_cut(5000, "[truncated] = 10, ends = 900, stays = 800");
}

TEST(waits_that_the_kernel_side_has_ended_are_dropped)
{
	autovec u64_vec ended = { 0 };

	begin(1, 100, "asleep");
	begin(2, 100, "running");
	begin(3, 100, "exited");
	begin(4, 100, "in_another_wait");
	untold(2, 0, 1);
	bpf_map_delete_elem(MAP_WAITERS, &(uint64_t){ 3 });
	untold(4, 500, 0);
	assert_ok(waits_find_ended(&waits, &ended));
	waits_drop(&waits, &ended);
	assert_cut(1000, "asleep = 900");
}

TEST(records_still_in_the_ring_are_not_dropped)
{
	const struct wait_record a = begin(1, 100, "a");
	autovec u64_vec ended = { 0 };
	struct wait_record next;

	begin(2, 100, "lost");
	untold(1, 0, 1);
	next = untold(2, 600, 1);
	assert_ok(waits_find_ended(&waits, &ended));
	end(a, 400);
	walked(next, "next");
	waits_drop(&waits, &ended);
	assert_cut(1000, "a = 300, next = 400");
}

TEST(time_of_many_threads_adds_up_over_many_cuts)
{
	struct wait_record open[50] = { 0 };
	uint64_t seed = 9, asleep = 0, expected = 0, total = 0;

	for (uint64_t now = 1; now <= 5000; now++) {
		struct wait_record *wait = &open[next_random(&seed) % COUNT_OF(open)];

		expected += asleep;
		if (wait->waiter_key) {
			end(*wait, now);
			wait->waiter_key = 0;
			asleep--;
		} else {
			*wait = begin(1 + (wait - open), now, now % 2 ? "a main" : "b main");
			asleep++;
		}
		if (now % 250)
			continue;
		cut(now);
		total += world.stops[STOP_COMPLETE];
		assert_int_equal(total, expected);
		assert_int_equal(carried.len, asleep);
	}
}

RUN_TESTS(FRESH(each_wait_is_charged_to_the_stack_of_its_beginning),
	  FRESH(each_wait_is_a_sample_but_an_idle_thread_adds_no_chance),
	  FRESH(time_is_rounded_to_the_nearest_microsecond),
	  FRESH(open_wait_is_charged_once_in_each_interval),
	  FRESH(rounding_does_not_add_up_over_cuts), FRESH(records_that_cross_a_cut_invent_no_time),
	  FRESH(weight_holds_up_to_its_limit),
	  FRESH(wait_that_was_not_chosen_counts_only_past_its_limit),
	  FRESH(unwalked_wait_keeps_its_thread_and_time),
	  FRESH(second_walk_replaces_the_stack_and_charges_nothing_twice),
	  FRESH(records_of_an_earlier_wait_leave_the_present_one_alone),
	  FRESH(walk_that_its_end_overtook_is_closed_at_no_length),
	  FRESH(end_that_overtakes_the_only_walk_stays_with_its_thread),
	  FRESH(repeated_end_counts_once), FRESH(next_wait_replaces_one_whose_end_was_lost),
	  FRESH(short_waits_are_left_out_and_the_rest_count_whole),
	  FRESH(nothing_counts_after_the_end_of_the_run),
	  FRESH(waits_that_the_kernel_side_has_ended_are_dropped),
	  FRESH(records_still_in_the_ring_are_not_dropped),
	  FRESH(time_of_many_threads_adds_up_over_many_cuts))
