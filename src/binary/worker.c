#include "binary/worker.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/io.h"
#include "binary/broker.h"
#include "binary/debuginfod.h"
#include "binary/sandbox.h"

/* A job that hangs in the kernel must not hold the user's pipes open, nor take their Ctrl-C. */
static bool detach(int *socket)
{
	int null = open("/dev/null", O_RDWR);
	sigset_t blocked;

	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		if (null < 0 ? close(fd) : dup2(null, fd) < 0)
			return false;
	sigemptyset(&blocked);
	sigaddset(&blocked, SIGINT);
	sigaddset(&blocked, SIGTERM);
	sigaddset(&blocked, SIGHUP);
	return keep_only(socket, 1) && setsid() >= 0 && !sigprocmask(SIG_SETMASK, &blocked, NULL) &&
	       signal(SIGCHLD, SIG_IGN) != SIG_ERR && !prctl(PR_SET_NAME, "stacktally-work");
}

static _Noreturn void serve(int socket, const struct naming_options *options)
{
	struct job_request request;
	int fds[JOB_REQUEST_FDS];
	pid_t self = getpid();

	if (!detach(&socket))
		_exit(1);
	while (message_receive(socket, &request, sizeof(request), fds, JOB_REQUEST_FDS)) {
		/* If the fork fails, the reply's socket closes unanswered, which fails the job. */
		if (!fork()) {
			close(socket);
			if (die_with(self) && signal(SIGCHLD, SIG_DFL) != SIG_ERR)
				broker_run(&request, fds, options);
			_exit(0);
		}
		for (int i = 0; i < JOB_REQUEST_FDS; i++)
			close_fd(&fds[i]);
	}
	_exit(0);
}

struct error *worker_start(struct worker *worker, const struct naming_options *options)
{
	int pair[2];
	pid_t pid;

	if (options->debuginfod)
		TRY(debuginfod_load());
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair))
		return error_os(errno, "create the worker's socket");
	pid = fork();
	if (!pid)
		serve(pair[1], options);
	close_fd(&pair[1]);
	if (pid < 0) {
		close_fd(&pair[0]);
		return error_hint(error_os(errno, "start the worker"),
				  "raise the limit on processes");
	}
	*worker = (struct worker){ pid, pair[0] };
	return NULL;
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
	*reply = pair[0];
	return NULL;
}

void worker_stop(struct worker *worker)
{
	if (!worker->pid)
		return;
	close_fd(&worker->socket);
	if (!kill(worker->pid, SIGKILL))
		TEMP_FAILURE_RETRY(waitpid(worker->pid, NULL, 0));
	worker->pid = 0;
}
