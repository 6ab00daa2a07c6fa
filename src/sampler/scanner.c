#include "sampler/scanner.h"

#include <bpf/bpf.h>
#include <sys/socket.h>

#include "base/fork.h"
#include "host/sandbox.h"

#define REST_FACTOR 100 /* times a scan's CPU time, before the next */
#define LONGEST_REST (2 * SECOND)
#define RESTART_PAUSE (5 * SECOND) /* but for the first */

struct scan {
	uint64_t cpu_ns;
	uint64_t postponed; /* threads */
	int64_t code;	    /* an errno value, or 0 */
};

static struct scan scan(int iterator)
{
	uint64_t before = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
	autoclose int fd = bpf_iter_create(iterator);
	struct scan result = { 0 };
	ssize_t got = fd < 0 ? -1 : 1;
	char marks[4096];

	/* EAGAIN: the kernel takes a break after a million tasks. */
	while (fd >= 0 && (got > 0 || (got < 0 && (errno == EAGAIN || errno == EINTR)))) {
		got = read(fd, marks, sizeof(marks));
		result.postponed += MAX(got, 0);
	}
	result.code = got < 0 ? errno : 0;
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
	pid_t self = getpid();

	scanner->iterator = iterator;
	TRY(fork_with_socket("the scanner", &scanner->pid, &scanner->socket));
	if (!scanner->pid)
		serve(self, scanner->socket, iterator);
	scanner->wanted = true;
	return NULL;
}

static void fail(struct scanner *scanner, const char *why, uint64_t now, warn_fn *warn)
{
	scanner_stop(scanner);
	scanner->restart = scanner->warned ? now + RESTART_PAUSE : now;
	if (!scanner->warned)
		warn_with(warn,
			  "the scan of sleeping threads has failed (%s), so waits may be missed or "
			  "not_walked; it is started again",
			  why);
	scanner->warned = true;
}

static void restart(struct scanner *scanner, uint64_t now)
{
	struct error *error = scanner_start(scanner, scanner->iterator);

	scanner->restart = error ? now + RESTART_PAUSE : 0;
	error_free(error);
}

void scanner_poll(struct scanner *scanner, uint64_t now, warn_fn *warn)
{
	struct scan result = { 0 };
	ssize_t got =
		scanner->pid ? recv(scanner->socket, &result, sizeof(result), MSG_DONTWAIT) : -1;

	if (scanner->pid && (!got || (got < 0 && errno != EAGAIN) || result.code))
		fail(scanner, result.code ? strerror((int)result.code) : "its process has died",
		     now, warn);
	if (scanner->restart && now >= scanner->restart)
		restart(scanner, now);
	if (got == sizeof(result) && !result.code) {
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
	scanner->pid = 0;
	scanner->busy = false;
	scanner->restart = 0;
}
