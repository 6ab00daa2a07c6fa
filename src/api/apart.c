#include "api/apart.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/fork.h"
#include "base/io.h"
#include "base/thread.h"
#include "format/in_memory.h"
#include "host/proc.h"
#include "host/sandbox.h"

struct call {
	struct error *(*work)(void *context);
	void *context;
};

static void *call_work(void *call)
{
	return ((struct call *)call)->work(((struct call *)call)->context);
}

struct error *on_own_thread(struct error *(*work)(void *context), void *context)
{
	struct call call = { work, context };
	void *error = NULL;
	pthread_t thread;
	int code, cancel;

	/* The thread uses the caller's stack until it ends. */
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	code = thread_start(&thread, call_work, &call);
	if (!code)
		pthread_join(thread, &error);
	pthread_setcancelstate(cancel, NULL);
	return code ? error_hint(error_os(code, "start a thread"), "raise the limit on processes") :
		      error;
}

/* The child's answer: each warning, an empty string, the error or another, and the profile. */
static struct buffer answer;

static void add_warning(const char *message)
{
	buffer_cstring(&answer, message);
}

/* The host's handlers and its descriptors are no concern of ours. */
static bool leave_host(const int *socket, pid_t host)
{
	for (int number = 1; number < NSIG; number++)
		signal(number, SIG_DFL); /* refused only for those that are never caught */
	return die_with(host) && keep_only(socket, 1) && proc_unmap_bpf();
}

static _Noreturn void serve(int socket, pid_t host, make_fn *make, const void *request)
{
	struct buffer pprof = { 0 };
	struct profile profile;
	struct error *error;
	int file;

	if (!leave_host(&socket, host))
		_exit(1);
	profile_init(&profile);
	error = make(request, &profile, add_warning);
	if (!error)
		error = pprof_to_memory(&profile, &pprof);
	buffer_cstring(&answer, "");
	buffer_cstring(&answer, error ? error->message : "");
	buffer_add(&answer, pprof.at, pprof.len);
	file = answer.failed ? -1 : memory_file(answer.at, answer.len);
	_exit(file < 0 || !message_send(socket, NULL, 0, &file, 1));
}

static struct error *take_answer(struct cursor bytes, struct profile *profile, warn_fn *warn)
{
	const char *text;

	while (*(text = cursor_string(&bytes)))
		warn(text);
	text = cursor_string(&bytes);
	return *text ? error_new("%s", text) :
		       pprof_from_memory(cursor_slice(&bytes, cursor_left(&bytes)), "the recording",
					 profile);
}

struct error *in_own_process(make_fn *make, const void *request, struct profile *profile,
			     warn_fn *warn)
{
	autovec struct buffer bytes = { 0 };
	pid_t host = getpid(), child;
	autoclose int file = -1, socket = -1;
	int code = 0;

	TRY(fork_with_socket("the recording process", &child, &socket));
	if (!child)
		serve(socket, host, make, request);
	/* The socket may never close, as a fork of the host's can have its other end. */
	TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
	if (fcntl(socket, F_SETFL, O_NONBLOCK) || !message_receive(socket, NULL, 0, &file, 1) ||
	    !read_all(file, SIZE_MAX, &bytes))
		code = errno;
	if (code)
		return error_hint(error_os(code, "hear from the recording process"),
				  "see that nothing kills it, and that memory is free");
	return take_answer(buffer_cursor(&bytes), profile, warn);
}
