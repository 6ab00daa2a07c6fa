/* Readers, with a made-up runtime that counts its namings, and children that only pose as one. */
#include "unit.h"

#include <sys/socket.h>
#include <sys/wait.h>

#include "base/io.h"
#include "binary/jobs.h"
#include "binary/reader.h"
#include "runtime/memory.h"

#define PROCESS 7

static struct jobs jobs;
static struct buffer last_answer;
static bool answered;

/* A frame's name is the number of the namings that are kept. Its offset is how much to keep. */
static void count_namings(const struct process_state *state, struct memory_cache *cache,
			  struct frame frame, struct buffer *frames)
{
	autofree uint32_t *key = calloc(1, sizeof(*key) + frame.offset);

	(void)state;
	*key = dict_count(cache->kept);
	buffer_u64(frames, dict_add(cache->kept, key, sizeof(*key) + frame.offset) + 1);
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's name for it */
const struct runtime *__wrap_runtime_of(uint32_t kind);
const struct runtime *__wrap_runtime_of(uint32_t kind)
{
	static const struct runtime counter = { .name_code = count_namings };

	(void)kind;
	return &counter;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void be_reader(int socket)
{
	reader_run(socket, -1);
}

static void stay_silent(int socket)
{
	(void)socket;
	pause();
}

static void talk_without_end(int socket)
{
	char message[1024];

	if (read(socket, message, sizeof(message)) <= 0)
		return;
	memset(message, 1, sizeof(message));
	while (write_all(socket, message, sizeof(message)))
		continue;
}

static void start(uint64_t process, void (*run)(int socket))
{
	int pair[2];
	pid_t child;

	assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair), 0);
	child = fork();
	assert_true(child >= 0);
	if (!child) {
		if (keep_only(&pair[1], 1))
			run(pair[1]);
		_exit(0);
	}
	close(pair[1]);
	readers_adopt(&jobs.readers, process, child, pair[0]);
}

static struct error *on_answer(void *context, uint64_t process, const struct cursor *answer)
{
	(void)context;
	assert_int_equal(process, PROCESS);
	answered = answer;
	last_answer.len = 0;
	if (answer)
		buffer_add(&last_answer, answer->data, answer->size);
	return NULL;
}

static bool ask(size_t frames, uint64_t bytes_to_keep)
{
	struct reader_request request = { PROCESS, .most_bytes = 4 * MIB, .done = on_answer };
	autovec struct buffer contents = { 0 };

	buffer_add(&contents, &(struct process_state){ 0 }, sizeof(struct process_state));
	buffer_u64(&contents, frames * sizeof(struct frame));
	for (size_t i = 0; i < frames; i++)
		buffer_add(&contents, &(struct frame){ .offset = bytes_to_keep },
			   sizeof(struct frame));
	buffer_block(&contents, NULL, 0);
	buffer_block(&request.block, contents.at, contents.len);
	return readers_ask(&jobs.readers, &request);
}

/* On a busy host a sound reader may miss its deadline, so that is moved away. */
static void wait_for_answer(void)
{
	jobs.readers.all.at->used += 3600 * SECOND;
	assert_true(jobs_have(&jobs, JOB_PROCESS));
	assert_ok(jobs_finish(&jobs, UINT64_MAX));
}

/* Gives the last frame's name. */
static uint64_t name(size_t frames, uint64_t bytes_to_keep)
{
	struct cursor names;
	uint64_t last = 0;

	assert_true(ask(frames, bytes_to_keep));
	wait_for_answer();
	assert_true(answered);
	names = buffer_cursor(&last_answer);
	for (names = cursor_block(&names); cursor_left(&names); frames--) {
		struct cursor block;

		cursor_bytes(&names, sizeof(struct frame));
		block = cursor_block(&names);
		last = cursor_u64(&block);
	}
	assert_int_equal(frames, 0);
	return last;
}

static int set_up(void **state)
{
	(void)state;
	jobs = (struct jobs){ 0 };
	answered = false;
	return 0;
}

static int tear_down(void **state)
{
	(void)state;
	jobs_free(&jobs);
	vec_free(&last_answer);
	while (wait(NULL) > 0)
		continue;
	return 0;
}

TEST(what_is_kept_lasts_until_it_is_too_large)
{
	start(PROCESS, be_reader);
	assert_int_equal(name(2, 0), 2);
	assert_int_equal(name(1, MIB), 3);
	assert_int_equal(name(2, 4 * MIB), 5);
	assert_int_equal(name(1, 0), 1);
	assert_true(readers_cpu_ns(&jobs.readers) > 0);
}

TEST(request_and_answer_may_be_larger_than_the_socket)
{
	start(PROCESS, be_reader);
	assert_int_equal(name(60000, 0), 60000);
}

TEST(endless_answer_ends_the_reader)
{
	start(PROCESS, talk_without_end);
	assert_true(ask(1, 0));
	wait_for_answer();
	assert_false(answered || readers_have(&jobs.readers, PROCESS));
}

TEST(silent_reader_blocks_nobody_and_is_killed)
{
	int status;

	start(PROCESS, stay_silent);
	assert_true(ask(60000, 0));
	assert_false(ask(1, 0));
	jobs.readers.all.at->used -= 2 * SECOND;
	assert_ok(jobs_finish(&jobs, UINT64_MAX));
	assert_false(answered || readers_have(&jobs.readers, PROCESS));
	assert_true(wait(&status) > 0 && WTERMSIG(status) == SIGKILL);
}

TEST(newcomer_gets_the_place_of_an_idle_reader_once_that_has_gone)
{
	for (uint64_t process = 0; process < MAX_READERS; process++) {
		assert_true(readers_make_room(&jobs.readers));
		start(process, stay_silent);
		vec_last(&jobs.readers.all)->used += 3600 * SECOND;
	}
	assert_false(readers_make_room(&jobs.readers));
	jobs.readers.all.at[PROCESS].used = 0;
	assert_true(readers_make_room(&jobs.readers));
	assert_false(readers_have(&jobs.readers, PROCESS));
	start(MAX_READERS, be_reader);
	assert_false(readers_have(&jobs.readers, MAX_READERS));
	assert_true(wait(NULL) > 0 && wait(NULL) > 0);
	start(MAX_READERS, be_reader);
	assert_true(readers_have(&jobs.readers, MAX_READERS));
}

RUN_TESTS(FRESH(what_is_kept_lasts_until_it_is_too_large),
	  FRESH(request_and_answer_may_be_larger_than_the_socket),
	  FRESH(endless_answer_ends_the_reader), FRESH(silent_reader_blocks_nobody_and_is_killed),
	  FRESH(newcomer_gets_the_place_of_an_idle_reader_once_that_has_gone))
