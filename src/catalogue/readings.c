/* When the worker is to read a process, what it is given, and what it has found. */
#include <bpf/bpf.h>
#include <inttypes.h>
#include <stdio.h>

#include "binary/process_job.h"
#include "catalogue/process.h"
#include "host/open.h"

#define READ_TIME_LIMIT (10 * SECOND)
#define LONGEST_PAUSE (16 * SECOND)
#define SHORTEST_NAMING_PAUSE (10 * MILLISECOND)
#define LONGEST_NAMING_PAUSE (4 * SECOND)
#define NAMING_PAUSES_PER_AGE 64
#define LEAST_HASTENED_AGE (4 * SECOND)
#define TIME_TO_ATTACH (5 * SECOND)
#define MAX_FAILURES 3
#define MAX_WARNINGS 10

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

static struct error *take_names(struct processes *processes, struct runtime_process *process,
				struct cursor entries, struct cursor names)
{
	const struct process_state *state = &process->reading.state;
	const struct time_span written = { process->last_read, now_ns() };
	size_t before = process_bytes(process);
	bool room = !state->too_large && processes->bytes + entries.size <= processes->max_bytes;
	char why[96];

	/* Code was gone before it was read, so the next reading had better come sooner. */
	if (!code_names_add(&process->names, names) && process->naming_age > LEAST_HASTENED_AGE)
		process->naming_age =
			MIN(process->naming_age, LONGEST_NAMING_PAUSE * NAMING_PAUSES_PER_AGE) / 4;
	if (code_names_failed(&process->names) ||
	    (room && !code_map_add(&process->map, entries, written, state->repeats)))
		return error_nomem();
	processes->bytes += process_bytes(process) - before;
	room &= processes->bytes <= processes->max_bytes;
	/* A runtime's names hold whatever else is missing, and eviction makes room again. */
	if (!room && !entries.size && !state->too_large)
		complain(processes, process, "names have filled their memory; see --max-memory");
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
	const struct process_state *state = &process->reading.state;

	process->pause = MIN(2 * process->pause, state->read_often && has_new_samples(process) ?
							 LONGEST_BUSY_PAUSE :
							 LONGEST_PAUSE);
	process->last_read = process->read_began;
	process->ended = !state->alive;
	if (process->ended)
		process_detach(processes, process);
}

static struct error *on_read(const struct job *job, struct job_result *result)
{
	struct processes *processes = job->context;
	struct runtime_process *process = processes_find(processes, job->request.mapped.id);
	struct cursor entries, names, answers;
	struct process_state state;

	process->last_tried = process->read_began;
	processes->readings++;
	processes->due = 0;
	cursor_read(&result->output, &state, sizeof(state));
	entries = cursor_block(&result->output);
	names = cursor_block(&result->output);
	answers = cursor_block(&result->output);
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
	if (answers.size) {
		buffer_u64(&processes->answers, process->reading.who.id);
		buffer_block(&processes->answers, answers.data, answers.size);
	}
	TRY(take_names(processes, process, entries, names));
	if (!process->reading.only_attached)
		end_full_reading(processes, process);
	return processes->answers.failed ? error_nomem() : NULL;
}

/* The binaries of the runtimes that the process is not known to have. */
static void add_runtime_files(const struct binaries *binaries, uint64_t kinds, struct buffer *input)
{
	autovec VEC(struct runtime_file) files = { 0 };

	for (uint32_t i = 0; i < dict_count(&binaries->files); i++) {
		const struct binary *binary = dict_value(&binaries->files, i);
		const struct runtime *runtime = runtime_of(binary->runtime.kind);
		struct runtime_file file;

		if (!runtime || (kinds >> binary->runtime.kind & 1) ||
		    !runtime->attach)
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

static bool can_read(const struct runtime_process *process)
{
	return !is_being_read(process) && !process->ended && !process->refused;
}

/* Unless it is @full, it only serves the runtime that is attached. */
static struct error *read_on(struct processes *processes, struct runtime_process *process,
			     bool full)
{
	struct reading *reading = &process->reading;
	struct job job = {
		.request = { .kind = JOB_PROCESS,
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
	hand_over(&job.input, &process->wanted);
	hand_over(&job.input, &process->questions);
	TRY(jobs_add(&processes->binaries->jobs, &job));
	process->read_began = MAX(now_ns(), process->last_tried + 1);
	process->naming_age += process->last_tried ? process->read_began - process->last_tried : 0;
	if (full) {
		process->full_began = process->read_began;
		process->runtime_loads = processes->binaries->runtime_loads;
	}
	return NULL;
}

static uint64_t next_full_reading(const struct processes *processes,
				  const struct runtime_process *process)
{
	const struct process_state *state = &process->reading.state;

	if (!process->full_began || (!state->alive && process->last_read) ||
	    (!state->attached && (process->questions.len ||
				  (process->runtime_loads != processes->binaries->runtime_loads &&
				   has_new_samples(process)))))
		return 0;
	/* One that holds descriptors is read until it is found to have ended. */
	return has_new_samples(process) || process->reading.root >= 0 ?
		       process->full_began + process->pause :
		       UINT64_MAX;
}

/*
 * What is not named when a process ends stays so, but each reading costs two forks. With a pause
 * that grows with the time, the loss is a fixed share of it.
 */
static uint64_t next_naming(const struct runtime_process *process, uint64_t now)
{
	uint64_t pause = process->naming_age / NAMING_PAUSES_PER_AGE;

	pause = MIN(MAX(pause, SHORTEST_NAMING_PAUSE), LONGEST_NAMING_PAUSE);
	if (process->questions.len)
		return 0;
	if (process->wanted.len)
		return process->read_began + pause;
	/* Its frames wait in the ring, which wakes nobody for them. */
	return process->reading.state.runtime.names_code && has_new_samples(process) ? now + pause :
										       UINT64_MAX;
}

struct error *processes_poll(struct processes *processes, uint64_t now)
{
	if (now < processes->due && processes->runtime_loads == processes->binaries->runtime_loads)
		return NULL;
	processes->due = UINT64_MAX;
	processes->runtime_loads = processes->binaries->runtime_loads;
	for (uint32_t i = 0; i < dict_count(&processes->all); i++) {
		struct runtime_process *process = dict_value(&processes->all, i);
		uint64_t full = next_full_reading(processes, process);
		uint64_t due = MIN(full, next_naming(process, now));

		if (can_read(process) && due <= now)
			TRY(read_on(processes, process, full <= now));
		else if (can_read(process))
			processes->due = MIN(processes->due, due);
	}
	return NULL;
}

struct error *processes_catch_up(struct processes *processes, const struct dict *ids,
				 uint64_t *since, bool *done)
{
	*since = *since ? *since : now_ns();
	*done = true;
	for (uint32_t i = 0; i < dict_count(ids); i++) {
		struct runtime_process *process =
			processes_find(processes, *(const uint64_t *)dict_key(ids, i));

		if (!process || MIN(process->last_tried, process->full_began) >= *since)
			continue;
		process->last_used = *since;
		if (can_read(process) && (has_new_samples(process) || process->wanted.len ||
					  process->reading.state.read_always))
			TRY(read_on(processes, process, true));
		*done &= !is_being_read(process);
	}
	return NULL;
}
