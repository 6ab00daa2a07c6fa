/* Takes the worker's place, so that no input forks, and so that its answers can be fuzzed. */
#include "binary/worker.h"

#include <sys/socket.h>

#include "base/io.h"
#include "fuzz.h"

static struct cursor load_answer, other_answer;

void fuzz_set_answers(struct cursor load, struct cursor other)
{
	load_answer = load;
	other_answer = other;
}

struct error *worker_start(struct worker *worker, const struct naming_options *options)
{
	*worker = (struct worker){ .socket = -1, .options = options };
	return NULL;
}

struct error *worker_revive(__attribute__((unused)) struct worker *worker)
{
	return NULL;
}

uint64_t worker_cpu_ns(struct worker *worker)
{
	return worker->cpu_ns;
}

struct error *worker_submit(__attribute__((unused)) struct worker *worker,
			    const struct job_request *request,
			    __attribute__((unused)) const int fds[JOB_FD_REPLY], int *reply)
{
	struct cursor answer = request->kind == JOB_LOAD ? load_answer : other_answer;
	scoped(fuzz_file_close) struct fuzz_file file = fuzz_file_of(answer);
	const struct job_reply head = { .status = answer.size ? JOB_DONE : JOB_FAILED,
					.id = request->mapped.id };
	int pair[2] = { -1, -1 };
	bool sent = !socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair) &&
		    message_send(pair[1], &head, sizeof(head), (int[]){ file.fd, -1, -1 },
				 JOB_REPLY_FDS);

	assert(sent);
	close_fd(&pair[1]);
	*reply = pair[0];
	return NULL;
}

void worker_stop(__attribute__((unused)) struct worker *worker)
{
}
