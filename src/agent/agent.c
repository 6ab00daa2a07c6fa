#include "agent/agent.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/utsname.h>

#include "agent/memory.h"
#include "agent/metrics.h"
#include "base/outfile.h"
#include "profile/provenance.h"

#define SHARE_WAITING 16  /* of the memory limit, for dumps that cannot be written */
#define IDLE_INTERVALS 10 /* before a binary is forgotten */
#define RETRY_WRITING (5 * SECOND)
#define METRICS_INTERVAL (15 * SECOND)
#define TIME_TO_FINISH (5 * SECOND)

static void on_coming(void *context, const struct dump_name *name)
{
	struct agent *agent = context;

	vec_each(pusher, &agent->pushers)
		pusher_mark(pusher, agent->store.folder.fd, name);
}

static void on_written(void *context, const struct dump_name *name)
{
	struct agent *agent = context;
	char text[NAME_MAX + 1];

	vec_each(pusher, &agent->pushers)
		pusher_note_written(pusher);
	hook_add(&agent->hook, agent->settings->dir, dump_name_print(name, text));
}

/* Only pprof records the rate, and only pprof is pushed. It goes first, as report prefers it. */
static bool settle_formats(struct agent_settings *settings)
{
	const struct format *pprof = format_named("pprof");
	autovec format_vec given = settings->formats;
	bool with_pprof = !given.len || agent_pushes(settings) || settings->max_cpu > 0;

	settings->formats = (format_vec){ 0 };
	vec_each(format, &given)
		with_pprof |= *format == pprof;
	if (with_pprof && !vec_push(&settings->formats, pprof))
		return false;
	vec_each(format, &given)
		if (*format != pprof && !vec_push(&settings->formats, *format))
			return false;
	return given.len || vec_push(&settings->formats, format_named("folded"));
}

struct error *agent_check(const struct agent_settings *settings)
{
	struct hook hook;
	struct error *error;

	if (settings->interval % SECOND)
		return error_usage(
			"dumps are named to the second; give --interval whole seconds, 1s or more");
	if (settings->max_memory && settings->max_memory < LEAST_MEMORY)
		return error_usage("the BPF maps and one table need more than --max-memory allows; "
				   "give 32M or more");
	TRY(pyroscope_exporter.check(&settings->push));
	TRY(otlp_exporter.check(&settings->otlp));
	error = hook_init(&hook, settings->exec, NULL);
	hook_free(&hook);
	return error;
}

static struct error *settle(struct agent_settings *settings)
{
	settings->interval = settings->interval ? settings->interval : DEFAULT_INTERVAL;
	settings->keep = settings->keep ? settings->keep : DEFAULT_KEEP;
	settings->max_size = settings->max_size ? settings->max_size : DEFAULT_MAX_SIZE;
	settings->max_memory =
		settings->max_memory ? settings->max_memory : memory_default(memory_of_host());
	/* One server's credentials are never shown to the other. */
	if (!settings->push.url) {
		settings->otlp.credentials = settings->push.credentials;
		settings->otlp.authorities = settings->push.authorities;
		settings->otlp.tenant = settings->push.tenant;
	}
	settings->otlp.labels = settings->push.labels;
	return settle_formats(settings) ? NULL : error_nomem();
}

static struct error *check_metrics_file(const char *path)
{
	scoped(outfile_close) struct outfile file = { 0 };
	struct error *error = path ? outfile_open(&file, path) : NULL;
	int code = error ? error->code : 0;

	error_free(error);
	return code ? error_hint(error_os(code, "write %s", path),
				 "give --metrics-file a path in a folder that can be written") :
		      NULL;
}

static void warn_of_settings(const struct agent *agent)
{
	const struct agent_settings *settings = agent->settings;
	const struct folder *folder = &agent->store.folder;
	bool readable = false;

	vec_each(format, &settings->formats)
		readable |= *format == format_named("pprof") || *format == format_named("folded");
	if (!readable)
		warn_with(settings->warn,
			  "stacktally report will not read these dumps; add pprof to -f for that");
	if (settings->push.url)
		pyroscope_warn(&settings->push, &settings->write->view.group_by, settings->warn);
	if (*folder->other_host)
		warn_with(settings->warn,
			  "%s also has dumps of the host %s, which are never deleted; if this "
			  "host's name changes, fix it with --hostname",
			  folder->path, folder->other_host);
}

static struct error *add_pusher(struct agent *agent, const struct exporter *exporter,
				const struct push_settings *server)
{
	const struct pusher pusher = { .exporter = exporter,
				       .settings = server,
				       .group_by = &agent->settings->write->view.group_by,
				       .folder = agent->settings->dir,
				       .warn = agent->settings->warn };

	if (!server->url)
		return NULL;
	return vec_push(&agent->pushers, pusher) ? pusher_start(vec_last(&agent->pushers)) :
						   error_nomem();
}

struct error *agent_open(struct agent *agent, struct agent_settings *settings,
			 struct sampler_settings *sampler)
{
	struct utsname host;

	*agent = (struct agent){ .settings = settings,
				 .event = &sampler->event,
				 .store.folder.fd = -1 };
	TRY(settle(settings));
	if (uname(&host))
		return error_os(errno, "get the host's name");
	/* The kernel would hand the unit's capabilities on to --exec's program. */
	if (prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0))
		return error_os(errno, "keep capabilities from other programs");
	notifier_init(&agent->notifier);
	TRY(hook_init(&agent->hook, settings->exec, settings->warn));
	agent->store = (struct store){
		.folder = { .path = settings->dir,
			    .keep = settings->keep,
			    .max_bytes = settings->max_size,
			    .fd = -1 },
		.listener = { on_coming, on_written, agent },
		.formats = &settings->formats,
		.options = settings->write,
		.max_waiting_bytes = settings->max_memory / SHARE_WAITING,
		.warn = settings->warn,
	};
	dump_host(sampler->host ? sampler->host : host.nodename, agent->store.folder.host);
	TRY(folder_open(&agent->store.folder));
	TRY(check_metrics_file(settings->metrics_file));
	warn_of_settings(agent);
	sampler->max_memory = sampler->naming.max_heap = settings->max_memory;
	sampler->naming.index_dir = settings->dir;
	sampler->forget_after = IDLE_INTERVALS * MIN(settings->interval, 3600 * SECOND);
	sampler->timed = settings->max_cpu > 0 || settings->metrics_file;
	TRY(add_pusher(agent, &pyroscope_exporter, &settings->push));
	return add_pusher(agent, &otlp_exporter, &settings->otlp);
}

static uint64_t slot_now(const struct agent *agent)
{
	return clock_ns(CLOCK_REALTIME) / agent->settings->interval;
}

/* Not while a dump is being written, since their memory would add to that peak. */
static void wake_pushers(struct agent *agent)
{
	vec_each(pusher, &agent->pushers)
		pusher_wake(pusher);
}

static struct error *write_metrics(const struct agent *agent)
{
	const struct metrics metrics = {
		.stats = agent_stats(agent),
		.usage = sampler_usage(agent->session->sampler),
		.store = &agent->store,
		.pushers = &agent->pushers,
		.unnamed = agent->unnamed,
		.filtered = agent->filtered,
		.frequency = agent->pace.frequency,
		.early_dumps = agent->early_dumps,
		.exec_failures = agent->hook.failures,
		.max_memory = agent->settings->max_memory,
	};

	return metrics_write(agent->settings->metrics_file, &metrics);
}

static void update_metrics(struct agent *agent)
{
	struct error *error = agent->settings->metrics_file ? write_metrics(agent) : NULL;

	/* If the dumps fail too, that warning has said it. */
	if (error && !agent->metrics_fail && !agent->store.failing)
		warn_with(agent->settings->warn, "cannot write %s: %s; the metrics stand still",
			  agent->settings->metrics_file,
			  error->code ? strerror(error->code) : error->message);
	agent->metrics_fail = error;
	agent->last_metrics = now_ns();
	error_free(error);
}

void agent_start(struct agent *agent, struct session *session)
{
	uint64_t frequency = agent->event->frequency;

	agent->session = session;
	agent->slot = slot_now(agent);
	agent->pace = (struct pace){ agent->settings->max_cpu, frequency, frequency, now_ns(),
				     sampler_usage(session->sampler).cpu_ns };
	update_metrics(agent);
	notify(&agent->notifier, "READY=1");
}

static void flush(struct agent *agent)
{
	store_flush(&agent->store);
	agent->last_flush = now_ns();
	hook_poll(&agent->hook);
}

static struct error *keep(struct agent *agent, struct profile *profile)
{
	const struct agent_settings *settings = agent->settings;
	uint64_t frequency = agent->session->interval->frequency;
	uint64_t before = profile_total(profile).count, after;
	char comment[80];

	provenance_note(profile, (char *[]){ NULL });
	if (frequency != agent->pace.highest) {
		snprintf(comment, sizeof(comment), "--max-cpu lowered the rate to %" PRIu64 " Hz",
			 frequency);
		profile_add_comment(profile, comment);
	}
	for (uint32_t id = 0; id < dict_count(&profile->samples); id++) {
		size_t depth;
		const uint32_t *stack =
			profile_stack(profile, profile_sample(profile, id)->stack, &depth);

		if (depth && profile_is_unnamed(profile, *stack))
			agent->unnamed += profile_amount(profile, id)->count;
	}
	TRY(filter_apply(settings->filter, &settings->write->view, profile));
	after = profile_total(profile).count;
	agent->kept += after;
	agent->filtered += before - after;
	TRY(store_add(&agent->store, profile));
	agent->last_flush = now_ns();
	hook_poll(&agent->hook);
	return NULL;
}

struct error *agent_take(struct agent *agent, struct profile *profile)
{
	TRY(keep(agent, profile));
	update_metrics(agent);
	return NULL;
}

static struct error *cut(struct agent *agent)
{
	uint64_t frequency = agent->pace.frequency;

	pace_adjust(&agent->pace, now_ns(), sampler_usage(agent->session->sampler).cpu_ns);
	if (agent->pace.frequency < frequency && !agent->slowed)
		warn_with(agent->settings->warn,
			  "--max-cpu lowers the rate to %" PRIu64
			  " Hz; it will follow the load, and each .pb.gz records its own",
			  agent->pace.frequency);
	agent->slowed |= agent->pace.frequency < frequency;
	agent->slot = slot_now(agent);
	return session_cut(agent->session, agent->pace.frequency);
}

static bool must_end_early(struct agent *agent, uint64_t now)
{
	if (sampler_needs_cut(agent->session->sampler)) {
		if (!agent->crowded)
			warn_with(
				agent->settings->warn,
				"an interval ends early to stay within --max-memory; no sample is "
				"lost, and a higher limit keeps intervals whole");
		agent->crowded = true;
		return true;
	}
	if (agent->pace.limit <= 0 || now - agent->last_look < SECOND)
		return false;
	agent->last_look = now;
	return pace_is_urgent(&agent->pace, now, sampler_usage(agent->session->sampler).cpu_ns);
}

struct error *agent_poll(struct agent *agent, bool *asked, uint64_t *wake)
{
	uint64_t now = now_ns(), interval = agent->settings->interval;
	bool due;

	hook_poll(&agent->hook);
	if (now - agent->last_heartbeat >= SECOND) {
		agent->last_heartbeat = now;
		notify(&agent->notifier, "WATCHDOG=1");
	}
	if (agent->store.waiting.len ? now - agent->last_flush >= RETRY_WRITING :
				       now - agent->last_metrics >= METRICS_INTERVAL)
		flush(agent); /* also makes the folder again, in which the metrics may be */
	wake_pushers(agent);
	if (now - agent->last_metrics >= METRICS_INTERVAL)
		update_metrics(agent);
	if (!session_may_cut(agent->session))
		return NULL;
	*wake = MIN(*wake, now_ns() + interval - clock_ns(CLOCK_REALTIME) % interval);
	/* Whichever way the clock has been set, another slot is another interval. */
	due = *asked || slot_now(agent) != agent->slot;
	if (!due && !must_end_early(agent, now))
		return NULL;
	*asked = false;
	agent->early_dumps += !due;
	return cut(agent);
}

struct error *agent_finish(struct agent *agent, struct profile *last)
{
	struct error *error = profile_check(last);
	uint64_t deadline;

	notify(&agent->notifier, "STOPPING=1");
	agent->store.max_waiting_bytes = UINT64_MAX; /* none will wait for long */
	if (error)
		store_flush(&agent->store);
	else
		error = keep(agent, last);
	store_finish(&agent->store);
	wake_pushers(agent);
	deadline = now_ns() + TIME_TO_FINISH;
	while (hook_poll(&agent->hook) && now_ns() < deadline)
		poll(NULL, 0, 10);
	hook_free(&agent->hook);
	vec_each(pusher, &agent->pushers)
		pusher_stop(pusher, deadline);
	update_metrics(agent);
	return error;
}

struct sampler_stats agent_stats(const struct agent *agent)
{
	struct sampler_stats stats = *sampler_stats(agent->session->sampler);

	stats.lost[LOSS_DUMP_DROPPED] = agent->store.dropped_samples;
	return stats;
}

void agent_close(struct agent *agent)
{
	if (!agent->settings)
		return;
	vec_each(pusher, &agent->pushers)
		pusher_free(pusher);
	vec_free(&agent->pushers);
	hook_free(&agent->hook);
	store_free(&agent->store);
}
