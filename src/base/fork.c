#include "base/fork.h"

#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/thread.h"

#define TIME_TO_END_MS 1000

struct error *fork_with_socket(const char *what, pid_t *pid, int *socket)
{
	int pair[2];
	pid_t child;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair))
		return error_os(errno, "create a socket for %s", what);
	child = thread_safe_fork();
	close_fd(&pair[child != 0]);
	if (child < 0) {
		close_fd(&pair[0]);
		return error_hint(error_os(errno, "start %s", what),
				  "raise the limit on processes");
	}
	*pid = child;
	*socket = pair[child == 0];
	return NULL;
}

/* Its end of the socket closes as it ends. */
void end_child(pid_t pid, int *socket)
{
	if (!kill(pid, SIGKILL) && poll(&(struct pollfd){ .fd = *socket }, 1, TIME_TO_END_MS) > 0)
		TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
	close_fd(socket);
}
