#include "cli/remote.h"

#include <signal.h>
#include <sys/signalfd.h>

#include "base/text.h"
#include "cli/inputs.h"
#include "cli/labels.h"
#include "cli/print.h"
#include "cli/signals.h"
#include "resolve/rename.h"

#define OUR_PREFIX "stacktally: "

struct fetch {
	struct options *options;
	struct outputs outputs;
	struct outfile stats, text;
	struct link link;
	struct profile profile;
	int signals;
	bool started, has_profile;
};

struct error *remote_open(struct link *link, struct options *options, const char *command,
			  bool slices)
{
	autovec struct buffer line = { 0 };

	link->settings = &options->remote;
	if (!options->remote.host)
		return link_spawn(link, serve_locally, options);
	buffer_cstring(&line, command);
	buffer_add(&line, options->for_server.at, options->for_server.len);
	/* The table is made there, so that the dumps need not travel. */
	if (options->timeline)
		buffer_add(&line, options->filters_given.at, options->filters_given.len);
	if (*options->operands)
		buffer_cstring(&line, "--");
	for (char **operand = options->operands; *operand; operand++)
		buffer_cstring(&line, *operand);
	if (line.failed || options->for_server.failed || options->filters_given.failed)
		return error_nomem();
	return link_open_remote(link, buffer_cursor(&line), slices);
}

void remote_say(void *context, const char *line)
{
	const char *host = context;

	if (host && starts_with(line, OUR_PREFIX))
		print_note("%s: %s", host, line + strlen(OUR_PREFIX));
	else
		print_verbose(line);
}

static void fetch_free(struct fetch *fetch)
{
	link_close(&fetch->link);
	outputs_close(&fetch->outputs);
	outfile_close(&fetch->stats);
	outfile_close(&fetch->text);
	profile_free(&fetch->profile);
	close_fd(&fetch->signals);
}

static struct error *prepare(struct fetch *fetch, const char *command)
{
	struct options *options = fetch->options;

	if (options->agent.dir)
		return error_usage("continuous mode runs on the server itself; start it there, and "
				   "read its folder with report --host");
	if (fetch->outputs.precious)
		TRY(labels_check(options, NULL, 0));
	else if (!*options->operands)
		return error_usage("nothing to report on; name a dump folder or a file on %s",
				   options->remote.host);
	for (char **operand = options->operands; !fetch->outputs.precious && *operand; operand++)
		if (!strcmp(*operand, "-"))
			return error_usage("with --host the inputs are the server's, and it gets "
					   "no standard input; leave out --host");
	TRY(options->timeline ?
		    outfile_open(&fetch->text, options->outputs.len ? *options->outputs.at : "-") :
		    outputs_open(&fetch->outputs, options));
	if (options->stats) {
		TRY(outfile_open(&fetch->stats, options->stats));
		TRY(outputs_check_apart(&fetch->outputs, &fetch->stats));
	}
	fetch->link = (struct link){ .say = remote_say, .context = (void *)options->remote.host };
	TRY(signals_catch((int[]){ SIGQUIT, 0 }, &fetch->signals));
	return remote_open(&fetch->link, options, command, inputs_want_slices(&fetch->outputs));
}

/* The server is no more trusted with the terminal than a file is. */
static struct error *write_text(struct outfile *file, struct cursor bytes)
{
	autofree char *text = strndup((const char *)bytes.data, bytes.size);
	autovec struct buffer clean = { 0 };

	if (!file->stream)
		return NULL;
	for (char *rest = text, *line; (line = strsep(&rest, "\n")) && (rest || *line);) {
		text_clean(&clean, line);
		buffer_byte(&clean, '\n');
	}
	if (!text || clean.failed)
		return error_nomem();
	fputs(buffer_string(&clean), file->stream);
	return outfile_commit(file);
}

static struct error *take_frame(struct fetch *fetch, const struct wire_frame *frame)
{
	const char *host = fetch->options->remote.host;

	if (frame->type == WIRE_STATS || frame->type == WIRE_TEXT)
		return write_text(frame->type == WIRE_STATS ? &fetch->stats : &fetch->text,
				  frame->bytes);
	fetch->started |= frame->type == WIRE_STARTED;
	if (frame->type == WIRE_STARTED && !*fetch->options->operands)
		print_progress("sampling on the server; Ctrl-C ends and fetches");
	if (frame->type != WIRE_PROFILE || fetch->has_profile)
		return NULL;
	print_progress(NULL);
	TRY(pprof_from_memory(frame->bytes, host, &fetch->profile));
	fetch->has_profile = true;
	return NULL;
}

static struct error *take_signals(struct fetch *fetch)
{
	struct signalfd_siginfo signal;

	while (read(fetch->signals, &signal, sizeof(signal)) == sizeof(signal)) {
		if (!fetch->started || signals_note_ending())
			return error_new(
				"interrupted before %s had finished; the run there has been ended",
				fetch->options->remote.host);
		if (!fetch->link.stopping)
			link_stop(&fetch->link);
	}
	return NULL;
}

static struct error *receive(struct fetch *fetch)
{
	struct wire_frame frame;

	while (!fetch->link.ended) {
		TRY(link_wait(&fetch->link, &fetch->signals, 1));
		while (link_next(&fetch->link, &frame))
			TRY(take_frame(fetch, &frame));
		TRY(take_signals(fetch));
	}
	return NULL;
}

static struct error *refine(struct options *options, struct profile *profile)
{
	const struct naming_options *naming = &options->sampler.naming;

	if (naming->debug_dirs.len || naming->debuginfod)
		TRY(profile_rename(profile, naming, print_warning));
	TRY(labels_check(options, profile, 1));
	return filter_apply(&options->filter, &options->write.view, profile);
}

int remote_run(struct options *options, const char *command)
{
	scoped(fetch_free) struct fetch fetch = { .options = options,
						  .outputs.precious = !strcmp(command, "record"),
						  .signals = -1 };
	struct error *error;
	int status;

	profile_init(&fetch.profile);
	status = print_error(prepare(&fetch, command));
	if (status)
		return status;
	error = receive(&fetch);
	link_close(&fetch.link);
	/* A profile that has come whole is written, even if the connection then failed. */
	if (fetch.has_profile) {
		status = print_error(refine(options, &fetch.profile));
		if (!status)
			status = outputs_write(&fetch.outputs, &fetch.profile, &options->write);
	}
	status |= print_error(error);
	return status ? status : fetch.link.status;
}
