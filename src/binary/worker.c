#include "binary/worker.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/fork.h"
#include "base/io.h"
#include "binary/broker.h"
#include "binary/debuginfod.h"
#include "host/proc.h"
#include "host/sandbox.h"

#define STUCK_AFTER (5 * SECOND)

/* Waiting for the brokers, rather than ignoring them, adds their CPU time to ours. */
static void reap_brokers(int number)
{
	int saved = errno; /* NOLINT(bugprone-signal-handler): errno is safe to use */

	(void)number;
	while (waitpid(-1, NULL, WNOHANG) > 0)
		continue;
	errno = saved;
}

static _Noreturn void serve(int socket, const struct worker *worker)
{
	struct job_request request;
	int fds[JOB_REQUEST_FDS];
	pid_t self = getpid();

	if (!become_helper("stacktally-work", &socket, 1) ||
	    signal(SIGCHLD, reap_brokers) == SIG_ERR ||
	    (worker->options->max_heap && !limit_heap(worker->options->max_heap)) ||
	    (worker->restarts && !proc_unmap_bpf()))
		_exit(1);
	while (message_receive(socket, &request, sizeof(request), fds, JOB_REQUEST_FDS)) {
		/* If the fork fails, the reply's socket closes unanswered, which fails the job. */
		if (!fork()) {
			close(socket);
			if (die_with(self) && signal(SIGCHLD, SIG_DFL) != SIG_ERR)
				broker_run(&request, fds, worker->options);
			_exit(0);
		}
		for (int i = 0; i < JOB_REQUEST_FDS; i++)
			close_fd(&fds[i]);
	}
	_exit(0);
}

static struct error *spawn(struct worker *worker)
{
	TRY(fork_with_socket("the worker", &worker->pid, &worker->socket));
	if (!worker->pid)
		serve(worker->socket, worker);
	if (fcntl(worker->socket, F_SETFL, O_NONBLOCK))
		return error_os(errno, "set up the worker's socket");
	return NULL;
}

struct error *worker_start(struct worker *worker, const struct naming_options *options)
{
	*worker = (struct worker){ .socket = -1, .options = options };
	if (options->debuginfod)
		TRY(debuginfod_load());
	return spawn(worker);
}

static bool look_at(const struct worker *worker, struct process *process)
{
	autoclose int folder = worker->pid ? proc_open(worker->pid, "") : -1;

	return folder >= 0 && proc_stat(folder, process);
}

/* One that only waits for a CPU is not stuck, and a new one would wait as long. */
static bool is_well(const struct worker *worker)
{
	struct pollfd polled = { .fd = worker->socket };
	struct process process;
	int unread = 0;

	if (!worker->pid || poll(&polled, 1, 0) > 0)
		return false;
	return now_ns() - worker->last_submit < STUCK_AFTER ||
	       ioctl(worker->socket, SIOCOUTQ, &unread) || !unread ||
	       (look_at(worker, &process) && process.state == 'R');
}

struct error *worker_revive(struct worker *worker)
{
	if (is_well(worker))
		return NULL;
	worker->earlier_cpu_ns = worker_cpu_ns(worker);
	worker_stop(worker);
	worker->restarts++;
	return spawn(worker);
}

uint64_t worker_cpu_ns(struct worker *worker)
{
	struct process process;

	if (look_at(worker, &process))
		worker->cpu_ns =
			worker->earlier_cpu_ns +
			(process.cpu_ticks + process.child_ticks) * (SECOND / sysconf(_SC_CLK_TCK));
	return worker->cpu_ns;
}

struct error *worker_submit(struct worker *worker, const struct job_request *request,
			    const int fds[JOB_FD_REPLY], int *reply)
{
	int all[JOB_REQUEST_FDS], pair[2];
	bool sent;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair))
		return error_os(errno, "create a job's socket");
	memcpy(all, fds, JOB_FD_REPLY * sizeof(*fds));
	all[JOB_FD_REPLY] = pair[1];
	sent = message_send(worker->socket, request, sizeof(*request), all, JOB_REQUEST_FDS);
	close_fd(&pair[1]);
	if (!sent) {
		close_fd(&pair[0]);
		return error_os(errno, "reach the worker");
	}
	worker->last_submit = now_ns();
	*reply = pair[0];
	return NULL;
}

void worker_stop(struct worker *worker)
{
	if (!worker->pid)
		return;
	end_child(worker->pid, &worker->socket);
	worker->pid = 0;
}
