#include "session/session.h"

#include "host/probe.h"

struct error *session_open(struct session *session)
{
	struct sampler_settings *settings = session->settings;
	struct processes *processes = &session->processes;
	struct binaries *binaries = &session->binaries;

	session->system_map = -1;
	TRY(sampler_open(settings, &session->sampler));
	TRY(binaries_init(binaries, &settings->naming, settings->warn));
	binaries->max_bytes = memory_share(settings, SHARE_SYMBOLS, UINT64_MAX);
	if (settings->forget_after)
		binaries->names.max_bytes = memory_share(settings, SHARE_NAMES, 8 * MIB);
	binaries->max_index_bytes = settings->max_memory;
	processes_init(processes, binaries);
	processes->max_bytes = memory_share(settings, SHARE_CODE_MAPS, processes->max_bytes);
	if (settings->event.frequency && !measures_waits(settings) && !settings->probe.source)
		processes->sample_period = SECOND / settings->event.frequency;
	processes->may_signal = settings->jvm_attach;
	processes->clocks = clock_offsets_of(getpid());
	TRY(sampler_load(session->sampler, binaries, processes));
	session->relocs = query_relocs(binaries->jobs.query);
	if (settings->naming.kallsyms)
		return system_map_open(settings->naming.kallsyms, &session->relocs, true,
				       &session->system_map);
	if (settings->kernel_frames || settings->wakers)
		warn_of(settings->warn, probe_kernel_symbols());
	return NULL;
}

struct error *session_start(struct session *session, uint64_t duration)
{
	TRY(sampler_start(session->sampler));
	session->deadline = duration ? now_ns() + duration : UINT64_MAX;
	return NULL;
}

size_t session_backlog(const struct session *session)
{
	uint64_t bytes;

	return !!session->interval + sampler_backlog(session->sampler, &bytes);
}

bool session_may_cut(const struct session *session)
{
	uint64_t bytes;

	if (!sampler_backlog(session->sampler, &bytes) && !session->interval)
		return true;
	return session->settings->naming.debuginfod &&
	       bytes < memory_share(session->settings, SHARE_UNNAMED, UINT64_MAX);
}

struct error *session_cut(struct session *session, uint64_t frequency)
{
	reserve_release(&session->reserve);
	return sampler_cut(session->sampler, frequency);
}

/* Lets go of what the interval that was just named was the last to need. */
static struct error *evict(struct session *session, uint64_t since, uint64_t until)
{
	uint64_t forget_after = session->settings->forget_after;

	if (session->settings->naming.index_dir)
		kernel_symbols_park(&session->kernel_symbols, session->settings->naming.index_dir);
	binaries_release(&session->binaries, until);
	processes_release(&session->processes, until);
	TRY(processes_evict(&session->processes, until, since - MIN(since, forget_after)));
	return binaries_evict(&session->binaries, since, until, forget_after);
}

/* False if no interval is ready for the sink yet. */
static bool hand_over(struct session *session)
{
	uint64_t since, until;
	bool last;

	if (!session_name(session))
		return false;
	since = session->interval->started;
	until = since + session->interval->duration;
	last = session->finishing && session_backlog(session) == 1;
	if (session->sink.receive &&
	    (last || !session->error || profile_has_samples(&session->profile)))
		error_keep(&session->error,
			   session->sink.receive(session->context, &session->profile, last));
	interval_pop(&session->interval);
	if (!last)
		profile_free(&session->profile);
	if (!session->finishing)
		error_keep(&session->error, evict(session, since, until));
	return true;
}

void session_run(struct session *session, int fd, bool (*goes_on)(void *context))
{
	while (!session->error &&
	       (goes_on ? goes_on(session->context) : sampler_targets_remain(session->sampler)) &&
	       now_ns() < session->deadline) {
		uint64_t wake = session->deadline;

		if (session->sink.poll)
			error_keep(&session->error, session->sink.poll(session->context, &wake));
		if (session->error || hand_over(session) || session->error)
			continue;
		if (!session_backlog(session))
			reserve_hold(&session->reserve);
		session->binaries.jobs.hurry = session_may_cut(session) ? 0 : HURRY_DOWNLOADS;
		error_keep(&session->error, sampler_run(session->sampler, fd, wake));
	}
	reserve_release(&session->reserve);
	error_keep(&session->error, sampler_stop(session->sampler));
}

struct error *session_finish(struct session *session)
{
	/* Whoever has stopped the run may not wait long, and the queue would be lost. */
	if (session_backlog(session) && now_ns() < session->deadline)
		session->binaries.jobs.hurry = HURRY_DOWNLOADS;
	session->binaries.max_index_bytes = 0;
	jobs_cancel(&session->binaries.jobs, JOB_INDEX);
	error_keep(&session->error, sampler_finish(session->sampler));
	session->finishing = true;
	while (session_backlog(session))
		if (!hand_over(session))
			error_keep(&session->error, sampler_wait(session->sampler));
	return take(&session->error);
}

void session_close(struct session *session)
{
	if (!session->sampler)
		return;
	resolver_free(&session->resolver);
	if (session->interval)
		interval_pop(&session->interval);
	processes_free(&session->processes);
	binaries_free(&session->binaries);
	sampler_close(&session->sampler);
	close_fd(&session->system_map);
	kernel_symbols_free(&session->kernel_symbols);
	reserve_release(&session->reserve);
	profile_free(&session->profile);
	error_free(take(&session->error));
}
