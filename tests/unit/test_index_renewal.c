/* What becomes of a binary's index when a parser has looked for a new debug file. */
#include "catalogue/binaries.h"
#include "unit.h"

#define ID (FILE_REAL | 1)
#define STAMP 3

static const struct naming_options options = { .index_dir = "." };
static struct binaries binaries;
static struct binary *binary;

static int set_up(void **state)
{
	(void)state;
	binaries = (struct binaries){ .files = DICT_OF(struct binary),
				      .options = &options,
				      .max_index_bytes = KIB };
	binary = binaries_enter(&binaries, ID, &(struct mapped_file){ .id = ID, .path = "/bin/a" });
	binary->state = BINARY_LOADED;
	binary->index = (struct binary_index){ .pieces = cursor_over("old", 3), .stamp = STAMP };
	return 0;
}

static int tear_down(void **state)
{
	(void)state;
	binaries_free(&binaries);
	return 0;
}

/* Stands in for the worker. Gives whether the old index still answers. */
static bool survives(enum job_status status, size_t output_bytes)
{
	static const char zeroes[KIB];
	struct job_result result = { .reply.status = status,
				     .output = cursor_over(zeroes, output_bytes),
				     .fds = { -1, -1, -1 } };
	const struct job *job;

	assert_ok(binaries_keep_indexed(&binaries, binary));
	assert_int_equal(binaries.jobs.waiting[true].len, 1);
	job = binaries.jobs.waiting[true].at[0];
	assert_ok(job->done(job, &result));
	return binary->index.pieces.size;
}

TEST(index_stays_if_nothing_is_new)
{
	assert_true(survives(JOB_DONE, 0));
	assert_int_equal(binary->index.stamp, STAMP);
}

TEST(index_goes_if_the_new_one_is_too_large)
{
	assert_false(survives(JOB_DONE, KIB));
}

TEST(index_goes_if_the_parser_fails)
{
	assert_false(survives(JOB_FAILED, 0));
}

TEST(index_goes_while_the_disk_is_full_and_is_made_anew_later)
{
	assert_false(survives(JOB_NOT_FOUND, 0));
	assert_false(binary->index.refused);
	assert_int_not_equal(binary->index.stamp, STAMP);
}

RUN_TESTS(FRESH(index_stays_if_nothing_is_new), FRESH(index_goes_if_the_new_one_is_too_large),
	  FRESH(index_goes_if_the_parser_fails),
	  FRESH(index_goes_while_the_disk_is_full_and_is_made_anew_later))
