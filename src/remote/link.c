#include "remote/link.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/io.h"

#define MAX_BEFORE_GREETING MIB
#define MAX_LINE_SHOWN (16 * KIB)
#define MAX_OTHER_FDS 2
#define NOT_EXECUTABLE 126
#define NOT_FOUND 127
#define SSH_FAILED 255
#define NO_SSH "ssh did not start: "

struct error *link_spawn(struct link *link, int (*run)(void *context), void *context)
{
	int wire[2] = { -1, -1 }, errors[2] = { -1, -1 };
	pid_t pid = -1;

	link->wire = link->errors = -1;
	if (!socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, wire) &&
	    !pipe2(errors, O_CLOEXEC) && !fflush(NULL))
		pid = fork();
	if (!pid) {
		if (dup2(wire[1], STDIN_FILENO) < 0 || dup2(wire[1], STDOUT_FILENO) < 0 ||
		    dup2(errors[1], STDERR_FILENO) < 0)
			_exit(1);
		for (int i = 0; i < 2; i++) {
			close(wire[i]);
			close(errors[i]);
		}
		_exit(run(context));
	}
	close_fd(&wire[1]);
	close_fd(&errors[1]);
	if (pid < 0) {
		close_fd(&wire[0]);
		close_fd(&errors[0]);
		return error_hint(error_os(errno, "start a process"),
				  "raise the limits on processes and descriptors");
	}
	link->pid = pid;
	link->wire = wire[0];
	link->errors = errors[0];
	return NULL;
}

/* ssh keeps the terminal, to ask for a password, but the keys that end a run must not end it. */
static int run_ssh(void *argv)
{
	sigset_t ending = signal_set((int[]){ SIGINT, SIGQUIT, SIGTERM, SIGHUP, 0 });

	if (!sigprocmask(SIG_SETMASK, &ending, NULL))
		execvp("ssh", argv);
	dprintf(STDERR_FILENO, NO_SSH "%s\n", strerror(errno));
	return SSH_FAILED;
}

/* The only text that the server's shell sees. All else goes through the wire. */
static const char *shell_command(const struct remote_settings *settings, struct buffer *text)
{
	const char *path = settings->path ? settings->path : "stacktally";

	buffer_text(text, settings->sudo ? "sudo -n -- " : "");
	if (starts_with(path, "~/")) {
		buffer_text(text, "~/");
		path += strlen("~/");
	}
	buffer_byte(text, '\'');
	for (; *path; path++)
		buffer_printf(text, *path == '\'' ? "'\\%c'" : "%c", *path);
	buffer_text(text, "' serve");
	return buffer_string(text);
}

struct error *link_open_remote(struct link *link, struct cursor command, bool slices)
{
	autoclose int terminal = open("/dev/tty", O_RDONLY | O_CLOEXEC);
	const char *host = link->settings->host;
	autovec struct buffer text = { 0 };
	/* A master that outlived us would keep those signals blocked. One that is there is used. */
	const char *argv[] = { "ssh",
			       "-T",
			       "-o",
			       "ServerAliveInterval=15",
			       "-o",
			       "RemoteCommand=none",
			       "-o",
			       "ControlMaster=no",
			       "--",
			       host,
			       shell_command(link->settings, &text),
			       NULL };

	for (const char *at = host; *at; at++)
		if ((*at == '-' && (at == host || at[-1] == '@')) || (unsigned char)*at <= ' ' ||
		    strchr("'`\"$\\;&<>|(){}", *at))
			return error_usage("bad host '%.80s'; give SERVER or USER@SERVER, and "
					   "ssh's options in ~/.ssh/config",
					   host);
	if (text.failed)
		return error_nomem();
	link->has_modes = terminal >= 0 && !tcgetattr(terminal, &link->modes);
	if (slices) {
		buffer_u64(&link->request, WIRE_SLICES);
		buffer_u64(&link->request, 0);
	}
	buffer_u64(&link->request, WIRE_COMMAND);
	buffer_block(&link->request, command.data, command.size);
	return link->request.failed ? error_nomem() : link_spawn(link, run_ssh, (void *)argv);
}

static void end_line(struct link *link)
{
	const char *line = buffer_string(&link->line);

	/* Before the greeting the last line is held back: it may be why none comes. */
	if (*link->complaint)
		link->say(link->context, link->complaint);
	snprintf(link->complaint, sizeof(link->complaint), "%s", link->greeted ? "" : line);
	if (link->greeted && *line)
		link->say(link->context, line);
	link->line.len = 0;
}

static void read_errors(struct link *link)
{
	char bytes[4096];
	ssize_t got = TEMP_FAILURE_RETRY(read(link->errors, bytes, sizeof(bytes)));

	for (ssize_t i = 0; i < got; i++) {
		if (bytes[i] != '\n' && bytes[i] != '\r')
			buffer_byte(&link->line, bytes[i]);
		if (link->line.len && (bytes[i] == '\n' || link->line.len >= MAX_LINE_SHOWN))
			end_line(link);
	}
	if (got <= 0)
		close_fd(&link->errors);
	if (got <= 0 && link->line.len)
		end_line(link);
}

/* Not for long: something that the other side has started may keep the stream open. */
static int reap(struct link *link, uint64_t patience)
{
	uint64_t deadline = now_ns() + patience;
	bool ended = false;
	int status = 0;

	close_fd(&link->wire);
	while (now_ns() < deadline) {
		ended = ended || waitpid(link->pid, &status, WNOHANG);
		if (poll(&(struct pollfd){ .fd = link->errors, .events = POLLIN }, 1,
			 ended ? 0 : 10) > 0)
			read_errors(link);
		else if (ended)
			break;
	}
	if (!ended && !kill(link->pid, SIGKILL))
		TEMP_FAILURE_RETRY(waitpid(link->pid, &status, 0));
	close_fd(&link->errors);
	link->pid = 0;
	return WIFEXITED(status) ? WEXITSTATUS(status) : SSH_FAILED;
}

static struct error *explain_end(struct link *link)
{
	const struct remote_settings *settings = link->settings;
	const char *host = settings->host, *path = settings->path ? settings->path : "stacktally";
	int status = reap(link, 2 * SECOND);
	const char *why = *link->complaint ? link->complaint : "it said nothing";

	if (!host)
		return error_new("the process that samples has died; see the kernel's log for a "
				 "lack of memory");
	if (link->greeted)
		return error_new(
			"the connection to %s was lost, which ends the run there; try again", host);
	if (starts_with(why, NO_SSH))
		return error_new("%s; install the OpenSSH client", why);
	if (status == SSH_FAILED)
		return error_new("cannot reach %s: %s; see that ssh %s works", host, why, host);
	if (status == NOT_FOUND || status == NOT_EXECUTABLE ||
	    (settings->sudo && strstr(why, "command not found")))
		return error_new(
			"%s cannot be run on %s (%s); install it there, or give --remote-path",
			path, host, why);
	if (settings->sudo && (starts_with(why, "sudo:") || strstr(why, "sudoers")))
		return error_new("sudo on %s refuses (%s); allow %s there without a password, or "
				 "log in as root",
				 host, why, path);
	return error_new("%s on %s is not compatible with this stacktally (%s); install the same "
			 "version there",
			 path, host, why);
}

/* A login script may have written something first. */
static struct error *find_greeting(struct link *link)
{
	const struct buffer *data = &link->reader.data;
	const char *start =
		memmem(data->at, data->len, WIRE_GREETING_START, strlen(WIRE_GREETING_START));
	const char *end = start ? memchr(start, '\n', data->at + data->len - start) : NULL;

	if (!end && data->len < MAX_BEFORE_GREETING)
		return NULL;
	if (!end || end + 1 - start != strlen(WIRE_GREETING) || !starts_with(start, WIRE_GREETING))
		return error_new("the program on %s is not compatible with this stacktally; "
				 "install the same version there",
				 link->settings->host);
	link->reader.taken = end + 1 - data->at;
	link->greeted = true;
	if (*link->complaint)
		link->say(link->context, link->complaint);
	*link->complaint = '\0';
	link->last_ping = now_ns();
	/* If this fails, the next read tells why. */
	if (link->request.len && !write_all(link->wire, link->request.at, link->request.len))
		shutdown(link->wire, SHUT_WR);
	return NULL;
}

struct error *link_wait(struct link *link, const int *fds, size_t count)
{
	struct pollfd polled[2 + MAX_OTHER_FDS] = { { link->wire, POLLIN, 0 },
						    { link->errors, POLLIN, 0 } };

	count = MIN(count, MAX_OTHER_FDS);
	for (size_t i = 0; i < count; i++)
		polled[2 + i] = (struct pollfd){ .fd = fds[i], .events = POLLIN };
	if (poll(polled, 2 + count, 1000) < 0)
		return errno == EINTR ? NULL : error_os(errno, "wait for the other stacktally");
	if (polled[1].revents)
		read_errors(link);
	if (polled[0].revents && !wire_fill(&link->reader, link->wire))
		return explain_end(link);
	if (!link->greeted)
		return polled[0].revents ? find_greeting(link) : NULL;
	if (now_ns() - link->last_ping >= PING_INTERVAL) {
		error_free(wire_send(link->wire, WIRE_PING, NULL, 0));
		link->last_ping = now_ns();
	}
	return NULL;
}

bool link_next(struct link *link, struct wire_frame *frame)
{
	if (!link->greeted || link->ended || !wire_next(&link->reader, frame))
		return false;
	link->ended = frame->type == WIRE_END;
	if (link->ended) {
		link->status = (uint8_t)cursor_u64(&frame->bytes);
		reap(link, 2 * SECOND);
	}
	return !link->ended;
}

void link_stop(struct link *link)
{
	link->stopping = true;
	/* The next read tells of a failure. */
	error_free(wire_send(link->wire, WIRE_STOP, NULL, 0));
}

void link_close(struct link *link)
{
	/* An ssh that is killed while it asks for a password leaves the echo off. */
	autoclose int terminal = link->pid && !link->greeted && link->has_modes ?
					 open("/dev/tty", O_RDONLY | O_CLOEXEC) :
					 -1;

	if (link->pid)
		reap(link, link->greeted ? 3 * SECOND : 0);
	if (terminal >= 0 && tcgetpgrp(terminal) == getpgrp())
		tcsetattr(terminal, TCSANOW, &link->modes);
	vec_free(&link->reader.data);
	vec_free(&link->line);
	vec_free(&link->request);
}
