/* stacktally top. Another process samples, here or on a server, so keys never wait for it. */
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>

#include "cli/browse.h"
#include "cli/labels.h"
#include "cli/outputs.h"
#include "cli/print.h"
#include "cli/remote.h"
#include "cli/signals.h"
#include "top/lines.h"
#include "top/screen.h"

#define MAX_KEPT_TEXT (16 * KIB)

struct top {
	struct options *options;
	struct link link;
	struct board board;
	struct buffer said; /* lines that came while the screen was up, each with a NUL */
	int signals;
	uint64_t interrupted; /* when, or 0 */
	bool started;
};

static void leave_screen(struct top *top)
{
	struct cursor said = buffer_cursor(&top->said);

	screen_close();
	while (cursor_left(&said))
		remote_say((void *)top->options->remote.host, cursor_string(&said));
	vec_free(&top->said);
}

static void top_free(struct top *top)
{
	leave_screen(top);
	link_close(&top->link);
	board_free(&top->board);
	close_fd(&top->signals);
}

static void on_line(void *context, const char *line)
{
	struct top *top = context;

	if (top->board.quit)
		return;
	if (!screen_is_open()) {
		remote_say((void *)top->options->remote.host, line);
		return;
	}
	snprintf(top->board.message, sizeof(top->board.message), "%s", line);
	/* The last lines tell why a run has ended. */
	if (top->said.len > MAX_KEPT_TEXT)
		top->said.len = 0;
	buffer_cstring(&top->said, line);
}

static struct error *save(void *options, const struct profile *profile, const char *path)
{
	const char *home = starts_with(path, "~/") ? getenv("HOME") : NULL;
	autofree char *whole = NULL;

	if (home && asprintf(&whole, "%s%s", home, path + 1) < 0) {
		whole = NULL;
		return error_nomem();
	}
	return outputs_save(options, profile, whole ? whole : path);
}

static void enter_screen(const struct options *options)
{
	if (!options->top.batch && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) && !screen_open())
		print_warning(
			"this terminal (see TERM) cannot show a full screen; plain tables follow");
}

static struct error *take_frame(struct top *top, const struct wire_frame *frame)
{
	const struct options *options = top->options;
	scoped(profile_free) struct profile profile = { 0 };

	/* Not earlier: ssh may ask for a password, and a failure to start is best read plainly. */
	if (frame->type == WIRE_STARTED && !top->started)
		enter_screen(options);
	top->started |= frame->type == WIRE_STARTED;
	if (frame->type != WIRE_PROFILE)
		return NULL;
	profile_init(&profile);
	TRY(pprof_from_memory(frame->bytes,
			      options->remote.host ? options->remote.host : "the sampler",
			      &profile));
	TRY(filter_apply(&options->filter, &options->write.view, &profile));
	return screen_is_open() ? board_add(&top->board, &profile) :
				  lines_print(stdout, &profile, &options->top);
}

/* In a pipe, the first signal still brings the interval that is under way. */
static void take_signals(struct top *top)
{
	struct signalfd_siginfo signal;

	while (read(top->signals, &signal, sizeof(signal)) == sizeof(signal)) {
		if (signal.ssi_signo == SIGWINCH) {
			screen_resize();
		} else if (screen_is_open() || !top->started ||
			   (top->interrupted && now_ns() - top->interrupted > SECOND)) {
			top->board.quit = true;
		} else if (!top->interrupted) {
			top->interrupted = now_ns();
			link_stop(&top->link);
		}
	}
}

static struct error *run(struct top *top)
{
	struct wire_frame frame;

	TRY(labels_check(top->options, NULL, 0));
	TRY(signals_catch((int[]){ SIGQUIT, SIGWINCH, 0 }, &top->signals));
	TRY(remote_open(&top->link, top->options, "top", false));
	setlocale(LC_CTYPE, ""); /* if it fails, what is not ASCII is shown as ? */
	while (!top->link.ended && !top->board.quit) {
		const int fds[] = { top->signals, screen_is_open() ? STDIN_FILENO : -1 };

		TRY(link_wait(&top->link, fds, COUNT_OF(fds)));
		while (link_next(&top->link, &frame))
			TRY(take_frame(top, &frame));
		take_signals(top);
		TRY(screen_take_keys(&top->board));
		screen_draw(&top->board);
	}
	leave_screen(top);
	/* A run that has ended by itself leaves its sum behind. */
	return top->board.has_data && !top->board.quit ?
		       lines_print(stdout, &top->board.sum, &top->board.settings) :
		       NULL;
}

static struct error *browse(struct top *top)
{
	scoped(profile_free) struct profile profile = { 0 };

	TRY(browse_load(top->options, &profile));
	TRY(signals_catch((int[]){ SIGQUIT, SIGWINCH, 0 }, &top->signals));
	setlocale(LC_CTYPE, "");
	enter_screen(top->options);
	if (!screen_is_open())
		return lines_print(stdout, &profile, &top->options->top);
	top->board.input = *top->options->operands;
	TRY(board_add(&top->board, &profile));
	while (!top->board.quit) {
		struct pollfd fds[] = { { top->signals, POLLIN, 0 }, { STDIN_FILENO, POLLIN, 0 } };

		screen_draw(&top->board);
		if (poll(fds, COUNT_OF(fds), -1) < 0 && errno != EINTR)
			return error_os(errno, "wait for a key");
		take_signals(top);
		TRY(screen_take_keys(&top->board));
	}
	return NULL;
}

int top_run(struct options *options)
{
	scoped(top_free) struct top top = { .options = options, .signals = -1 };
	struct error *error;

	top.link = (struct link){ .say = on_line, .context = &top };
	top.board = (struct board){ .settings = options->top,
				    .host = options->remote.host,
				    .save = save,
				    .list = browse_list,
				    .context = options };
	error = browse_check(options);
	if (!error)
		error = options->browsing ? browse(&top) : run(&top);
	leave_screen(&top);
	top.board.quit = true;
	if (!error || error->code != EPIPE)
		return error ? print_error(error) : top.link.status;
	error_free(error); /* a reader such as head has had all that it wanted */
	return EXIT_DONE;
}
