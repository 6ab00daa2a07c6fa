/* One reading of a process, by a job or by its reader: what it is given, and what it has found. */
#include <bpf/bpf.h>
#include <inttypes.h>
#include <stdio.h>

#include "binary/process_job.h"
#include "catalogue/process.h"
#include "host/open.h"

#define READ_TIME_LIMIT (10 * SECOND)
#define TIME_TO_ATTACH (5 * SECOND)
#define MAX_FAILURES 3
#define MAX_READERS_LOST 3
#define ANSWER_BYTES_PER_FRAME (16 * KIB) /* on average, at most */
#define MAX_WARNINGS 10
#define NAMES_ARE_FULL "names have filled their memory; see --max-memory"

static void complain(struct processes *processes, struct runtime_process *process, const char *why)
{
	const struct process_record *who = &process->reading.who;

	if (!process->warned && processes->warnings++ < MAX_WARNINGS)
		warn_with(processes->binaries->warn,
			  "generated code of PID %u may lack names, as %s",
			  who->pid ? who->pid : who->own_pid, why);
	process->warned = true;
}

/* The names so far go too: there would be no telling which of them still hold. */
static void refuse(struct processes *processes, struct runtime_process *process, const char *why)
{
	complain(processes, process, why);
	process_forget(processes, process);
	process->refused = true;
	processes_mark_plain(processes, process->reading.who.id);
}

/* A binary that is being loaded may yet turn out to be a runtime's. */
static bool may_be_attached(const struct processes *processes,
			    const struct runtime_process *process)
{
	const struct reading *reading = &process->reading;

	return !reading->state.unknown && now_ns() < reading->first_seen + TIME_TO_ATTACH &&
	       (reading->state.runtime.kind ||
		process->runtime_loads != processes->binaries->runtime_loads ||
		jobs_have(&processes->binaries->jobs, JOB_LOAD));
}

static void take_state(struct processes *processes, struct runtime_process *process,
		       struct process_state *state)
{
	const struct runtime *runtime = runtime_of(state->runtime.kind);
	const struct process_record *who = &process->reading.who;

	state->attached = state->attached && runtime;
	state->runtime.names_code = runtime && runtime->name_code;
	if (state->attached && !process->reading.state.attached &&
	    bpf_map_update_elem(processes->runtimes, &who->id, &state->runtime, BPF_ANY)) {
		complain(processes, process, "the kernel side has no room for more runtimes");
		processes_mark_plain(processes, who->id);
	}
	if (state->attached && !process->reading.state.attached)
		process->born = now_ns();
	process->reading.state = *state;
	if (state->alive && !state->attached && !may_be_attached(processes, process))
		processes_mark_plain(processes, who->id);
	/* A runtime that names its code needs no flags. */
	for (size_t i = 0; i < LACK_COUNT; i++) {
		bool lacks = state->lacks[i] && process->plain &&
			     !(state->attached && state->runtime.names_code);

		if (lacks || processes->lacking[i] == who->pid)
			processes->lacking[i] = lacks ? who->pid : 0;
	}
}

/* Whether some code was gone before it could be named. */
static bool came_too_late(const struct runtime *runtime, struct cursor names)
{
	while (runtime && cursor_left(&names)) {
		struct frame frame;

		cursor_read(&names, &frame, sizeof(frame));
		if (!cursor_block(&names).size && !(runtime->is_guess && runtime->is_guess(frame)))
			return true;
	}
	return false;
}

/* The answer of reader.h. */
static struct error *take_answer(struct processes *processes, struct runtime_process *process,
				 struct cursor names, struct cursor steps)
{
	size_t before = process_bytes(process);

	if (steps.size) {
		buffer_u64(&processes->answers, process->reading.who.id);
		buffer_block(&processes->answers, steps.data, steps.size);
	}
	code_names_add(&process->names, names);
	if (came_too_late(runtime_of(process->reading.state.runtime.kind), names))
		process_hasten_naming(process);
	processes->bytes += process_bytes(process) - before;
	/* A runtime's names hold whatever else is missing, and eviction makes room again. */
	if (processes->bytes > processes->max_bytes && names.size)
		complain(processes, process, NAMES_ARE_FULL);
	return code_names_failed(&process->names) || processes->answers.failed ? error_nomem() :
										 NULL;
}

static struct error *take_entries(struct processes *processes, struct runtime_process *process,
				  struct cursor entries)
{
	const struct process_state *state = &process->reading.state;
	const struct time_span written = { process->last_read, now_ns() };
	size_t before = process_bytes(process);
	bool room = !state->too_large && processes->bytes + entries.size <= processes->max_bytes;
	char why[96];

	if (room && !code_map_add(&process->map, entries, written, state->repeats))
		return error_nomem();
	processes->bytes += process_bytes(process) - before;
	room &= processes->bytes <= processes->max_bytes;
	if (!room && !entries.size && !state->too_large)
		complain(processes, process, NAMES_ARE_FULL);
	else if (state->too_large || process->map.codes.len > MAX_CODE_ENTRIES)
		refuse(processes, process,
		       "its map is too large; the limit is a million entries or 256 MiB");
	else if (!room)
		refuse(processes, process, "the maps have filled their memory; see --max-memory");
	snprintf(why, sizeof(why), "its map has %" PRIu64 " malformed entries; those are left out",
		 state->malformed);
	if (state->malformed)
		complain(processes, process, why);
	return NULL;
}

static void end_full_reading(struct processes *processes, struct runtime_process *process)
{
	process_lengthen_pause(process);
	/* What has killed its readers may have passed. */
	process->readers_lost -= process->readers_lost >= MAX_READERS_LOST;
	process->last_read = process->read_began;
	process->ended = !process->reading.state.alive;
	if (process->ended)
		process_detach(processes, process);
}

/* After a job that has carried the requests, as the process had no reader when it began. */
static void note_reader(struct processes *processes, struct runtime_process *process)
{
	process->answered = process->asked;
	process->has_reader =
		readers_have(&processes->binaries->jobs.readers, process->reading.who.id);
	if (process->wanted_sent || process->has_reader)
		process->needs_forks = !process->has_reader;
}

static struct error *on_read(const struct job *job, struct job_result *result)
{
	struct processes *processes = job->context;
	struct runtime_process *process = processes_find(processes, job->request.mapped.id);
	struct cursor entries, names, steps;
	struct process_state state;

	process->last_tried = process->read_began;
	if (!process->has_reader && is_being_asked(process))
		note_reader(processes, process);
	processes->readings++;
	processes->due = 0;
	cursor_read(&result->output, &state, sizeof(state));
	entries = cursor_block(&result->output);
	names = cursor_block(&result->output);
	steps = cursor_block(&result->output);
	if (result->reply.status != JOB_DONE || result->output.overrun) {
		process->pause = MAX(process->pause, SECOND);
		if (++process->failures >= MAX_FAILURES || !process->reading.who.pid)
			refuse(processes, process, result->reply.why);
		return NULL;
	}
	state.why[sizeof(state.why) - 1] = '\0';
	if (*state.why)
		complain(processes, process, state.why);
	if (result->fds[JOB_FD_BINARY] >= 0) {
		close_fd(&process->reading.file);
		process->reading.file = descriptor_if_spare(take_fd(&result->fds[JOB_FD_BINARY]));
	}
	take_state(processes, process, &state);
	process->failures = 0;
	TRY(take_answer(processes, process, names, steps));
	TRY(take_entries(processes, process, entries));
	if (!process->reading.only_attached)
		end_full_reading(processes, process);
	return NULL;
}

/* The binaries of the runtimes that the process is not known to have. */
static void add_runtime_files(const struct binaries *binaries, uint64_t kinds, struct buffer *input)
{
	autovec VEC(struct runtime_file) files = { 0 };

	for (uint32_t i = 0; i < dict_count(&binaries->files); i++) {
		const struct binary *binary = dict_value(&binaries->files, i);
		const struct runtime *runtime = runtime_of(binary->runtime.kind);
		struct runtime_file file;

		if (!runtime || (kinds >> binary->runtime.kind & 1) || !runtime->attach)
			continue;
		file = (struct runtime_file){ binary->id, binary->runtime, "" };
		snprintf(file.name, sizeof(file.name), "%s", base_name(binary->path));
		input->failed |= !vec_push(&files, file);
	}
	buffer_block(input, files.at, files.len * sizeof(*files.at));
}

static void hand_over(struct buffer *input, struct buffer *block)
{
	buffer_block(input, block->at, block->len);
	input->failed |= block->failed;
	vec_free(block);
}

/* Asking for one may cost another process its own. */
static bool wants_reader(const struct runtime_process *process)
{
	if (process->has_reader || process->readers_lost >= MAX_READERS_LOST)
		return false;
	return process->wanted.len || process->questions.len ||
	       (!process->reading.state.attached && !process->plain);
}

/* Unless it is @full, it only serves the runtime that is attached. */
static struct error *add_job(struct processes *processes, struct runtime_process *process,
			     bool full)
{
	struct reading *reading = &process->reading;
	struct buffer none = { 0 };
	struct job job = {
		.request = { .kind = JOB_PROCESS,
			     .may_stay = wants_reader(process),
			     .time_limit = READ_TIME_LIMIT,
			     .mapped.id = reading->who.id },
		.binary = dup(reading->file),
		.root = dup(reading->root),
		.done = on_read,
		.context = processes,
	};

	reading->sampled = has_new_samples(process);
	reading->only_attached = !full;
	buffer_add(&job.input, reading, sizeof(*reading));
	add_runtime_files(processes->binaries, full ? reading->state.kinds : UINT64_MAX,
			  &job.input);
	if (!process->has_reader)
		process->wanted_sent = process->wanted.len;
	hand_over(&job.input, process->has_reader ? &none : &process->wanted);
	hand_over(&job.input, process->has_reader ? &none : &process->questions);
	TRY(jobs_add(&processes->binaries->jobs, &job));
	process->read_began = MAX(now_ns(), process->last_tried + 1);
	if (!process->has_reader)
		process->asked = MAX(process->read_began, process->answered + 1);
	if (full) {
		process->full_began = process->read_began;
		process->runtime_loads = processes->binaries->runtime_loads;
	}
	return NULL;
}

struct error *process_read(struct processes *processes, struct runtime_process *process)
{
	return add_job(processes, process, true);
}

static void drop_first(struct buffer *buffer, size_t bytes)
{
	buffer->len -= bytes;
	if (buffer->len)
		memmove(buffer->at, buffer->at + bytes, buffer->len);
	else
		vec_free(buffer);
}

/* If the reader fails, nothing is lost yet: a job takes the same requests. */
static struct error *on_answer(void *context, uint64_t id, const struct cursor *answer)
{
	struct processes *processes = context;
	struct runtime_process *process = processes_find(processes, id);
	struct cursor rest = answer ? *answer : cursor_over(NULL, 0);
	struct cursor names = cursor_block(&rest), steps = cursor_block(&rest);

	processes->due = 0;
	if (rest.overrun) {
		process->readers_lost++;
		process_end_reader(processes, process);
		return NULL;
	}
	processes->readings++;
	process->readers_lost = 0;
	process->answered = process->asked;
	drop_first(&process->wanted, process->wanted_sent);
	drop_first(&process->questions, process->questions_sent);
	return take_answer(processes, process, names, steps);
}

struct error *process_ask(struct processes *processes, struct runtime_process *process)
{
	const struct buffer *wanted = &process->wanted, *questions = &process->questions;
	const struct process_state *state = &process->reading.state;
	/* A stepped frame has twice the bytes of a word of the stack. */
	size_t most = MIB + wanted->len / sizeof(struct frame) * ANSWER_BYTES_PER_FRAME +
		      2 * questions->len;
	struct reader_request request = { .process = process->reading.who.id,
					  .most_bytes = MIN(most, MAX_SANDBOX_OUTPUT),
					  .done = on_answer,
					  .context = processes };

	if (!process->has_reader)
		return add_job(processes, process, false);
	buffer_u64(&request.block,
		   sizeof(*state) + 2 * sizeof(uint64_t) + wanted->len + questions->len);
	buffer_add(&request.block, state, sizeof(*state));
	buffer_block(&request.block, wanted->at, wanted->len);
	buffer_block(&request.block, questions->at, questions->len);
	if (request.block.failed || wanted->failed || questions->failed) {
		vec_free(&request.block);
		return error_nomem();
	}
	if (!readers_ask(&processes->binaries->jobs.readers, &request)) {
		process_end_reader(processes, process);
		return has_job(process) ? NULL : add_job(processes, process, false);
	}
	process->asked = MAX(now_ns(), process->answered + 1);
	process->wanted_sent = wanted->len;
	process->questions_sent = questions->len;
	return NULL;
}
