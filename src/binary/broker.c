#include "binary/broker.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/io.h"
#include "binary/debuginfod.h"
#include "binary/loose_files.h"
#include "binary/parser.h"
#include "binary/process_job.h"
#include "binary/reader.h"
#include "binary/source_files.h"
#include "host/open.h"
#include "host/priority.h"
#include "host/proc.h"
#include "host/query.h"
#include "host/sandbox.h"
#include "host/stand_in.h"
#include "unwind/walk.h"

#define BYTES_PER_SECOND (16 * MIB) /* at which a parser must read a file that has no CFI */
#define MAX_COPY (1024 * MIB)
#define TOO_LARGE_TO_COPY \
	"only its user may read it, and it is too large to copy (see --max-memory)"

struct broker {
	const struct job_request *request;
	const struct naming_options *options;
	int query, requester;
	int our_root;
	int fds[JOB_REPLY_FDS];
	int binary; /* open for reading */
	int memory; /* of an attached process that has been read */
	struct stat before;
	struct job_reply reply;
	struct dict loose; /* the paths of PLACE_LOOSE, once it is @listed */
	bool listed;
	const char *why_unread; /* if the binary is not found */
};

/* Whether the job is about a binary that a JOB_LOAD has read. */
static bool is_of_loaded(const struct broker *broker)
{
	return broker->request->kind == JOB_NAME || broker->request->kind == JOB_INDEX;
}

static uint64_t copy_limit(const struct broker *broker)
{
	uint64_t heap = broker->options->max_heap;

	return MIN(heap ? heap : MAX_COPY, MAX_COPY);
}

/* After a call that has failed: if we were refused, asks a stand-in for a sampled process. */
static bool borrow(struct broker *broker, int at, const char *name, struct borrowed_file *file)
{
	const struct mapped_file *mapped = &broker->request->mapped;

	/* A listing goes by the file's ctime, which a copy lacks. */
	if (errno != EACCES || broker->request->kind == JOB_CODE)
		return false;
	for (size_t i = 0; i < COUNT_OF(mapped->pids); i++) {
		if (!mapped->pids[i])
			continue;
		if (stand_in_open(mapped->pids[i], at, name, copy_limit(broker), file))
			return true;
		if (errno == EPERM)
			broker->why_unread =
				"only its user may read it, which takes CAP_SETUID and CAP_SETGID";
		if (errno == EFBIG)
			broker->why_unread = TOO_LARGE_TO_COPY;
	}
	return false;
}

/* Whether @fd, which has the status @before, is the very file that was sampled. */
static bool is_sampled(struct broker *broker, int fd, bool trusted)
{
	uint64_t wanted = broker->request->mapped.id;
	uint64_t id = trusted ? wanted : query_file_id(broker->query, fd);

	if (id && wanted && !broker->before.st_nlink && !((id ^ wanted) & ~FILE_CHANGE_BITS))
		id = wanted;
	if (!id || (wanted && id != wanted))
		return false;
	broker->reply.id = id;
	return true;
}

/* Takes @copy, which stands for the file from here on, and so outlives a container's mount. */
static bool keep_copy(struct broker *broker, int copy)
{
	if (copy < 0) {
		if (errno == EFBIG)
			broker->why_unread = TOO_LARGE_TO_COPY;
		return false;
	}
	broker->reply.copied = broker->before.st_size;
	broker->fds[JOB_FD_BINARY] = dup(copy);
	broker->binary = copy;
	return true;
}

static bool try_borrowed(struct broker *broker, int at, const char *name, bool trusted)
{
	scoped(borrowed_file_close) struct borrowed_file file = NO_BORROWED_FILE;

	if (!borrow(broker, at, name, &file))
		return false;
	/* Where only reading is refused, as by NFS, the true owner can be had. */
	if (fstat(file.original, &broker->before))
		broker->before = file.status;
	return is_sampled(broker, file.original, trusted) && keep_copy(broker, take_fd(&file.copy));
}

/* Takes @path_fd, and keeps it if it is the very file that was sampled. */
static bool try_binary(struct broker *broker, int path_fd, bool trusted)
{
	autoclose int candidate = path_fd;
	autoclose int fd = candidate < 0 ? -1 : open_regular(candidate);

	if (fd < 0)
		return candidate >= 0 && try_borrowed(broker, candidate, NULL, trusted);
	if (fstat(fd, &broker->before) || !is_sampled(broker, fd, trusted))
		return false;
	if (is_refused_to_sandbox(fd))
		return broker->request->kind != JOB_CODE &&
		       keep_copy(broker, copy_of(fd, &broker->before, copy_limit(broker)));
	broker->binary = take_fd(&fd);
	broker->fds[JOB_FD_BINARY] = take_fd(&candidate);
	return true;
}

static bool try_path(struct broker *broker, int root, const char *path)
{
	int found = open_path_in(root, path);

	return found < 0 ? try_borrowed(broker, root, path, false) :
			   try_binary(broker, found, false);
}

static bool try_root(struct broker *broker, int root)
{
	const struct mapped_file *mapped = &broker->request->mapped;

	return root >= 0 && (try_path(broker, root, mapped->path + mapped->in_root) ||
			     (mapped->in_root && try_path(broker, root, mapped->path)));
}

/* Paths and PIDs get reused, but any path will do that leads to the right id. */
static bool find_binary(struct broker *broker)
{
	const struct mapped_file *mapped = &broker->request->mapped;
	/* Unlinking changes a file's id, so for naming the parser checks the contents instead. */
	bool trusted = is_of_loaded(broker) || mapped->vouched;

	if (broker->binary >= 0 ||
	    try_binary(broker, take_fd(&broker->fds[JOB_FD_BINARY]), trusted))
		return true;
	if (!mapped->id && !*mapped->path)
		return false;
	if (try_root(broker, broker->fds[JOB_FD_ROOT]))
		return true;
	for (size_t i = 0; i < COUNT_OF(mapped->pids); i++) {
		autoclose int root = mapped->pids[i] ? proc_open(mapped->pids[i], "root") : -1;

		if (try_root(broker, root)) {
			close_fd(&broker->fds[JOB_FD_ROOT]);
			broker->fds[JOB_FD_ROOT] = take_fd(&root);
			return true;
		}
	}
	return try_root(broker, broker->our_root);
}

/* Only one file is tried, so that its parser cannot speak for another owner's. */
static bool open_candidate(struct broker *broker)
{
	const struct mapped_file *mapped = &broker->request->mapped;
	int *root = &broker->fds[JOB_FD_ROOT], *given = &broker->fds[JOB_FD_BINARY];

	if (mapped->pids[0] && (*root = proc_open(mapped->pids[0], "root")) < 0 && *given < 0)
		return false;
	return try_binary(broker,
			  *given >= 0 ?
				  take_fd(given) :
				  open_path_in(*root >= 0 ? *root : broker->our_root, mapped->path),
			  true);
}

/*
 * Whoever runs a binary can give it any root, so a debug file there counts only if it belongs to
 * the binary's owner or to root: else one user could rename another's frames. The owner chooses
 * the path, so of root's files only those count that all may read.
 */
static bool may_describe_binary(const struct broker *broker, const struct stat *status)
{
	return (!status->st_uid && (status->st_mode & S_IROTH)) ||
	       (status->st_uid != NO_OWNER &&
		status->st_uid ==
			(is_of_loaded(broker) ? broker->request->owner : broker->before.st_uid));
}

static int open_in_root(struct broker *broker, int root, const char *path)
{
	scoped(borrowed_file_close) struct borrowed_file file = NO_BORROWED_FILE;
	autoclose int found = open_path_in(root, path);

	if (found >= 0 ? fstat(found, &file.status) : !borrow(broker, root, path, &file))
		return -1;
	if (!may_describe_binary(broker, &file.status))
		return -1;
	return open_elf(found >= 0 ? found : file.copy);
}

static bool climbs_out(const char *path)
{
	int depth = 0;

	for (size_t len; *path && depth >= 0; path += len + !!path[len]) {
		len = strcspn(path, "/");
		if (len == 2 && starts_with(path, ".."))
			depth--;
		else
			depth += len > 1 || (len && *path != '.');
	}
	return depth < 0;
}

static int open_in_debug_dir(const struct broker *broker, size_t index, const char *name)
{
	const string_vec *dirs = &broker->options->debug_dirs;
	char path[PATH_MAX];

	if (index >= dirs->len || climbs_out(name) ||
	    snprintf(path, sizeof(path), "%s%s%s", dirs->at[index], *name ? "/" : "", name) >=
		    (int)sizeof(path))
		return -1;
	return open(path, O_PATH | O_CLOEXEC); /* the user's own links may lead anywhere */
}

static int open_loose(struct broker *broker, uint32_t number)
{
	if (!broker->listed)
		loose_files_list(&broker->options->debug_dirs, &broker->loose);
	broker->listed = true;
	return number < dict_count(&broker->loose) ?
		       open(dict_key(&broker->loose, number), O_PATH | O_CLOEXEC) :
		       -1;
}

/* Even a parser that has been taken over gets to read no secrets, but only ELF files. */
static int open_for_parser(struct broker *broker, const struct file_request *request)
{
	int root = broker->fds[JOB_FD_ROOT];
	autoclose int found = -1;

	if (request->place == PLACE_BINARY)
		return find_binary(broker) ? dup(broker->binary) : -1;
	if (request->place < PLACE_DEBUGINFOD)
		return open_in_root(
			broker,
			request->place == PLACE_TARGET_ROOT && root >= 0 ? root : broker->our_root,
			request->path);
	if (request->place == PLACE_DEBUGINFOD)
		found = broker->options->debuginfod ? debuginfod_fetch(request->path) : -1;
	else if (request->place == PLACE_LOOSE)
		found = open_loose(broker, request->number);
	else
		found = open_in_debug_dir(broker, request->place - PLACE_DEBUG_DIR, request->path);
	return open_elf(found);
}

static int ask_broker(const struct parser *parser, const struct file_request *request)
{
	int fd = -1;

	if (parser->symbols_only ||
	    !message_send(parser->broker, request, sizeof(*request), NULL, 0) ||
	    !message_receive(parser->broker, NULL, 0, &fd, 1))
		return -1;
	return fd;
}

/* A symfile may have megabytes, so it is not copied. The mapping lasts as long as the parser. */
static bool map_input(int input, struct cursor *bytes)
{
	struct stat status;
	void *mapped;

	if (fstat(input, &status))
		return false;
	mapped = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, input, 0);
	*bytes = cursor_over(mapped, status.st_size);
	return mapped != MAP_FAILED;
}

static bool parse(const struct broker *broker, pid_t parent, int socket, int input)
{
	const struct job_request *request = broker->request;
	const struct parser parser = { broker->options,
				       request->mapped.path + request->mapped.in_root,
				       request->symbols_only, ask_broker, socket };
	int output = broker->fds[JOB_FD_DATA];
	autovec struct buffer out = { 0 };
	struct cursor in = { 0 };

	if (!keep_only((int[]){ socket, input, output }, 3) || !sandbox_enter(parent) ||
	    (request->kind != JOB_LOAD && !map_input(input, &in)))
		return false;
	if (request->kind == JOB_INDEX)
		return parser_index(&parser, in, output);
	if (request->kind == JOB_LOAD ? !parser_load(&parser, &out) :
	    request->kind == JOB_NAME ? !parser_name(&parser, in, &out) :
	    request->kind == JOB_CODE ? !parser_code(&parser, in, &out) :
					!parser_points(&parser, in, &out))
		return false;
	return !out.failed && write_all(output, out.at, out.len);
}

/* It parses nothing, so it needs no parser's sandbox; it has the owner's rights and no more. */
static bool read_sources(const struct broker *broker, pid_t parent, int input)
{
	int root = broker->fds[JOB_FD_ROOT] >= 0 ? broker->fds[JOB_FD_ROOT] : broker->our_root;
	int output = broker->fds[JOB_FD_DATA];
	autovec struct buffer in = { 0 }, out = { 0 };

	return keep_only((int[]){ root, input, output }, 3) &&
	       read_all(input, MAX_SANDBOX_OUTPUT, &in) &&
	       source_files_read(broker->request->owner, parent, root, buffer_cursor(&in), &out) &&
	       !out.failed && write_all(output, out.at, out.len);
}

static void serve_parser(struct broker *broker, int socket)
{
	struct file_request request;

	while (message_receive(socket, &request, sizeof(request), NULL, 0)) {
		autoclose int fd = -1;

		request.path[sizeof(request.path) - 1] = '\0';
		fd = file_for_sandbox(open_for_parser(broker, &request), copy_limit(broker));
		if (!message_send(socket, NULL, 0, &fd, 1))
			break;
	}
}

static bool binary_changed(const struct broker *broker)
{
	const struct stat *before = &broker->before;
	struct stat now;

	return broker->binary >= 0 &&
	       (fstat(broker->binary, &now) || now.st_size != before->st_size ||
		now.st_mtim.tv_sec != before->st_mtim.tv_sec ||
		now.st_mtim.tv_nsec != before->st_mtim.tv_nsec);
}

static enum job_status fail(struct broker *broker, enum job_status status, const char *why,
			    const char *detail)
{
	snprintf(broker->reply.why, sizeof(broker->reply.why), "%s%s%s", why, *detail ? ": " : "",
		 detail);
	return status;
}

/* The requester gives up at the same time. The alarm's death takes the parser along. */
static void set_alarm(const struct broker *broker, uint64_t more_time)
{
	alarm((broker->request->time_limit + more_time) / SECOND + 1);
}

static bool announce_if_large(const struct broker *broker)
{
	uint64_t seconds = MIN(broker->before.st_size / BYTES_PER_SECOND, MAX_MORE_TIME / SECOND);
	const struct job_reply reply = { JOB_LARGE, broker->reply.id,
					 .more_time = seconds * SECOND };

	if (!seconds)
		return true;
	set_alarm(broker, reply.more_time);
	return message_send(broker->requester, &reply, sizeof(reply), (int[]){ -1, -1, -1 },
			    JOB_REPLY_FDS);
}

static enum job_status run(struct broker *broker, int input)
{
	enum job_kind kind = broker->request->kind;
	pid_t self = getpid(), parser;
	int pair[2], status;

	if (kind == JOB_PROCESS)
		return process_job_run(input, broker->query, broker->fds, &broker->reply,
				       &broker->memory);
	if ((kind == JOB_LOAD && !find_binary(broker)) ||
	    ((kind == JOB_CODE || kind == JOB_POINTS) && !open_candidate(broker)))
		return fail(broker, JOB_NOT_FOUND, broker->why_unread, "");
	if (kind == JOB_LOAD && !announce_if_large(broker))
		return fail(broker, JOB_NOT_FOUND, "its reader was cut off", strerror(errno));
	broker->fds[JOB_FD_DATA] =
		kind == JOB_INDEX ? disk_file(broker->options->index_dir) : memory_file(NULL, 0);
	if (broker->fds[JOB_FD_DATA] < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair) ||
	    (parser = fork()) < 0)
		return fail(broker, JOB_NOT_FOUND, "its parser did not start", strerror(errno));
	if (!parser)
		_exit(kind == JOB_SOURCE ? !read_sources(broker, self, input) :
					   !parse(broker, self, pair[1], input));
	priority_limit_child(parser);
	close(pair[1]);
	serve_parser(broker, pair[0]);
	close(pair[0]);
	if (waitpid(parser, &status, 0) < 0)
		return fail(broker, JOB_FAILED, "its parser was lost", strerror(errno));
	if (binary_changed(broker))
		return fail(broker, JOB_NOT_FOUND, "it changed while it was read", "");
	if (broker->loose.failed)
		return fail(broker, JOB_FAILED, "there was no memory to list --debug-dir", "");
	if (WIFSIGNALED(status))
		return fail(broker, JOB_FAILED, "its parser crashed", strsignal(WTERMSIG(status)));
	if (WEXITSTATUS(status))
		return fail(
			broker, JOB_FAILED,
			"it is corrupt, or too large for its parser's memory (see --max-memory)",
			"");
	return JOB_DONE;
}

void broker_run(const struct job_request *request, const int fds[JOB_REQUEST_FDS],
		const struct naming_options *options)
{
	struct broker broker = {
		.request = request,
		.options = options,
		.query = fds[JOB_FD_QUERY],
		.requester = fds[JOB_FD_REPLY],
		.our_root = open("/", O_PATH | O_CLOEXEC),
		.fds = { -1, fds[JOB_FD_BINARY], fds[JOB_FD_ROOT] },
		.binary = -1,
		.memory = -1,
		.why_unread = "it is gone, changed or unreadable",
	};

	set_alarm(&broker, 0);
	broker.reply.status = run(&broker, fds[JOB_FD_DATA]);
	dict_free(&broker.loose);
	broker.reply.owner = broker.before.st_uid;
	broker.reply.reader = request->may_stay && broker.memory >= 0 ? getpid() : 0;
	if (!message_send(fds[JOB_FD_REPLY], &broker.reply, sizeof(broker.reply), broker.fds,
			  JOB_REPLY_FDS))
		_exit(1);
	if (broker.reply.reader)
		reader_run(fds[JOB_FD_REPLY], broker.memory);
}
