#include <bpf/bpf.h>

#include "catalogue/process.h"

#define FIRST_PAUSE (125 * MILLISECOND)
#define ASK_AGAIN_AFTER (10 * SECOND)
#define MAX_BYTES (1024 * MIB)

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

void process_end_reader(const struct processes *processes, struct runtime_process *process)
{
	if (!process->has_reader)
		return;
	readers_end(&processes->binaries->jobs.readers, process->reading.who.id);
	process->has_reader = false;
	process->asked = process->answered;
}

void process_detach(const struct processes *processes, struct runtime_process *process)
{
	release(process);
	process_end_reader(processes, process);
	vec_free(&process->wanted);
	vec_free(&process->questions);
	if (process->reading.state.attached) /* which fails only if it is not there */
		bpf_map_delete_elem(processes->runtimes, &process->reading.who.id);
}

void process_forget(struct processes *processes, struct runtime_process *process)
{
	process_detach(processes, process);
	processes->bytes -= process_bytes(process);
	code_map_free(&process->map);
	code_names_free(&process->names);
}

void processes_free(struct processes *processes)
{
	for (uint32_t i = 0; i < dict_count(&processes->all); i++)
		process_forget(processes, dict_value(&processes->all, i));
	dict_free(&processes->all);
	vec_free(&processes->answers);
}

struct runtime_process *processes_find(const struct processes *processes, uint64_t id)
{
	return dict_get(&processes->all, &id, sizeof(id));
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
		process->born = reading->first_seen;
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
	if (process->plain)
		processes_mark_plain(processes, who->id);
	processes->due = 0;
	return NULL;
}

static struct runtime_process *find_readable(const struct processes *processes, uint64_t id)
{
	struct runtime_process *process = processes_find(processes, id);

	return process && !process->ended && !process->refused ? process : NULL;
}

struct error *processes_want(struct processes *processes, uint64_t id, struct frame frame)
{
	struct runtime_process *process = find_readable(processes, id);
	uint64_t now = now_ns();
	size_t before;

	if (!process || processes->bytes > processes->max_bytes)
		return NULL;
	before = process_bytes(process);
	if (code_names_want(&process->names, frame, now - MIN(now, ASK_AGAIN_AFTER), now)) {
		processes->due = process->wanted.len ? processes->due : 0;
		buffer_add(&process->wanted, &frame, sizeof(frame));
	}
	processes->bytes += process_bytes(process) - before;
	return process->wanted.failed || code_names_failed(&process->names) ? error_nomem() : NULL;
}

struct buffer *processes_questions(struct processes *processes, uint64_t id)
{
	struct runtime_process *process = find_readable(processes, id);

	if (!process || process->reading.state.unknown)
		return NULL;
	processes->due = 0;
	return &process->questions;
}

bool processes_have_answered(const struct processes *processes, uint64_t id, uint64_t time)
{
	const struct runtime_process *process = find_readable(processes, id);

	return !process || process->answered >= time;
}

void processes_mark_plain(struct processes *processes, uint64_t id)
{
	struct runtime_process *process = processes_find(processes, id);

	if (process)
		process->plain = true;
	if (processes->binaries->tables.program)
		program_mark(processes->binaries->tables.program, id);
}

static struct time_span span_of(const struct processes *processes, struct sampled_in when)
{
	uint64_t offset = processes->clocks.monotonic;

	return (struct time_span){ ((uint64_t)when.first << SLOT_SHIFT) + offset,
				   (((uint64_t)when.last + 1) << SLOT_SHIFT) + offset };
}

bool processes_settled(struct processes *processes, struct sampled_in when)
{
	const struct runtime_process *process = processes_find(processes, when.process);

	return !process || process->ended || process->refused ||
	       span_of(processes, when).latest < process->last_read;
}

struct cursor processes_name(struct processes *processes, struct sampled_in when, uint64_t address)
{
	const struct time_span last_wins = { UINT64_MAX, UINT64_MAX };
	struct runtime_process *process = processes_find(processes, when.process);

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
	size_t before = process_bytes(process);

	(void)key;
	/* One that has ended may still have samples in the intervals that follow. */
	if (!is_being_read(process) && (process->ended ? process->read_began < eviction->named :
							 process->last_used < eviction->idle)) {
		process_forget(eviction->processes, process);
		return false;
	}
	eviction->failed |=
		!code_map_prune(&process->map, eviction->named - MIN(eviction->named, SECOND));
	code_names_prune(&process->names, eviction->named);
	eviction->failed |= code_names_failed(&process->names);
	eviction->processes->bytes += process_bytes(process) - before;
	return true;
}

struct error *processes_evict(struct processes *processes, uint64_t named, uint64_t idle)
{
	struct eviction eviction = { processes, named, idle, false };

	dict_retain(&processes->all, keep_process, &eviction);
	return eviction.failed || processes->all.failed ? error_nomem() : NULL;
}
