/* The serving side of the wire: runs a command in a child, and ends it if the other side goes. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/io.h"
#include "cli/arguments.h"
#include "cli/print.h"
#include "host/sandbox.h"

#define TIME_TO_END_MS 2000

/* What the command prints must not get onto the wire. */
static int run_child(struct options *options, int (*run)(struct options *options), pid_t parent)
{
	autoclose int null = open("/dev/null", O_RDONLY | O_CLOEXEC);
	sigset_t none = signal_set((int[]){ 0 });

	options->wire = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
	if (options->wire < 0 || null < 0 || dup2(null, STDIN_FILENO) < 0 ||
	    dup2(STDERR_FILENO, STDOUT_FILENO) < 0 || setpgid(0, 0) || !die_with(parent) ||
	    signal(SIGINT, SIG_DFL) == SIG_ERR || signal(SIGPIPE, SIG_DFL) == SIG_ERR ||
	    sigprocmask(SIG_SETMASK, &none, NULL))
		return print_error(error_os(errno, "prepare to serve"));
	return run(options);
}

/* True if the child has ended, false if the other side has. */
static bool watch(struct wire_reader *reader, pid_t child, int child_fd, int patience_ms)
{
	struct pollfd polled[] = { { child_fd, POLLIN, 0 }, { STDIN_FILENO, POLLIN, 0 } };
	struct wire_frame frame;

	do {
		while (wire_next(reader, &frame))
			if (frame.type == WIRE_STOP)
				kill(child, SIGINT); /* it is ours, and not yet waited for */
		if (TEMP_FAILURE_RETRY(poll(polled, COUNT_OF(polled), patience_ms)) <= 0)
			return false;
	} while (!polled[0].revents && wire_fill(reader, STDIN_FILENO));
	return polled[0].revents;
}

static int supervise(struct wire_reader *reader, struct options *options,
		     int (*run)(struct options *options), int patience_ms)
{
	pid_t self = getpid(), child = fork();
	autoclose int child_fd = -1;
	uint64_t code;
	int status = 0;

	if (!child)
		_exit(run_child(options, run, self));
	if (child < 0 || (child_fd = (int)syscall(SYS_pidfd_open, child, 0)) < 0)
		return print_error(error_os(errno, "start the command"));
	if (!watch(reader, child, child_fd, patience_ms)) {
		kill(-child, SIGTERM);
		poll(&(struct pollfd){ .fd = child_fd, .events = POLLIN }, 1, TIME_TO_END_MS);
		kill(-child, SIGKILL);
		return EXIT_FAILED;
	}
	TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
	if (WIFSIGNALED(status))
		print_note("the run was ended by a signal: %s", strsignal(WTERMSIG(status)));
	code = WIFSIGNALED(status) ? EXIT_FAILED : WEXITSTATUS(status);
	return print_error(wire_send(STDOUT_FILENO, WIRE_END, &code, sizeof(code)));
}

static bool greet(void)
{
	return signal(SIGPIPE, SIG_IGN) != SIG_ERR && signal(SIGCHLD, SIG_DFL) != SIG_ERR &&
	       write_all(STDOUT_FILENO, WIRE_GREETING, strlen(WIRE_GREETING));
}

int serve_locally(void *options)
{
	autovec struct wire_reader reader = { 0 };

	return setsid() >= 0 && greet() ? supervise(&reader, options, record_run, -1) : EXIT_FAILED;
}

static bool read_command(struct wire_reader *reader, struct buffer *command, bool *slices)
{
	struct wire_frame frame;

	do {
		while (wire_next(reader, &frame)) {
			*slices |= frame.type == WIRE_SLICES;
			if (frame.type != WIRE_COMMAND)
				continue;
			buffer_add(command, frame.bytes.data, frame.bytes.size);
			return *buffer_string(command);
		}
	} while (poll(&(struct pollfd){ .fd = STDIN_FILENO, .events = POLLIN }, 1,
		      MAX_SILENCE / MILLISECOND) > 0 &&
		 wire_fill(reader, STDIN_FILENO));
	return false;
}

static struct error *parse(struct options *options, char **args)
{
	const struct command *command = command_named(*args);

	if (!command || !(command->bit & (FOR_RECORD | FOR_REPORT | FOR_TOP)))
		return error_usage("the command '%.60s' cannot be served; install the same version "
				   "on both hosts",
				   *args);
	return arguments_read(options, command, args + 1);
}

int serve_run(void)
{
	scoped(options_free) struct options options = { 0 };
	autovec struct buffer text = { 0 };
	autovec VEC(char *) args = { 0 };
	autovec struct wire_reader reader = { 0 };
	bool slices = false, room = true;
	uint64_t status;

	if (isatty(STDIN_FILENO))
		return print_error(error_usage(
			"serve is what --host runs on the server; use stacktally record --host"));
	if (!greet() || !read_command(&reader, &text, &slices))
		return EXIT_FAILED;
	for (char *arg = text.at; arg < text.at + text.len; arg += strlen(arg) + 1)
		room = room && vec_push(&args, arg);
	status = print_error(room && vec_push(&args, NULL) && *args.at ? parse(&options, args.at) :
									 error_nomem());
	options.slices = slices;
	if (status)
		error_free(wire_send(STDOUT_FILENO, WIRE_END, &status, sizeof(status)));
	else
		status = supervise(&reader, &options,
				   !strcmp(text.at, "report") ? report_run : record_run,
				   MAX_SILENCE / MILLISECOND);
	return (int)status;
}
