/* When binaries and their descriptors are let go, by a clock that only the test moves. */
#include <fcntl.h>

#include "mock_maps.h"
#include "sampler/state.h"
#include "unwind/builder.h"

#define INTERVAL (60 * SECOND)
#define FORGET_AFTER 10 /* intervals */
#define POOL (4 * MIB)
#define A (FILE_REAL | 1)
#define B (FILE_REAL | 2)
#define C (FILE_REAL | 3)

static struct sampler sampler;
static struct binaries binaries;
static struct interval interval;
static struct sampler_settings settings = { .forget_after = FORGET_AFTER * INTERVAL,
					    .max_memory = 512 * MIB };
static uint64_t clock_now;

int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
	(void)clock_id;
	*tp = (struct timespec){ (time_t)(clock_now / SECOND), (long)(clock_now % SECOND) };
	return 0;
}

static int set_up(void **state)
{
	(void)state;
	clock_now = SECOND;
	memset(&sampler, 0, sizeof(sampler));
	sampler.settings = &settings;
	binaries = (struct binaries){ .files = DICT_OF(struct binary), .max_bytes = MIB };
	sampler.binaries = &binaries;
	sampler.current = &interval;
	sampler.current->started = now_ns();
	mock_program(&sampler.program);
	assert_ok(binaries_connect(&binaries, &sampler.program, POOL));
	return 0;
}

static int tear_down(void **state)
{
	(void)state;
	binaries_free(&binaries);
	return 0;
}

/* NULL once userspace has forgotten it. */
static struct binary *binary(uint64_t id)
{
	return binaries_find(&binaries, id);
}

/* The same for the kernel side. */
static const struct known_file *published(uint64_t id)
{
	return in_map(MAP_FILES, id);
}

/* Not 0 while the kernel side will not announce the file again. */
static __u64 *announced(uint64_t id)
{
	return &sampler.program.seen[id % sampler.program.seen_slots];
}

static struct binary *enter(uint64_t id, enum binary_state state)
{
	struct mapped_file mapped = { .id = id };
	struct binary *entered;

	snprintf(mapped.path, sizeof(mapped.path), "/bin/%u", (unsigned int)id);
	entered = binaries_enter(&binaries, id, &mapped);
	entered->state = state;
	*announced(id) = id;
	return entered;
}

/* Its table, if it has any @bytes, is all @content. */
static void install(struct binary *loaded, size_t bytes, int content)
{
	const struct table_header header = { 0, 0, 1, bytes / 4 };
	autofree char *table = malloc(sizeof(header) + bytes);

	memset(mempcpy(table, &header, sizeof(header)), content, bytes);
	binaries_install(&binaries, loaded, TABLE_READY,
			 cursor_over(table, bytes ? sizeof(header) + bytes : 0));
}

static struct binary *load(uint64_t id, size_t dict_bytes)
{
	struct binary *loaded = enter(id, BINARY_LOADED);

	install(loaded, dict_bytes, (int)id);
	return loaded;
}

static void fail_to_load(uint64_t id)
{
	install(enter(id, BINARY_UNUSABLE), 0, 0);
	binary(id)->failed_at = now_ns();
}

static void give_symbols(struct binary *loaded, size_t bytes)
{
	autofree char *symfile = malloc(bytes);

	memset(symfile, (int)loaded->id, bytes);
	loaded->symfile = cursor_over(blobs_keep(&binaries.bytes, symfile, bytes), bytes);
}

/* Lets @count intervals pass, each with samples in the binaries of @used, which ends with a 0. */
static void pass(unsigned int count, const uint64_t *used)
{
	while (count--) {
		uint64_t began = sampler.current->started;

		clock_now += INTERVAL;
		sampler.current->started = now_ns();
		clock_now += MILLISECOND;
		for (const uint64_t *id = used; *id; id++)
			binaries_use(&binaries, binary(*id));
		clock_now += MILLISECOND;
		binaries_release(&binaries, sampler.current->started);
		assert_ok(
			binaries_evict(&binaries, began, interval.started, settings.forget_after));
	}
}

#define IN(...) ((const uint64_t[]){ __VA_ARGS__, 0 })
#define IDLE ((const uint64_t[]){ 0 })

TEST(idle_binary_goes_in_two_steps)
{
	load(A, 3 * MIB);
	load(B, KIB);
	pass(FORGET_AFTER - 1, IN(B));
	assert_non_null(published(A));
	assert_int_equal(*announced(A), A);

	pass(1, IN(B));
	assert_null(published(A));
	assert_int_equal(*announced(A), 0);
	/* A walk that is under way may still read its table. */
	assert_non_null(binary(A));
	assert_int_equal(binaries_table(&binaries, A).state, TABLE_READY);
	assert_false(tables_have_room(&binaries.tables, 2 * MIB));
	assert_int_equal(binaries.evicted, 0);

	*announced(A) = A;
	pass(1, IN(B));
	assert_null(binary(A));
	assert_int_equal(*announced(A), 0);
	assert_int_equal(binaries_table(&binaries, A).state, TABLE_PENDING);
	assert_true(tables_have_room(&binaries.tables, 3 * MIB));
	assert_int_equal(binaries.evicted, 1);
	assert_non_null(published(B));
}

TEST(sample_between_the_steps_saves_it)
{
	struct unwind_table table;

	load(A, KIB);
	table = published(A)->table;
	pass(FORGET_AFTER, IDLE);
	assert_null(published(A));
	pass(1, IN(A));
	pass(FORGET_AFTER - 1, IDLE);
	assert_non_null(published(A));
	assert_memory_equal(&published(A)->table, &table, sizeof(table));
	assert_int_equal(binaries.evicted, 0);
}

TEST(binary_stays_until_the_interval_that_forgot_it_is_named)
{
	uint64_t ended;

	load(A, KIB);
	pass(FORGET_AFTER - 1, IDLE);
	/* Naming is two intervals behind, and the second of them has samples in it. */
	ended = clock_now;
	clock_now += 2 * INTERVAL;
	assert_ok(binaries_evict(&binaries, ended - INTERVAL, ended, settings.forget_after));
	assert_null(published(A));
	assert_ok(binaries_evict(&binaries, ended, ended + INTERVAL, settings.forget_after));
	assert_non_null(binary(A));
	binaries_use(&binaries, binary(A));
	assert_non_null(published(A));
}

TEST(vdso_and_what_is_being_loaded_stay)
{
	load(FILE_VDSO, KIB);
	enter(A, BINARY_LOADING);
	enter(B, BINARY_UNSEEN);
	enter(C, BINARY_UNSEEN);
	pass(FORGET_AFTER, IDLE);
	binary(B)->state = BINARY_LOADING;
	pass(FORGET_AFTER, IDLE);
	assert_non_null(published(FILE_VDSO));
	assert_non_null(binary(A));
	assert_non_null(binary(B));
	assert_null(binary(C));
}

TEST(what_a_forgotten_binary_shared_stays)
{
	const struct binary *kept;

	install(enter(A, BINARY_LOADED), 3 * MIB, 7);
	install(enter(B, BINARY_LOADED), 3 * MIB, 7);
	give_symbols(binary(A), 100 * KIB);
	give_symbols(binary(B), KIB);
	binary(A)->build_id = binary(B)->build_id = blobs_keep(&binaries.bytes, "b1d", 3);
	pass(FORGET_AFTER + 1, IN(B));
	assert_null(binary(A));
	kept = binary(B);
	assert_string_equal(kept->path, "/bin/2");
	assert_string_equal(kept->build_id, "b1d");
	assert_int_equal(kept->symfile.data[KIB - 1], 2);
	assert_in_range(binaries.bytes.bytes, KIB, 2 * KIB);
	assert_false(tables_have_room(&binaries.tables, 2 * MIB));

	pass(FORGET_AFTER + 1, IDLE);
	assert_int_equal(binaries.bytes.bytes, 0);
	assert_true(tables_have_room(&binaries.tables, POOL));
}

TEST(layout_of_an_interpreter_goes_with_the_second_step)
{
	enter(A, BINARY_LOADED)->runtime =
		(struct runtime_info){ .kind = RUNTIME_PYTHON, .walkable = true };
	install(binary(A), KIB, 1);
	pass(FORGET_AFTER, IDLE);
	assert_non_null(in_map(MAP_RUNTIMES, A));
	pass(1, IDLE);
	assert_null(in_map(MAP_RUNTIMES, A));
}

TEST(binary_without_a_table_gets_the_room_of_an_idle_one)
{
	load(A, 3 * MIB);
	load(C, KIB);
	pass(1, IN(A, C));
	assert_true(binary_is_starved(load(B, 2 * MIB)));
	/* What was named at a cut counts as used in the interval that began there. */
	pass(2, IN(B, C));
	assert_null(published(A));
	assert_non_null(published(B));
	pass(1, IN(B, C));
	assert_null(binary(A));
	assert_null(published(B));
	/* Its samples do not save it, as it must be loaded anew. */
	pass(1, IN(B, C));
	assert_null(binary(B));
	assert_false(binary_is_starved(load(B, 2 * MIB)));
	assert_non_null(published(C));
}

TEST(binary_without_symbols_is_loaded_anew_once_they_would_fit)
{
	give_symbols(load(A, KIB), 600 * KIB);
	load(B, KIB)->lacks_symbols = 600 * KIB;
	pass(3 * FORGET_AFTER, IN(A, B));
	assert_int_equal(binaries.evicted, 0);
	pass(4, IN(B));
	assert_null(binary(A));
	assert_null(binary(B));
}

TEST(starved_binary_that_is_idle_takes_no_room)
{
	load(A, 3 * MIB);
	load(B, 2 * MIB);
	pass(2, IN(A));
	pass(FORGET_AFTER - 3, IDLE);
	assert_non_null(published(A));
}

TEST(crowding_shortens_the_wait_once)
{
	load(A, KIB);
	load(B, KIB);
	pass(2, IDLE);
	binaries.crowded = true;
	pass(1, IN(B));
	assert_null(published(A));
	pass(FORGET_AFTER - 1, IDLE);
	assert_non_null(published(B));
}

TEST(crowding_asks_for_a_cut_but_not_at_once)
{
	load(A, 3 * MIB);
	clock_now += INTERVAL / 2;
	assert_false(sampler_needs_cut(&sampler));
	pass(1, IN(A));
	load(B, 2 * MIB);
	clock_now += 9 * SECOND;
	assert_false(sampler_needs_cut(&sampler));
	clock_now += SECOND;
	assert_true(sampler_needs_cut(&sampler));
	pass(1, IN(A, B));
	clock_now += INTERVAL / 2;
	assert_false(sampler_needs_cut(&sampler));
}

TEST(three_quarters_of_the_map_of_files_are_a_crowd)
{
	clock_now += INTERVAL / 2;
	for (uint64_t i = 0; i < MAX_FILES * 3 / 4; i++)
		enter(A + i, BINARY_UNSEEN);
	assert_false(sampler_needs_cut(&sampler));
	enter(A + MAX_FILES, BINARY_UNSEEN);
	assert_true(sampler_needs_cut(&sampler));
	pass(3, IN(A));
	assert_int_equal(binaries.evicted, MAX_FILES * 3 / 4);
	assert_string_equal(binary(A)->path, "/bin/1");
}

TEST(failed_load_is_tried_three_more_times)
{
	for (unsigned int wait = FORGET_AFTER; wait <= 100 * FORGET_AFTER; wait *= 10) {
		fail_to_load(A);
		pass(wait - 1, IN(A));
		assert_int_equal(binary(A)->state, BINARY_UNUSABLE);
		assert_non_null(published(A));
		pass(1, IN(A));
		assert_int_equal(binary(A)->state, BINARY_UNSEEN);
		assert_null(published(A));
		assert_int_equal(*announced(A), 0);
	}
	fail_to_load(A);
	clock_now += 10000 * settings.forget_after;
	pass(1, IN(A));
	assert_int_equal(binary(A)->state, BINARY_UNUSABLE);
}

TEST(failed_naming_is_tried_again_and_keeps_the_table)
{
	load(A, KIB)->symbols_only = true;
	binary(A)->failed_at = now_ns();
	pass(FORGET_AFTER - 1, IN(A));
	assert_true(binary(A)->symbols_only);
	pass(1, IN(A));
	assert_false(binary(A)->symbols_only);
	assert_int_equal(binary(A)->state, BINARY_LOADED);
	assert_non_null(published(A));
}

static void hold(struct binary *held, int fds[2])
{
	assert_int_equal(pipe(fds), 0);
	held->fd = fds[0];
	held->root = fds[1];
	held->held_since = now_ns();
}

static int count_open(const int fds[2])
{
	return (fcntl(fds[0], F_GETFD) >= 0) + (fcntl(fds[1], F_GETFD) >= 0);
}

TEST(old_descriptors_are_closed_and_wanted_again)
{
	int old[2], young[2];

	hold(load(A, KIB), old);
	clock_now++;
	hold(load(B, KIB), young);
	load(C, KIB);
	binaries_release(&binaries, now_ns());
	assert_int_equal(count_open(old), 0);
	assert_true(published(A)->wanted);
	assert_int_equal(count_open(young), 2);
	assert_false(published(B)->wanted);
	assert_false(published(C)->wanted);
}

TEST(descriptors_that_naming_has_taken_are_wanted_again_at_once)
{
	load(A, KIB)->held_since = now_ns();
	binaries_release(&binaries, now_ns());
	assert_true(published(A)->wanted);
}

TEST(descriptors_of_a_withdrawn_binary_do_not_bring_it_back)
{
	int fds[2];

	load(A, KIB);
	load(B, KIB);
	pass(FORGET_AFTER, IDLE);
	hold(binary(A), fds);
	binaries_release(&binaries, now_ns() + 1);
	assert_int_equal(count_open(fds), 0);
	assert_null(published(A));
	hold(binary(B), fds);
	assert_ok(binaries_evict(&binaries, now_ns(), now_ns(), settings.forget_after));
	assert_int_equal(count_open(fds), 0);
}

RUN_TESTS(FRESH(idle_binary_goes_in_two_steps), FRESH(sample_between_the_steps_saves_it),
	  FRESH(vdso_and_what_is_being_loaded_stay), FRESH(what_a_forgotten_binary_shared_stays),
	  FRESH(binary_stays_until_the_interval_that_forgot_it_is_named),
	  FRESH(layout_of_an_interpreter_goes_with_the_second_step),
	  FRESH(binary_without_a_table_gets_the_room_of_an_idle_one),
	  FRESH(binary_without_symbols_is_loaded_anew_once_they_would_fit),
	  FRESH(starved_binary_that_is_idle_takes_no_room), FRESH(crowding_shortens_the_wait_once),
	  FRESH(crowding_asks_for_a_cut_but_not_at_once),
	  FRESH(three_quarters_of_the_map_of_files_are_a_crowd),
	  FRESH(failed_load_is_tried_three_more_times),
	  FRESH(failed_naming_is_tried_again_and_keeps_the_table),
	  FRESH(old_descriptors_are_closed_and_wanted_again),
	  FRESH(descriptors_that_naming_has_taken_are_wanted_again_at_once),
	  FRESH(descriptors_of_a_withdrawn_binary_do_not_bring_it_back))
