/* When each process is read. */
#include "catalogue/process.h"

#define LONGEST_PAUSE (16 * SECOND)
#define RARITY 16 /* by which the pause is longer while samples show that the process lives */
#define SILENCE (2 * NOTICE_COVERS) /* after which it is taken to have no more samples */
#define READER_IDLE_AFTER (10 * SECOND)

/* Powers of two, so that the namings of all processes fall together, and share their wake-ups. */
#define SHORTEST_NAMING_PAUSE (1ULL << 21) /* 2 ms */
#define LONGEST_NAMING_PAUSE (1ULL << 29)  /* 0.5 s */
#define FORKS_COST 8			   /* without a reader both are so many times as long */
#define NAMING_PAUSES_PER_AGE 64
#define LONGEST_USEFUL_PERIOD (10 * MILLISECOND)
#define MOST_HASTE 4
#define LEAST_HASTENED_AGE SECOND

void process_lengthen_pause(struct runtime_process *process)
{
	bool busy = process->reading.state.read_often && has_new_samples(process);

	process->pause = MIN(2 * process->pause, busy ? LONGEST_BUSY_PAUSE : LONGEST_PAUSE);
}

/* All its names come from its runtime, so a full reading can only find its end, or a new map. */
static bool is_self_sufficient(const struct runtime_process *process)
{
	const struct process_state *state = &process->reading.state;

	return state->attached && state->runtime.names_code && !state->read_often &&
	       !state->read_always && !process->reading.may_signal;
}

static uint64_t next_full_reading(const struct processes *processes,
				  const struct runtime_process *process)
{
	const struct process_state *state = &process->reading.state;
	uint64_t due = process->full_began + process->pause;

	if (has_job(process))
		return UINT64_MAX;
	if (!process->full_began || (!state->alive && process->last_read) ||
	    (!state->attached && (process->questions.len ||
				  (process->runtime_loads != processes->binaries->runtime_loads &&
				   has_new_samples(process)))))
		return 0;
	/* One that holds descriptors is read until it is found to have ended. */
	if (!has_new_samples(process) && process->reading.root < 0)
		return UINT64_MAX;
	if (!is_self_sufficient(process))
		return due;
	return MIN(MAX(due, process->last_seen + SILENCE),
		   process->full_began + RARITY * process->pause);
}

static uint64_t longest_naming_pause(const struct runtime_process *process)
{
	return LONGEST_NAMING_PAUSE * (process->needs_forks ? FORKS_COST : 1);
}

/* Whoever pays for more samples than usual can pay for as many more readings. */
static uint64_t haste(const struct processes *processes, const struct runtime_process *process)
{
	if (!processes->sample_period || process->needs_forks)
		return 1;
	return MIN(MAX(LONGEST_USEFUL_PERIOD / processes->sample_period, 1), MOST_HASTE);
}

/*
 * What is not named when a process ends stays so, but each reading has its cost. With a pause that
 * grows with the time, the loss is a fixed share of it. To look more often than samples come gains
 * little.
 */
static uint64_t naming_pause(const struct processes *processes,
			     const struct runtime_process *process, uint64_t now)
{
	uint64_t pause = SHORTEST_NAMING_PAUSE * (process->needs_forks ? FORKS_COST : 1);
	uint64_t age = now - MIN(now, process->born);
	uint64_t most = MAX(age / NAMING_PAUSES_PER_AGE / haste(processes, process),
			    MIN(processes->sample_period, LONGEST_USEFUL_PERIOD));

	while (2 * pause <= MIN(most, longest_naming_pause(process)))
		pause *= 2;
	return pause;
}

void process_hasten_naming(struct runtime_process *process)
{
	uint64_t now = now_ns();
	uint64_t age =
		MIN(now - process->born, longest_naming_pause(process) * NAMING_PAUSES_PER_AGE);

	if (age > LEAST_HASTENED_AGE)
		process->born = now - age / 4;
}

static bool can_be_asked(const struct runtime_process *process)
{
	return process->has_reader ? !is_being_asked(process) : !is_being_read(process);
}

static uint64_t next_naming(const struct processes *processes,
			    const struct runtime_process *process, uint64_t now)
{
	uint64_t pause;

	if (!can_be_asked(process))
		return UINT64_MAX;
	if (process->questions.len)
		return 0;
	/* The frames of one that is running wait in the ring, which wakes nobody for them. */
	if (!process->wanted.len &&
	    (!process->reading.state.runtime.names_code || now > process->last_seen + SILENCE))
		return UINT64_MAX;
	pause = naming_pause(processes, process, now);
	return ((process->wanted.len ? process->asked : now) / pause + 1) * pause;
}

static uint64_t end_of_reader(const struct runtime_process *process)
{
	return process->has_reader && !is_being_asked(process) ?
		       MAX(process->last_seen, process->asked) + READER_IDLE_AFTER :
		       UINT64_MAX;
}

static bool can_be_read(const struct runtime_process *process)
{
	return !process->ended && !process->refused;
}

/* A reading that is begun here sets the time of the next poll when it ends. */
static struct error *poll_process(struct processes *processes, struct runtime_process *process,
				  uint64_t now)
{
	uint64_t due;

	if (next_full_reading(processes, process) <= now)
		TRY(process_read(processes, process));
	if (next_naming(processes, process, now) <= now)
		TRY(process_ask(processes, process));
	if (end_of_reader(process) <= now)
		process_end_reader(processes, process);
	due = MIN(next_full_reading(processes, process), next_naming(processes, process, now));
	processes->due = MIN(processes->due, MIN(due, end_of_reader(process)));
	return NULL;
}

struct error *processes_poll(struct processes *processes, uint64_t now)
{
	if (now < processes->due && processes->runtime_loads == processes->binaries->runtime_loads)
		return NULL;
	processes->due = UINT64_MAX;
	processes->runtime_loads = processes->binaries->runtime_loads;
	for (uint32_t i = 0; i < dict_count(&processes->all); i++) {
		struct runtime_process *process = dict_value(&processes->all, i);

		if (can_be_read(process))
			TRY(poll_process(processes, process, now));
	}
	return NULL;
}

static struct error *catch_up(struct processes *processes, struct runtime_process *process,
			      uint64_t since, bool *done)
{
	bool is_read = MIN(process->last_tried, process->full_began) >= since;

	process->last_used = MAX(process->last_used, since);
	if (!is_read && can_be_read(process) && !has_job(process) &&
	    (has_new_samples(process) || process->reading.state.read_always))
		TRY(process_read(processes, process));
	if (process->answered < since && process->wanted.len && can_be_asked(process))
		TRY(process_ask(processes, process));
	*done &= (is_read || !has_job(process)) &&
		 (process->answered >= since || (!is_being_asked(process) && !process->wanted.len));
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

		if (process)
			TRY(catch_up(processes, process, *since, done));
	}
	return NULL;
}
