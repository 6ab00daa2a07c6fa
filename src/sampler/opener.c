#include "sampler/opener.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/fork.h"
#include "base/io.h"
#include "host/privileges.h"
#include "host/sandbox.h"

struct answer {
	uint32_t cpu;
	int code;
};

static _Noreturn void serve(pid_t parent, int socket, const struct event *event)
{
	static const int calls[] = { SYS_perf_event_open, SYS_recvmsg, SYS_sendmsg, SYS_close };
	struct answer answer;

	if (!become_helper("stacktally-cpus", &socket, 1) || !die_with(parent) ||
	    !capabilities_keep(CAPABILITY(SYS_ADMIN)) || prctl(PR_SET_DUMPABLE, 0) ||
	    !allow_only(calls, COUNT_OF(calls)))
		_exit(1);
	while (message_receive(socket, &answer.cpu, sizeof(answer.cpu), NULL, 0)) {
		autoclose int fd = event_descriptor(event, answer.cpu);

		answer.code = fd < 0 ? errno : 0;
		if (!message_send(socket, &answer, sizeof(answer), &fd, 1))
			break;
	}
	_exit(0);
}

struct error *opener_start(struct opener *opener, const struct event *event)
{
	const struct timeval patience = { .tv_sec = 1 };
	pid_t self = getpid();

	TRY(fork_with_socket("the opener of events", &opener->pid, &opener->socket));
	if (!opener->pid)
		serve(self, opener->socket, event);
	if (setsockopt(opener->socket, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) ||
	    setsockopt(opener->socket, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)))
		return error_os(errno, "set up the socket of the opener of events");
	return NULL;
}

struct error *opener_open(const struct opener *opener, uint32_t cpu, int *fd)
{
	bool asked = message_send(opener->socket, &cpu, sizeof(cpu), NULL, 0);
	struct answer answer;

	while (asked && message_receive(opener->socket, &answer, sizeof(answer), fd, 1)) {
		if (answer.cpu == cpu)
			return answer.code ? error_os(answer.code, "open an event on CPU %u", cpu) :
					     NULL;
		close_fd(fd); /* the late answer to an earlier question */
	}
	return error_hint(error_os(errno, "reach the process stacktally-cpus"),
			  "restart stacktally");
}

void opener_stop(struct opener *opener)
{
	if (opener->pid)
		end_child(opener->pid, &opener->socket);
	opener->pid = 0;
}
