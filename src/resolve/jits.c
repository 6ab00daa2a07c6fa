#include "resolve/jits.h"

#include <inttypes.h>
#include <stdio.h>

#include "abi/abi.h"
#include "host/open.h"

#define READ_TIME_LIMIT (10 * SECOND)
#define FIRST_PAUSE (125 * MILLISECOND)
#define LONGEST_PAUSE (16 * SECOND)
#define LONGEST_BUSY_PAUSE (2 * SECOND)	   /* for a perf map, whose readings date it */
#define NOTICE_COVERS (1100 * MILLISECOND) /* the samples that may follow one unannounced */
#define MAX_BYTES (1024 * MIB)
#define MAX_FAILURES 3
#define MAX_WARNINGS 10

void jits_init(struct jits *jits, struct jobs *jobs, warn_fn *warn)
{
	*jits = (struct jits){ .jobs = jobs,
			       .warn = warn,
			       .max_bytes = MAX_BYTES,
			       .processes = DICT_OF(struct jit_process) };
}

static void release(struct jit_process *process)
{
	close_fd(&process->root);
	close_fd(&process->file);
}

static void drop_map(struct jits *jits, struct jit_process *process)
{
	jits->bytes -= jit_map_bytes(&process->map);
	jit_map_free(&process->map);
}

void jits_free(struct jits *jits)
{
	for (uint32_t i = 0; i < dict_count(&jits->processes); i++) {
		release(dict_value(&jits->processes, i));
		drop_map(jits, dict_value(&jits->processes, i));
	}
	dict_free(&jits->processes);
}

static struct jit_process *find(const struct jits *jits, uint64_t id)
{
	return dict_get(&jits->processes, &id, sizeof(id));
}

static void complain(struct jits *jits, struct jit_process *process, const char *why)
{
	const struct jit_request *who = &process->request;

	if (!process->warned && jits->warnings++ < MAX_WARNINGS)
		warn_with(jits->warn, "generated code of PID %u may lack names, as %s",
			  who->pid ? who->pid : who->own_pid, why);
	process->warned = true;
}

/* The names so far go too: there would be no telling which of them still hold. */
static void refuse(struct jits *jits, struct jit_process *process, const char *why)
{
	complain(jits, process, why);
	drop_map(jits, process);
	release(process);
	process->refused = true;
}

static void take_traits(struct jits *jits, struct jit_process *process, struct jit_answer *answer)
{
	uint8_t *lacks = answer->traits.lacks;

	/* A map from an earlier request lacks what the JVM has compiled since. */
	lacks[LACKS_JVM_MAP] &= !jits->attach && !answer->current;
	/* A map without its flag: process.title has overwritten the command line. */
	if (lacks[LACKS_NODE_MAP] && answer->reading.position.format)
		lacks[LACKS_NODE_MAP] = lacks[LACKS_NODE_FRAMES] = false;
	process->request.traits = answer->traits;
	for (size_t i = 0; i < LACK_COUNT; i++)
		if (lacks[i] || jits->lacking[i] == process->request.pid)
			jits->lacking[i] = lacks[i] ? process->request.pid : 0;
}

static struct error *take_entries(struct jits *jits, struct jit_process *process,
				  const struct jit_reading *reading, struct cursor entries)
{
	const struct time_span written = { process->last_read, now_ns() };
	size_t before = jit_map_bytes(&process->map);
	bool room = !reading->too_large && jits->bytes + entries.size <= jits->max_bytes;
	char why[96];

	if (room && !jit_map_add(&process->map, entries, written, reading->restarted))
		return error_nomem();
	jits->bytes += jit_map_bytes(&process->map) - before;
	if (reading->too_large || process->map.codes.len > MAX_JIT_ENTRIES)
		refuse(jits, process,
		       "its map is too large; the limit is a million entries or 256 MiB");
	else if (!room || jits->bytes > jits->max_bytes)
		refuse(jits, process, "the maps have filled their memory; see --max-memory");
	snprintf(why, sizeof(why), "its map has %" PRIu64 " malformed entries; those are left out",
		 reading->malformed);
	if (reading->malformed)
		complain(jits, process, why);
	return NULL;
}

static bool has_new_samples(const struct jit_process *process)
{
	return process->last_seen + NOTICE_COVERS > process->last_read;
}

static struct error *on_read(const struct job *job, struct job_result *result)
{
	struct jits *jits = job->context;
	struct jit_process *process = find(jits, job->request.mapped.id);
	struct jit_answer answer;
	bool dated;

	process->reading = false;
	cursor_read(&result->output, &answer, sizeof(answer));
	if (result->reply.status != JOB_DONE || result->output.overrun) {
		process->pause = MAX(process->pause, SECOND);
		if (++process->failures >= MAX_FAILURES || !process->request.pid)
			refuse(jits, process, result->reply.why);
		return NULL;
	}
	if (*result->reply.why)
		complain(jits, process, result->reply.why);
	if (result->fds[JOB_FD_BINARY] >= 0) {
		close_fd(&process->file);
		process->file = descriptor_if_spare(take_fd(&result->fds[JOB_FD_BINARY]));
	}
	take_traits(jits, process, &answer);
	dated = answer.reading.position.format == JIT_PERF_MAP &&
		!(jits->attach && answer.traits.jvm) && has_new_samples(process);
	process->pause = MIN(2 * process->pause, dated ? LONGEST_BUSY_PAUSE : LONGEST_PAUSE);
	process->request.position = answer.reading.position;
	process->failures = 0;
	process->ended = !answer.alive;
	TRY(take_entries(jits, process, &answer.reading,
			 cursor_slice(&result->output, cursor_left(&result->output))));
	process->last_read = process->read_began;
	if (process->ended)
		release(process);
	return NULL;
}

static struct error *read_on(struct jits *jits, uint64_t id, struct jit_process *process)
{
	struct jit_request *request = &process->request;
	struct job job = {
		.request = { .kind = JOB_JIT, .time_limit = READ_TIME_LIMIT, .mapped.id = id },
		.done = on_read,
		.context = jits,
	};

	if (process->reading || process->ended || process->refused)
		return NULL;
	process->reading = true;
	process->read_began = now_ns();
	request->attach =
		jits->attach && !request->traits.refuses_attach && has_new_samples(process);
	job.binary = process->file < 0 ? -1 : dup(process->file);
	job.root = process->root < 0 ? -1 : dup(process->root);
	buffer_add(&job.input, request, sizeof(*request));
	return jobs_add(jits->jobs, &job);
}

struct error *jits_watch(struct jits *jits, uint64_t id, const struct jit_request *who, int root)
{
	struct jit_process *process = dict_put(&jits->processes, &id, sizeof(id));
	autoclose int given = root;
	bool first;

	if (!process)
		return error_nomem();
	first = !process->pause;
	if (first) {
		*process = (struct jit_process){
			.request = *who, .root = -1, .file = -1, .pause = FIRST_PAUSE
		};
		process->request.first_seen = now_ns();
		process->request.boot_offset = jits->clocks.boot;
		if (who->pid)
			process->map.clock_shift =
				jits->clocks.monotonic - clock_offsets_of(who->pid).monotonic;
	}
	process->request.user = who->user;
	process->request.group = who->group;
	process->last_seen = process->last_used = now_ns();
	if (process->request.position.format == JIT_PERF_MAP && !process->request.traits.jvm)
		process->pause = MIN(process->pause, LONGEST_BUSY_PAUSE);
	if (given >= 0 && !process->refused && !process->ended) {
		close_fd(&process->root);
		process->root = take_fd(&given);
		process->held_since = process->last_seen;
	}
	return first ? read_on(jits, id, process) : NULL;
}

struct error *jits_poll(struct jits *jits, uint64_t now)
{
	for (uint32_t i = 0; i < dict_count(&jits->processes); i++) {
		struct jit_process *process = dict_value(&jits->processes, i);

		/* One that holds descriptors is read until it is found to have ended. */
		if (now >= process->read_began + process->pause &&
		    (has_new_samples(process) || process->root >= 0))
			TRY(read_on(jits, *(const uint64_t *)dict_key(&jits->processes, i),
				    process));
	}
	return NULL;
}

bool jits_have_read(const struct jits *jits, const struct dict *ids, uint32_t *idle)
{
	for (; *idle < dict_count(ids); ++*idle) {
		const struct jit_process *process =
			find(jits, *(const uint64_t *)dict_key(ids, *idle));

		if (process && process->reading)
			return false;
	}
	return true;
}

struct error *jits_catch_up(struct jits *jits, const struct dict *ids)
{
	for (uint32_t i = 0; i < dict_count(ids); i++) {
		uint64_t id = *(const uint64_t *)dict_key(ids, i);
		struct jit_process *process = find(jits, id);

		if (!process)
			continue;
		process->last_used = now_ns();
		if (has_new_samples(process) || process->request.position.format == JIT_DUMP)
			TRY(read_on(jits, id, process));
	}
	return NULL;
}

/* A slot's number wraps, so it is counted back from a later @time. */
static uint64_t age_of(const struct jits *jits, uint64_t jit, uint64_t time)
{
	return (((time - jits->clocks.monotonic) >> JIT_SLOT_SHIFT) - jit) & JIT_SLOT_MASK;
}

static struct time_span span_of(const struct jits *jits, uint64_t jit, uint32_t more, uint64_t time)
{
	uint64_t offset = jits->clocks.monotonic;
	uint64_t slot = ((time - offset) >> JIT_SLOT_SHIFT) - age_of(jits, jit, time);

	return (struct time_span){ (slot << JIT_SLOT_SHIFT) + offset,
				   ((slot + more + 1) << JIT_SLOT_SHIFT) + offset };
}

uint32_t jits_settled_age(struct jits *jits, uint64_t jit, uint64_t now)
{
	struct jit_process *process = find(jits, jit & ~JIT_SLOT_MASK);

	if (process)
		process->last_used = now;
	if (process && !process->ended && !process->refused &&
	    span_of(jits, jit, 0, now).latest >= process->last_read)
		return 0;
	return age_of(jits, jit, now);
}

const char *jits_name(struct jits *jits, uint64_t jit, uint32_t more, uint64_t address)
{
	struct jit_process *process = find(jits, jit & ~JIT_SLOT_MASK);
	struct time_span sampled = { UINT64_MAX,
				     UINT64_MAX }; /* a recording's: the last one wins */
	uint32_t name;

	if (!process)
		return NULL;
	if (process->request.pid)
		sampled = span_of(jits, jit, more, process->last_used);
	name = jit_map_find(&process->map, address, sampled);
	return name == DICT_NONE ? NULL : dict_key(&process->map.names, name);
}

void jits_release(struct jits *jits, uint64_t time)
{
	for (uint32_t i = 0; i < dict_count(&jits->processes); i++) {
		struct jit_process *process = dict_value(&jits->processes, i);

		if (process->held_since < time && !has_new_samples(process))
			release(process);
	}
}

struct eviction {
	struct jits *jits;
	uint64_t named, idle;
	bool failed;
};

static bool keep_process(void *context, const void *key, void *value)
{
	struct eviction *eviction = context;
	struct jit_process *process = value;
	size_t before = jit_map_bytes(&process->map);

	(void)key;
	/* One that has ended may still have samples in the interval that has begun. */
	if (!process->reading && (process->ended ? process->read_began < eviction->named :
						   process->last_used < eviction->idle)) {
		release(process);
		drop_map(eviction->jits, process);
		return false;
	}
	eviction->failed |=
		!jit_map_prune(&process->map, eviction->named - MIN(eviction->named, SECOND));
	eviction->jits->bytes += jit_map_bytes(&process->map) - before;
	return true;
}

struct error *jits_evict(struct jits *jits, uint64_t named, uint64_t idle)
{
	struct eviction eviction = { jits, named, idle, false };

	dict_retain(&jits->processes, keep_process, &eviction);
	return eviction.failed || jits->processes.failed ? error_nomem() : NULL;
}
