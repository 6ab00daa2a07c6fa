#include "export/push.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/fork.h"
#include "base/io.h"
#include "host/priority.h"
#include "host/privileges.h"
#include "host/proc.h"
#include "host/sandbox.h"

#define GREETING_SIZE 1024

static bool drop_capabilities(void)
{
	/* Root may have been given a folder, or credentials, of another user. */
	uint64_t kept = geteuid() ? 0 : CAPABILITY(DAC_OVERRIDE) | CAPABILITY(DAC_READ_SEARCH);

	return capabilities_keep(kept) && !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
}

/* It first says what keeps it from working, or "". */
static _Noreturn void run(const struct pusher *pusher, int socket, pid_t parent)
{
	char greeting[GREETING_SIZE] = "";
	struct error *error;

	if (!keep_only(&socket, 1) || !proc_unmap_bpf() || !drop_capabilities() ||
	    !die_with(parent) || prctl(PR_SET_NAME, "stacktally-push"))
		error = error_os(errno, "confine the process for %s", pusher->exporter->option);
	else
		error = http_load(pusher->exporter->option);
	if (!error && (error = pusher->exporter->check(pusher->settings)))
		error = error_hint(
			error,
			"pushing has no capabilities, so this user must be allowed to read it");
	snprintf(greeting, sizeof(greeting), "%s", error ? error->message : "");
	if (!message_send(socket, greeting, sizeof(greeting), NULL, 0) || error)
		_exit(0);
	priority_restore(); /* only now, as the sampler waits for the greeting */
	push_queue_serve(pusher, socket);
	_exit(0);
}

static struct error *spawn(struct pusher *pusher)
{
	char greeting[GREETING_SIZE];
	pid_t self = getpid();

	TRY(fork_with_socket("the process that pushes", &pusher->pid, &pusher->socket));
	if (!pusher->pid)
		run(pusher, pusher->socket, self);
	if (!message_receive(pusher->socket, greeting, sizeof(greeting), NULL, 0))
		return error_os(errno, "hear from the process for %s", pusher->exporter->option);
	return *greeting ? error_new("%.*s", GREETING_SIZE, greeting) : NULL;
}

struct error *pusher_start(struct pusher *pusher)
{
	void *shared = mmap(NULL, sizeof(*pusher->counters), PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (shared == MAP_FAILED)
		return error_nomem();
	pusher->counters = shared;
	return spawn(pusher);
}

void pusher_mark(struct pusher *pusher, int dir, const struct dump_name *name)
{
	autoclose int queue = -1, marker = -1;
	char text[NAME_MAX + 1];

	if (name->format != format_named("pprof"))
		return;
	queue = push_queue_open(pusher, dir);
	marker = openat(queue, dump_name_print(name, text),
			O_CREAT | O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
	if (marker >= 0)
		fsync(queue); /* at worst a crash of the host costs this one push */
	pusher->unmarked = marker < 0;
}

void pusher_note_written(struct pusher *pusher)
{
	__atomic_fetch_add(&pusher->counters->dropped, pusher->unmarked, __ATOMIC_RELAXED);
	pusher->unmarked = false;
	pusher->has_work = true;
}

void pusher_wake(struct pusher *pusher)
{
	if (!pusher->has_work)
		return;
	pusher->has_work = false;
	if (pusher->pid &&
	    (send(pusher->socket, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL) > 0 || errno == EAGAIN))
		return;
	pusher_stop(pusher, 0);
	__atomic_fetch_add(&pusher->counters->failures, 1, __ATOMIC_RELAXED);
	error_free(spawn(pusher)); /* the next dump tries again */
}

void pusher_stop(struct pusher *pusher, uint64_t deadline)
{
	struct pollfd ended = { .fd = pusher->socket, .events = POLLIN };
	uint64_t now = now_ns();

	if (!pusher->pid)
		return;
	if (!shutdown(pusher->socket, SHUT_WR) && deadline > now)
		poll(&ended, 1, (int)((deadline - now) / MILLISECOND));
	end_child(pusher->pid, &pusher->socket);
	pusher->pid = 0;
}

void pusher_free(struct pusher *pusher)
{
	pusher_stop(pusher, 0);
	if (pusher->counters)
		munmap(take(&pusher->counters), sizeof(*pusher->counters));
}
