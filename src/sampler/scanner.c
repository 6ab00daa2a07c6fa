#include "sampler/scanner.h"

#include <bpf/bpf.h>
#include <sys/socket.h>

#include "base/fork.h"
#include "binary/sandbox.h"

#define REST_FACTOR 100 /* times a scan's CPU time, before the next */
#define LONGEST_REST (2 * SECOND)

struct scan {
	uint64_t cpu_ns;
	uint64_t postponed; /* threads */
};

static struct scan scan(int iterator)
{
	uint64_t before = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
	autoclose int fd = bpf_iter_create(iterator);
	struct scan result = { 0 };
	char marks[4096];

	/* EAGAIN: the kernel takes a break after a million tasks. */
	for (ssize_t got = 1; fd >= 0 && (got > 0 || (got < 0 && errno == EAGAIN));) {
		got = read(fd, marks, sizeof(marks));
		result.postponed += MAX(got, 0);
	}
	result.cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID) - before;
	return result;
}

static _Noreturn void serve(pid_t parent, int socket, int iterator)
{
	char request;

	if (!become_helper("stacktally-scan", (int[]){ socket, iterator }, 2) || !die_with(parent))
		_exit(1);
	while (TEMP_FAILURE_RETRY(recv(socket, &request, 1, 0)) == 1) {
		struct scan result = scan(iterator);

		if (send(socket, &result, sizeof(result), MSG_NOSIGNAL) < 0)
			break;
	}
	_exit(0);
}

struct error *scanner_start(struct scanner *scanner, int iterator)
{
	pid_t self = getpid(), pid;
	int socket;

	TRY(fork_with_socket("the scanner", &pid, &socket));
	if (!pid)
		serve(self, socket, iterator);
	*scanner = (struct scanner){ .pid = pid, .socket = socket, .wanted = true };
	return NULL;
}

void scanner_poll(struct scanner *scanner, uint64_t now)
{
	struct scan result;
	ssize_t got =
		scanner->busy ? recv(scanner->socket, &result, sizeof(result), MSG_DONTWAIT) : -1;

	if (!got)
		scanner_stop(scanner);
	if (got == sizeof(result)) {
		scanner->busy = false;
		scanner->finished++;
		scanner->cpu_ns += result.cpu_ns;
		scanner->wanted |= result.postponed > 0;
		scanner->not_before =
			scanner->began + MIN(REST_FACTOR * result.cpu_ns, LONGEST_REST);
	}
	if (!scanner->pid || scanner->busy || !scanner->wanted || now < scanner->not_before)
		return;
	scanner->busy = send(scanner->socket, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL) == 1;
	scanner->wanted = false;
	scanner->began = now;
}

void scanner_stop(struct scanner *scanner)
{
	if (scanner->pid)
		end_child(scanner->pid, &scanner->socket);
	*scanner = (struct scanner){ .cpu_ns = scanner->cpu_ns };
}
