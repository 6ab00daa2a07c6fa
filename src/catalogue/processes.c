#include "catalogue/processes.h"

#include <bpf/bpf.h>
#include <inttypes.h>
#include <stdio.h>

#include "binary/process_job.h"
#include "host/open.h"

#define READ_TIME_LIMIT (10 * SECOND)
#define FIRST_PAUSE (125 * MILLISECOND)
#define LONGEST_PAUSE (16 * SECOND)
#define LONGEST_BUSY_PAUSE (2 * SECOND)	   /* of one that is to be read often */
#define NOTICE_COVERS (1100 * MILLISECOND) /* the samples that may follow one unannounced */
#define MAX_BYTES (1024 * MIB)
#define MAX_FAILURES 3
#define MAX_WARNINGS 10

void processes_init(struct processes *processes, struct binaries *binaries)
{
	*processes = (struct processes){ .binaries = binaries,
					 .runtimes = -1,
					 .max_bytes = MAX_BYTES,
					 .all = DICT_OF(struct runtime_process) };
}

static void release(struct runtime_process *process)
{
	close_fd(&process->reading.root);
	close_fd(&process->reading.file);
}

/* It will be read no more. */
static void detach(const struct processes *processes, struct runtime_process *process)
{
	release(process);
	vec_free(&process->wanted);
	if (process->reading.state.attached) /* which fails only if it is not there */
		bpf_map_delete_elem(processes->runtimes, &process->reading.who.id);
}

static void forget(struct processes *processes, struct runtime_process *process)
{
	detach(processes, process);
	processes->bytes -= code_map_bytes(&process->map);
	code_map_free(&process->map);
}

void processes_free(struct processes *processes)
{
	for (uint32_t i = 0; i < dict_count(&processes->all); i++)
		forget(processes, dict_value(&processes->all, i));
	dict_free(&processes->all);
}

static struct runtime_process *find(const struct processes *processes, uint64_t id)
{
	return dict_get(&processes->all, &id, sizeof(id));
}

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
	forget(processes, process);
	process->refused = true;
}

static void take_state(struct processes *processes, struct runtime_process *process,
		       const struct process_state *state)
{
	const struct process_record *who = &process->reading.who;

	if (state->attached && !process->reading.state.attached &&
	    bpf_map_update_elem(processes->runtimes, &who->id, &state->runtime, BPF_ANY))
		complain(processes, process, "the kernel side has no room for more runtimes");
	process->reading.state = *state;
	for (size_t i = 0; i < LACK_COUNT; i++)
		if (state->lacks[i] || processes->lacking[i] == who->pid)
			processes->lacking[i] = state->lacks[i] ? who->pid : 0;
}

static struct error *take_entries(struct processes *processes, struct runtime_process *process,
				  struct cursor entries)
{
	const struct process_state *state = &process->reading.state;
	const struct time_span written = { process->last_read, now_ns() };
	size_t before = code_map_bytes(&process->map);
	bool room = !state->too_large && processes->bytes + entries.size <= processes->max_bytes;
	char why[96];

	if (room && !code_map_add(&process->map, entries, written, state->repeats))
		return error_nomem();
	processes->bytes += code_map_bytes(&process->map) - before;
	if (state->too_large || process->map.codes.len > MAX_CODE_ENTRIES)
		refuse(processes, process,
		       "its map is too large; the limit is a million entries or 256 MiB");
	else if (!room || processes->bytes > processes->max_bytes)
		refuse(processes, process, "the maps have filled their memory; see --max-memory");
	snprintf(why, sizeof(why), "its map has %" PRIu64 " malformed entries; those are left out",
		 state->malformed);
	if (state->malformed)
		complain(processes, process, why);
	return NULL;
}

static bool has_new_samples(const struct runtime_process *process)
{
	return process->last_seen + NOTICE_COVERS > process->last_read;
}

static bool is_being_read(const struct runtime_process *process)
{
	return process->last_tried != process->read_began;
}

static struct error *on_read(const struct job *job, struct job_result *result)
{
	struct processes *processes = job->context;
	struct runtime_process *process = find(processes, job->request.mapped.id);
	struct process_state state;

	process->last_tried = process->read_began;
	cursor_read(&result->output, &state, sizeof(state));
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
	process->pause = MIN(2 * process->pause, state.read_often && has_new_samples(process) ?
							 LONGEST_BUSY_PAUSE :
							 LONGEST_PAUSE);
	process->failures = 0;
	process->ended = !state.alive;
	TRY(take_entries(processes, process,
			 cursor_slice(&result->output, cursor_left(&result->output))));
	process->last_read = process->read_began;
	if (process->ended)
		detach(processes, process);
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

		if (!runtime || (kinds >> binary->runtime.kind & 1) ||
		    !(runtime->attach ? binary->runtime.walkable : runtime == &jit_runtime))
			continue;
		file = (struct runtime_file){ binary->id, binary->runtime, "" };
		snprintf(file.name, sizeof(file.name), "%s", base_name(binary->path));
		input->failed |= !vec_push(&files, file);
	}
	buffer_block(input, files.at, files.len * sizeof(*files.at));
}

static struct error *read_on(struct processes *processes, struct runtime_process *process)
{
	struct reading *reading = &process->reading;
	struct job job = {
		.request = { .kind = JOB_PROCESS,
			     .time_limit = READ_TIME_LIMIT,
			     .mapped.id = reading->who.id },
		.done = on_read,
		.context = processes,
	};

	if (is_being_read(process) || process->ended || process->refused)
		return NULL;
	reading->sampled = has_new_samples(process);
	job.binary = dup(reading->file);
	job.root = dup(reading->root);
	buffer_add(&job.input, reading, sizeof(*reading));
	add_runtime_files(processes->binaries, reading->state.kinds, &job.input);
	buffer_add(&job.input, process->wanted.at,
		   process->wanted.len * sizeof(struct code_record));
	vec_free(&process->wanted);
	TRY(jobs_add(&processes->binaries->jobs, &job));
	process->read_began = MAX(now_ns(), process->last_tried + 1);
	return NULL;
}

struct error *processes_watch(struct processes *processes, const struct process_record *who,
			      int root)
{
	struct runtime_process *process = dict_put(&processes->all, &who->id, sizeof(who->id));
	autoclose int given = root;
	struct reading *reading;

	if (!process)
		return error_nomem();
	reading = &process->reading;
	if (!process->pause) {
		*reading = (struct reading){ .boot_offset = processes->clocks.boot,
					     .first_seen = now_ns(),
					     .may_signal = processes->may_signal,
					     .root = -1,
					     .file = -1 };
		process->pause = FIRST_PAUSE;
		process->map.clock_shift =
			processes->clocks.monotonic - clock_offsets_of(who->pid).monotonic;
	}
	reading->who = *who;
	process->last_seen = process->last_used = now_ns();
	if (reading->state.read_often)
		process->pause = MIN(process->pause, LONGEST_BUSY_PAUSE);
	if (given >= 0 && !process->refused && !process->ended) {
		close_fd(&reading->root);
		reading->root = take_fd(&given);
		process->held_since = process->last_seen;
	}
	return process->read_began ? NULL : read_on(processes, process);
}

struct error *processes_want(struct processes *processes, struct code_record code)
{
	struct runtime_process *process = find(processes, code.process);

	if (!process || process->ended || process->refused)
		return NULL;
	code.time += processes->clocks.monotonic - process->map.clock_shift;
	return vec_push(&process->wanted, code) ? NULL : error_nomem();
}

struct error *processes_poll(struct processes *processes, uint64_t now)
{
	for (uint32_t i = 0; i < dict_count(&processes->all); i++) {
		struct runtime_process *process = dict_value(&processes->all, i);

		/* One that holds descriptors is read until it is found to have ended. */
		if (process->wanted.len ||
		    (now >= process->read_began + process->pause &&
		     (has_new_samples(process) || process->reading.root >= 0)))
			TRY(read_on(processes, process));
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
			find(processes, *(const uint64_t *)dict_key(ids, i));

		if (!process || process->last_tried >= *since)
			continue;
		process->last_used = *since;
		if (has_new_samples(process) || process->reading.state.read_always)
			TRY(read_on(processes, process));
		*done &= !is_being_read(process);
	}
	return NULL;
}

static struct time_span span_of(const struct processes *processes, struct sampled_in when)
{
	uint64_t offset = processes->clocks.monotonic;

	return (struct time_span){ ((uint64_t)when.first << SLOT_SHIFT) + offset,
				   (((uint64_t)when.last + 1) << SLOT_SHIFT) + offset };
}

bool processes_settled(struct processes *processes, struct sampled_in when)
{
	const struct runtime_process *process = find(processes, when.process);

	return !process || process->ended || process->refused ||
	       span_of(processes, when).latest < process->last_read;
}

struct cursor processes_name(struct processes *processes, struct sampled_in when, uint64_t address)
{
	const struct time_span last_wins = { UINT64_MAX, UINT64_MAX };
	struct runtime_process *process = find(processes, when.process);

	if (!process)
		return cursor_over(NULL, 0);
	return code_map_find(&process->map, address,
			     process->reading.who.pid ? span_of(processes, when) : last_wins);
}

void processes_release(struct processes *processes, uint64_t time)
{
	for (uint32_t i = 0; i < dict_count(&processes->all); i++) {
		struct runtime_process *process = dict_value(&processes->all, i);

		if (process->held_since < time && !has_new_samples(process))
			release(process);
	}
}

struct eviction {
	struct processes *processes;
	uint64_t named, idle;
	bool failed;
};

static bool keep_process(void *context, const void *key, void *value)
{
	struct eviction *eviction = context;
	struct runtime_process *process = value;
	size_t before = code_map_bytes(&process->map);

	(void)key;
	/* One that has ended may still have samples in the intervals that follow. */
	if (!is_being_read(process) && (process->ended ? process->read_began < eviction->named :
							 process->last_used < eviction->idle)) {
		forget(eviction->processes, process);
		return false;
	}
	eviction->failed |=
		!code_map_prune(&process->map, eviction->named - MIN(eviction->named, SECOND));
	eviction->processes->bytes += code_map_bytes(&process->map) - before;
	return true;
}

struct error *processes_evict(struct processes *processes, uint64_t named, uint64_t idle)
{
	struct eviction eviction = { processes, named, idle, false };

	dict_retain(&processes->all, keep_process, &eviction);
	return eviction.failed || processes->all.failed ? error_nomem() : NULL;
}
