/* How long a load may take. The test answers in a broker's place, and moves times instead of
 * waiting. */
#include <sys/socket.h>

#include "base/io.h"
#include "catalogue/binaries.h"
#include "unit.h"

#define ID 1000

static const struct naming_options options;
static struct binaries binaries;
static struct job *job;
static int broker;

static int set_up(void **state)
{
	(void)state;
	assert_ok(binaries_init(&binaries, &options, NULL));
	return 0;
}

static int tear_down(void **state)
{
	(void)state;
	binaries_free(&binaries);
	close_fd(&broker);
	return 0;
}

static void ask(uint64_t id)
{
	assert_ok(binaries_load(&binaries, &(struct mapped_file){ .id = id, .path = "/huge" }, -1,
				-1));
}

static void begin(uint64_t id, uint64_t ago)
{
	job_vec *queue = &binaries.jobs.waiting[!id];
	int pair[2];

	ask(id);
	assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair), 0);
	job = queue->at[--queue->len];
	job->socket = pair[0];
	job->started = now_ns() - ago;
	broker = pair[1];
	assert_true(vec_push(&binaries.jobs.running, job));
}

static bool is_loading(void)
{
	assert_ok(jobs_step(&binaries.jobs, NULL, 0, 0));
	return binaries_find(&binaries, ID)->state == BINARY_LOADING;
}

static void say_large(void)
{
	const struct job_reply reply = { JOB_LARGE, ID, .more_time = MAX_MORE_TIME };

	assert_true(message_send(broker, &reply, sizeof(reply), NULL, 0));
}

TEST(last_seconds_count_from_the_end_of_sampling)
{
	begin(ID, 10 * SECOND);
	jobs_hurry_loads(&binaries.jobs);
	assert_true(is_loading());
	binaries.jobs.loads_hurried_since -= 5 * SECOND;
	assert_false(is_loading());
}

TEST(large_file_has_more_time)
{
	begin(ID, 21 * SECOND);
	say_large();
	assert_true(is_loading());
	assert_true(is_loading());
	job->started -= MAX_MORE_TIME;
	jobs_hurry_loads(&binaries.jobs);
	assert_false(is_loading());
}

TEST(sample_in_a_large_guess_starts_no_second_load)
{
	begin(0, 0);
	say_large();
	assert_true(is_loading());
	ask(ID);
	assert_int_equal(binaries.jobs.waiting[0].len, 0);
	close_fd(&broker);
	assert_false(is_loading());
}

RUN_TESTS(FRESH(last_seconds_count_from_the_end_of_sampling), FRESH(large_file_has_more_time),
	  FRESH(sample_in_a_large_guess_starts_no_second_load))
