#include <bpf/bpf.h>

#include "sampler/blocks.h"
#include "sampler/notices.h"
#include "sampler/state.h"

#define DRAIN_BATCH 1024
#define RECORDS_PER_LOOK 256

static uint64_t value_of(const struct sampler *sampler, uint64_t samples)
{
	return samples * sampler->current->sample_value;
}

/* For samples that are on their way to the raw profile. */
static struct amount take_samples(struct sampler *sampler, struct count count)
{
	struct amount amount = { .count = value_of(sampler, count.samples),
				 .weight = value_of(sampler, count.weight) };
	double value = (double)value_of(sampler, 1);

	sampler->drained += count.samples;
	sampler->drained_value += amount.count;
	if (measures_waits(sampler->settings)) {
		amount.events = count.samples;
		amount.squares = (double)count.samples * value * value;
	} else if (sampler->settings->probe.source) {
		amount.events = count.events;
		amount.squares =
			(double)count.squares[0] +
			(double)count.squares[1] * (double)(1ULL << 2 * LARGE_WEIGHT_SHIFT);
	}
	return amount;
}

/* Its last part makes it a sample, unless it is the stack of a wait or of a block. */
static struct amount take_deferred(struct sampler *sampler, struct cursor record)
{
	const struct deferred_record *head =
		cursor_bytes(&record, offsetof(struct deferred_record, words));

	return head && head->last && !head->key.deferred ?
		       take_samples(sampler, count_of_one(head->weight, head->events)) :
		       (struct amount){ 0 };
}

/* The first sight of a stack, a function or a process. */
static void add_first_sight(struct raw_profile *raw, uint32_t type, struct cursor record)
{
	struct cursor body = cursor_at(&record, offsetof(struct stack, id));
	uint64_t id = cursor_u64(&body);

	if (type == RECORD_STACK)
		raw_profile_add_stack(raw, id, body);
	else if (type == RECORD_FUNCTION)
		raw_profile_add_function(raw, record);
	else
		launches_add(&raw->launches, record);
}

/* A container's names are looked up now, as they may be gone when its samples are named. */
static struct error *add_cgroup(struct sampler *sampler, struct cursor record)
{
	struct container container;
	char path[PATH_MAX];
	uint64_t id = notice_cgroup(record, path);

	for (struct interval *each = sampler->current; each; each = each->next)
		raw_profile_add_cgroup(&each->raw, id, path);
	container_from_cgroup(path, &container);
	containers_names(&sampler->containers, &container);
	return rules_judge(&sampler->targets.rules, &sampler->program, id, path);
}

static struct error *on_record(void *context, struct cursor record, int fd, int root)
{
	struct sampler *sampler = context;
	struct raw_profile *raw = &sampler->current->raw;
	union {
		uint32_t type;
		struct process_record process;
		struct code_record code;
		struct sample_record sample;
		struct process_change change;
	} told = { 0 };

	/* A starved sampler can take minutes over one batch. */
	if (++sampler->records % RECORDS_PER_LOOK == 0)
		starvation_watch(sampler);
	memcpy(&told, record.data, MIN(record.size, sizeof(told)));
	switch (told.type) {
	case RECORD_FILE:
		return notice_file(sampler->binaries, record, fd, root);
	case RECORD_DEFERRED:
		return deferred_add(&sampler->deferred, record, raw,
				    take_deferred(sampler, record));
	case RECORD_INTERPRETED:
		return deferred_add_interpreted(&sampler->deferred, record);
	case RECORD_PROCESS:
		/* One outside our PID namespace cannot be found, and comes without a root. */
		return told.process.pid ? processes_watch(sampler->processes, &told.process, root) :
					  NULL;
	case RECORD_CODE:
		return processes_want(sampler->processes, told.code.process, told.code.frame);
	case RECORD_CHANGE:
		return uprobes_note(&sampler->probes.uprobes, &told.change);
	case RECORD_WAIT_BEGUN:
	case RECORD_WAIT_ENDED:
	case RECORD_WAKER:
		return waits_note(&sampler->waits, record, raw);
	case RECORD_CGROUP:
		return add_cgroup(sampler, record);
	case RECORD_STACK:
	case RECORD_FUNCTION:
	case RECORD_LAUNCH:
		/* During a cut it may be meant for either interval. */
		for (struct interval *each = sampler->current; each; each = each->next)
			add_first_sight(&each->raw, told.type, record);
		return NULL;
	case RECORD_SAMPLE:
		raw_profile_add_count(raw, &told.sample.key,
				      take_samples(sampler, count_of_one(told.sample.weight,
									 told.sample.events)));
		sampler->overflowed = true;
		return NULL;
	default:
		return error_new(
			"the BPF program sent a record of unknown type %u; please report this",
			told.type);
	}
}

static void on_delay(void *sampler)
{
	starvation_watch(sampler);
}

struct error *drain_ring(struct sampler *sampler)
{
	go_on_after(sampler, deferred_resume(&sampler->deferred, 0));
	return intake_collect(sampler->intake, on_record, on_delay, sampler);
}

struct error *drain_counts(struct sampler *sampler, uint32_t epoch)
{
	int map = sampler->program.counts[epoch & EPOCH_MAP];
	autofree struct sample_key *keys = calloc(DRAIN_BATCH, sizeof(*keys));
	struct count counts[DRAIN_BATCH];
	struct amount amounts[DRAIN_BATCH];
	uint32_t position, *from = NULL;

	if (!keys)
		return error_nomem();
	for (bool more = true; more; from = &position) {
		uint32_t got = DRAIN_BATCH;

		more = !bpf_map_lookup_and_delete_batch(map, from, &position, keys, counts, &got,
							NULL);
		if (!more && errno != ENOENT)
			return error_os(errno, "drain the BPF counts");
		for (uint32_t i = 0; i < got; i++)
			amounts[i] = take_samples(sampler, counts[i]);
		raw_profile_add_counts(&sampler->current->raw, keys, amounts, got);
		sampler->keys_drained += got;
	}
	sampler->stats.drains++;
	return raw_profile_check(&sampler->current->raw);
}

/* A server's child that has ended holds nothing, but a command is asked what it held at its end. */
static bool still_holds(const struct sampler *sampler, uint32_t pid)
{
	return sampler->settings->command || sampler->targets_ended || !pid ||
	       !kill((pid_t)pid, 0) || errno != ESRCH;
}

static void count_block(void *context, const struct block_key *key, const struct block *block)
{
	struct sampler *sampler = context;
	const struct count count = count_of_one(block->size * block->events, block->events);

	(void)key;
	if (still_holds(sampler, block->key.task.pid))
		raw_profile_add_count(&sampler->current->raw, &block->key,
				      take_samples(sampler, count));
}

struct error *drain_blocks(struct sampler *sampler)
{
	TRY(blocks_visit(&sampler->program, count_block, sampler));
	return raw_profile_check(&sampler->current->raw);
}

struct error *drain_switch(struct sampler *sampler, uint32_t step)
{
	uint32_t before = sampler->program.controls->epoch;

	__atomic_store_n(&sampler->program.controls->epoch, (before ^ EPOCH_MAP) + step,
			 __ATOMIC_SEQ_CST);
	go_on_after(sampler, tables_wait_for_programs(&sampler->binaries->tables));
	sampler->last_drain = now_ns();
	sampler->overflowed = false;
	return drain_counts(sampler, before);
}

struct error *drain_counters(struct sampler *sampler)
{
	struct sampler_stats *stats = &sampler->stats;
	const struct counters before = sampler->counters, *now = &sampler->counters;

	TRY(program_counters(&sampler->program, &sampler->counters));
	stats->lost[LOSS_RING_FULL] += value_of(sampler, now->lost_ring - before.lost_ring) +
				       now->lost_waiting - before.lost_waiting;
	/* Only userspace knows what the open waits have come to. */
	stats->samples = !measures_waits(sampler->settings) ?
				 now->samples :
				 sampler->drained_value + sampler->waits.charged +
					 stats->lost[LOSS_RING_FULL];
	stats->samples -= sampler->unwanted;
	stats->cpu_samples = now->samples;
	stats->queued_ns = now->queued;
	stats->throttled_ns = now->throttled;
	stats->waits = now->waits;
	stats->waits_walked = now->walked;
	stats->waits_untracked = now->untracked;
	sampler->stats.idle = sampler->counters.idle;
	sampler->stats.other_tasks = sampler->counters.ticks - sampler->counters.samples -
				     sampler->counters.idle - sampler->counters.foreign;
	sampler->stats.other_tasks += measures_waits(sampler->settings) ? 0 : sampler->unwanted;
	sampler->stats.outside_namespace = sampler->counters.foreign;
	if (sampler->settings->probe.source)
		probes_count(sampler);
	return NULL;
}

uint64_t drain_missing(const struct sampler *sampler)
{
	const struct counters *sent = &sampler->counters;
	uint64_t samples = sent->samples - sent->lost_ring;

	return value_of(sampler, samples - MIN(samples, sampler->drained)) + sent->waited -
	       MIN(sent->waited, sampler->waits.ended);
}
