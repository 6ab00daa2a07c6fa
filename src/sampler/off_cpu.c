/* A run's waits, from its start to the last charge. bpf/sources/waits.h is the kernel's half. */
#include "sampler/state.h"

#define LEAST_WALKS_PER_CPU 8
#define FIRST_SCANS_WITHIN (2 * SECOND)
#define LAST_SCANS_WITHIN (2 * SECOND)
#define MAX_LAST_SCANS 16
#define SCAN_POLL (2 * MILLISECOND)

struct error *off_cpu_open(struct sampler *sampler)
{
	waits_init(&sampler->waits, sampler->settings->min_block, sampler->program.waiters);
	sampler->program.controls->min_block = sampler->settings->min_block;
	sampler->full_frequency = sampler->settings->event.frequency;
	warn_of(sampler->settings->warn, program_load_sleepers(&sampler->program));
	if (!sampler->program.second)
		return NULL;
	return scanner_start(&sampler->scanner, sampler->program.sleepers);
}

/* --max-cpu lowers the frequency, and the walks follow it. */
void off_cpu_pace(struct sampler *sampler)
{
	uint64_t walks = sampler->full_frequency ?
				 WALKS_PER_CPU * sampler->settings->event.frequency /
					 sampler->full_frequency :
				 WALKS_PER_CPU;

	sampler->program.controls->walks_per_cpu = MAX(walks, LEAST_WALKS_PER_CPU);
}

struct error *off_cpu_start(struct sampler *sampler)
{
	off_cpu_pace(sampler);
	sampler->waits.from = sampler->started - sampler->clock_offset;
	TRY(program_watch_switches(&sampler->program, true));
	if (sampler->scanner.pid)
		sampler->program.sleepers_controls->asleep_since =
			sampler->started - sampler->clock_offset;
	scanner_poll(&sampler->scanner, now_ns(), sampler->settings->warn);
	return NULL;
}

static struct error *drop_lost_waits(struct sampler *sampler)
{
	autovec u64_vec ended = { 0 };

	if (sampler->counters.lost_ends == sampler->lost_ends)
		return NULL;
	sampler->lost_ends = sampler->counters.lost_ends;
	TRY(waits_find_ended(&sampler->waits, &ended));
	TRY(drain_ring(sampler));
	waits_drop(&sampler->waits, &ended);
	return NULL;
}

struct error *off_cpu_tick(struct sampler *sampler)
{
	uint64_t unwalked = sampler->counters.waits - sampler->counters.walked, now = now_ns();
	struct scanner *scanner = &sampler->scanner;

	scanner->wanted |= unwalked != sampler->unwalked;
	sampler->unwalked = unwalked;
	/* The start's sleepers are owed their tables promptly, whatever a scan costs. */
	if (now < sampler->started + FIRST_SCANS_WITHIN)
		scanner->not_before = 0;
	scanner_poll(scanner, now, sampler->settings->warn);
	if (scanner->finished)
		sampler->program.sleepers_controls->asleep_since = 0;
	return drop_lost_waits(sampler);
}

/* The tracepoint stays for now, as the last scans must learn of threads that have woken. */
void off_cpu_stop(struct sampler *sampler, uint64_t now)
{
	sampler->program.controls->walks_per_cpu = 0;
	sampler->waits.until = now - sampler->clock_offset;
}

static struct error *scan_last(struct sampler *sampler)
{
	struct scanner *scanner = &sampler->scanner;
	uint32_t last = scanner->finished + MAX_LAST_SCANS;
	uint64_t deadline;

	/* A large binary's table may take longer than all the scans that wait for it. */
	TRY(jobs_finish(&sampler->binaries->jobs, UINT64_MAX));
	deadline = now_ns() + LAST_SCANS_WITHIN;
	TRY(off_cpu_tick(sampler));
	while (scanner->pid && (scanner->busy || scanner->wanted) && scanner->finished < last &&
	       now_ns() < deadline) {
		TRY(drain_ring(sampler));
		/* A sleeper in generated code waits for its process to be attached. */
		TRY(processes_poll(sampler->processes, now_ns()));
		TRY(jobs_finish(&sampler->binaries->jobs, deadline));
		TRY(jobs_step(&sampler->binaries->jobs, &(int){ intake_ready(sampler->intake) }, 1,
			      now_ns() + SCAN_POLL));
		scanner->not_before = 0;
		scanner_poll(scanner, now_ns(), sampler->settings->warn);
	}
	scanner_stop(scanner);
	return NULL;
}

void off_cpu_finish(struct sampler *sampler)
{
	go_on_after(sampler, scan_last(sampler));
	go_on_after(sampler, program_watch_switches(&sampler->program, false));
	go_on_after(sampler, tables_wait_for_programs(&sampler->binaries->tables));
	go_on_after(sampler, drain_ring(sampler));
	go_on_after(sampler, drain_counters(sampler));
	go_on_after(sampler, drop_lost_waits(sampler));
	go_on_after(sampler, waits_cut(&sampler->waits, sampler->waits.until,
				       &sampler->current->raw, &sampler->current->carried));
}
