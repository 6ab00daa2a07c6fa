#include "perfdata/perfdata.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/text.h"
#include "perfdata/chains.h"
#include "perfdata/frames.h"
#include "perfdata/stream.h"
#include "profile/events.h"
#include "profile/slices.h"
#include "resolve/raw_profile.h"

#define MISC_HAS_BUILD_ID (1 << 14)
#define READ_AHEAD_EVERY 256 /* samples */

struct reader {
	struct input *input;
	struct perf_header header;
	struct code code;
	struct tasks tasks;
	struct raw_profile raw;
	struct processes processes;
	struct event_choice choice;
	u32_vec choices;      /* each event's id in @choice */
	struct dict counters; /* an id and a thread, to the last value that was read */
	struct chains chains;
	uint64_t lost, lost_by_event;
	uint64_t slice;	 /* 0 also once it is clear that there can be none */
	uint64_t origin; /* of the slices, on perf's clock */
	bool saw_idle;
	struct replay replay;
	struct task_key task; /* of the last sample */
	bool labelled;	      /* its names still hold */

	/* Samples that the raw profile has yet to count. */
	struct sample_key keys[READ_AHEAD_EVERY];
	struct amount amounts[READ_AHEAD_EVERY];
	size_t held;
};

static void reader_free(struct reader **closing)
{
	struct reader *reader = *closing;

	if (!reader)
		return;
	code_free(&reader->code);
	processes_free(&reader->processes);
	perf_header_free(&reader->header);
	tasks_free(&reader->tasks);
	raw_profile_free(&reader->raw);
	choice_free(&reader->choice);
	vec_free(&reader->choices);
	dict_free(&reader->counters);
	chains_free(&reader->chains);
	free(reader);
}

static bool offer_events(struct reader *reader)
{
	while (reader->choices.len < reader->header.events.len) {
		const char *name = reader->header.events.at[reader->choices.len].name;
		char unique[sizeof(reader->header.events.at->name) + 24];
		bool repeated = dict_find(&reader->choice.seen, name, strlen(name)) != DICT_NONE;
		uint32_t id;

		snprintf(unique, sizeof(unique), repeated ? "%s#%zu" : "%s", name,
			 reader->choices.len + 1);
		id = choice_add(&reader->choice, unique, strlen(unique));
		if (!vec_push(&reader->choices, id))
			return false;
	}
	return true;
}

static uint64_t process_of(const struct stack *stack, uint32_t pid)
{
	for (uint32_t i = 0; i < stack->depth; i++)
		if (stack->frames[i].file == FILE_JIT)
			return pid;
	return 0;
}

/* A recording names no map. As perf does, we take the one of that PID in /tmp, on its own host. */
static struct error *find_maps(struct reader *reader)
{
	const struct dict *ids = &reader->raw.processes;
	struct utsname host;

	if (uname(&host) ||
	    (*reader->header.host && strcmp(reader->header.host, host.nodename) != 0))
		return NULL;
	for (uint32_t i = 0; i < dict_count(ids); i++) {
		uint64_t id = *(const uint64_t *)dict_key(ids, i);
		const struct process_record who = { .id = id, .own_pid = id, .user = geteuid() };

		TRY(processes_watch(&reader->processes, &who, open("/", O_PATH | O_CLOEXEC)));
		TRY(processes_poll(&reader->processes, now_ns()));
		TRY(jobs_finish(&reader->code.binaries.jobs, UINT64_MAX));
	}
	return NULL;
}

static void label_task(struct reader *reader, const struct perf_sample *sample)
{
	if (!reader->labelled || reader->task.pid != sample->pid ||
	    reader->task.tid != sample->tid) {
		reader->task = (struct task_key){ .pid = sample->pid, .tid = sample->tid };
		tasks_label(&reader->tasks, &reader->task);
	}
	reader->task.cgroup = sample->cgroup;
	reader->labelled = true;
}

static struct error *count_held(struct reader *reader)
{
	raw_profile_add_counts(&reader->raw, reader->keys, reader->amounts, reader->held);
	reader->held = 0;
	return code_read_ahead(&reader->code, &reader->raw.frames);
}

static uint32_t slice_at(struct reader *reader, uint64_t time)
{
	uint64_t slice;

	if (!reader->slice)
		return 0;
	if (!reader->origin)
		reader->origin = reader->header.first_time;
	slice = (time - MIN(time, reader->origin)) / reader->slice;
	if (time && slice < MOST_SLICES)
		return (uint32_t)slice;
	reader->slice = 0;
	return 0;
}

static struct error *count_sample(void *context, const struct taken_sample *taken)
{
	struct reader *reader = context;
	const struct perf_sample *sample = &taken->sample;
	unsigned int mode = taken->mode;
	const struct stack *stack = &reader->replay.walk.stack;
	struct sample_key *key = &reader->keys[reader->held];
	enum stop stop;

	TRY(perf_frames(&reader->code,
			tasks_space(&reader->tasks, sample->pid, mode == PERF_RECORD_MISC_USER),
			sample, mode, &reader->replay, &stop));
	*key = (struct sample_key){ .task = taken->task,
				    .process = process_of(stack, sample->pid),
				    .stop = stop,
				    .slice = slice_at(reader, sample->time) };
	raw_profile_add_walk(&reader->raw, stack, key);
	reader->amounts[reader->held++] =
		(struct amount){ .count = 1, .weight = MAX(sample->period, 1) };
	return reader->held == READ_AHEAD_EVERY ? count_held(reader) : NULL;
}

static struct error *offer_sample(struct reader *reader, const struct perf_sample *sample,
				  unsigned int mode, uint32_t event, uint64_t period)
{
	struct taken_sample taken;

	if (!choice_takes(&reader->choice, reader->choices.at[event], period))
		return NULL;
	reader->saw_idle |= !sample->tid;
	label_task(reader, sample);
	taken = (struct taken_sample){ *sample, reader->task, mode };
	taken.sample.period = period;
	return chains_take_sample(&reader->chains, &taken);
}

/* Each thread that inherits an event counts from 0, under the same id. */
static uint64_t *last_value(struct reader *reader, const struct perf_sample *sample, uint64_t id)
{
	const struct perf_header *header = &reader->header;
	bool by_thread = header->events.at[sample->event].attr.inherit &&
			 dict_find(&header->cpu_wide, &id, sizeof(id)) == DICT_NONE;
	const uint64_t key[] = { id, by_thread ? sample->tid : 0 };

	return dict_put(&reader->counters, key, sizeof(key));
}

/* A leader's sample is one of each member of its group too, by how far that has counted since. */
static struct error *take_sample(struct reader *reader, struct perf_sample *sample,
				 unsigned int mode)
{
	uint64_t id, value;

	if (!offer_events(reader))
		return error_nomem();
	if (!sample->counters.size)
		return offer_sample(reader, sample, mode, sample->event, sample->period);
	while (perf_next_counter(&reader->header, sample, &id, &value)) {
		const uint32_t *event = dict_get(&reader->header.ids, &id, sizeof(id));
		uint64_t *last = last_value(reader, sample, id);

		if (!last)
			return error_nomem();
		if (value < *last) /* a new thread has the id of one that ended */
			*last = 0;
		if (event && value > *last)
			TRY(offer_sample(reader, sample, mode, *event, value - *last));
		*last = value;
	}
	return NULL;
}

static bool is_anonymous(const char *path)
{
	static const char *const starts[] = { "//anon", "/dev/zero", "/memfd:", "/anon_hugepage",
					      "/SYSV" };

	for (size_t i = 0; i < COUNT_OF(starts); i++)
		if (starts_with(path, starts[i]))
			return true;
	return *path != '/' && strcmp(path, VDSO_PATH) != 0;
}

static void read_identity(struct cursor *body, bool has_build_id, struct file_key *key)
{
	struct cursor identity = cursor_slice(body, 24);
	uint8_t size = cursor_u8(&identity), id[20];

	cursor_bytes(&identity, 3);
	if (has_build_id) {
		cursor_read(&identity, id, sizeof(id));
		text_hex(key->build_id, id, MIN(size, sizeof(id)));
	} else {
		cursor_u32(&identity);
		key->inode = cursor_u64(&identity);
		key->generation = cursor_u64(&identity);
	}
}

static bool take_mapping(struct reader *reader, struct perf_record *record)
{
	struct cursor *body = &record->body;
	uint32_t pid = (uint32_t)cursor_u64(body),
		 mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
	uint64_t start = cursor_u64(body), size = cursor_u64(body), offset = cursor_u64(body);
	struct region region = { .start = start, .end = start + size, .file = FILE_NONE };
	bool is_code = !(record->misc & PERF_RECORD_MISC_MMAP_DATA);
	struct file_key key = { 0 };

	if (record->type == PERF_RECORD_MMAP2) {
		read_identity(body, record->misc & MISC_HAS_BUILD_ID, &key);
		is_code = cursor_u64(body) & PROT_EXEC;
	}
	snprintf(key.path, sizeof(key.path), "%s", cursor_string(body));
	if (mode == PERF_RECORD_MISC_KERNEL)
		return code_add_kernel(&reader->code, &key, start, size, offset);
	if (mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER)
		return true;
	if (is_code) {
		region.file =
			is_anonymous(key.path) ? FILE_JIT : code_add_file(&reader->code, &key);
		region.bias = region.file == FILE_JIT ? 0 : start - offset;
	}
	tasks_map(&reader->tasks, pid, region);
	return !is_code || region.file != FILE_NONE;
}

/* False when memory runs out. */
static bool take_change(struct reader *reader, struct perf_record *record)
{
	struct cursor *body = &record->body;
	struct task_ids ids;
	uint64_t first;
	uint32_t size;

	switch (record->type) {
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		return take_mapping(reader, record);
	case PERF_RECORD_COMM:
		first = cursor_u64(body);
		tasks_rename(&reader->tasks, (uint32_t)first, first >> 32, cursor_string(body),
			     record->misc & PERF_RECORD_MISC_COMM_EXEC);
		return true;
	case PERF_RECORD_FORK:
		cursor_read(body, &ids, sizeof(ids));
		tasks_fork(&reader->tasks, ids, record->misc & PERF_RECORD_MISC_FORK_EXEC);
		return true;
	case PERF_RECORD_EXIT:
		cursor_read(body, &ids, sizeof(ids));
		tasks_exit(&reader->tasks, ids);
		return true;
	case PERF_RECORD_LOST:
		cursor_u64(body);
		reader->lost += cursor_u64(body);
		return true;
	case PERF_RECORD_LOST_SAMPLES:
		reader->lost_by_event += cursor_u64(body);
		return true;
	case PERF_RECORD_CGROUP:
		first = cursor_u64(body);
		raw_profile_add_cgroup(&reader->raw, first, cursor_string(body));
		return true;
	case PERF_RECORD_KSYMBOL:
		first = cursor_u64(body);
		size = (uint32_t)cursor_u64(body);
		return code_add_kernel_symbol(&reader->code, cursor_string(body), first, size);
	default:
		return true;
	}
}

static struct error *on_record(void *context, const struct perf_record *given,
			       struct perf_place place)
{
	struct reader *reader = context;
	struct perf_record record = *given;
	struct perf_sample sample;

	if (record.type == PERF_RECORD_SAMPLE) {
		if (!perf_sample_read(&reader->header, record.body, &sample))
			return perf_corrupt(place, "a sample is malformed, or of no known event");
		return take_sample(reader, &sample, record.misc & PERF_RECORD_MISC_CPUMODE_MASK);
	}
	if (record.type == RECORD_CALLCHAIN_DEFERRED)
		TRY(chains_take_record(&reader->chains, &record.body));
	reader->labelled = false;
	if (!take_change(reader, &record) || reader->tasks.failed)
		return error_nomem();
	return record.body.overrun ? perf_corrupt(place, "a record is too short for its type") :
				     NULL;
}

/* A process that perf attached to may have been idle before its first record and after its last. */
static uint64_t duration_of(const struct reader *reader)
{
	const struct perf_header *header = &reader->header;
	bool from_start = header->events.len && header->events.at->attr.enable_on_exec;

	return from_start || reader->saw_idle ? header->last_time - header->first_time : 0;
}

static void tell_unread(const struct reader *reader, warn_fn *warn)
{
	const struct perf_header *header = &reader->header;
	const char *name = reader->input->name;
	bool has_lbr = false;

	vec_each(event, &header->events)
		has_lbr |= perf_has_lbr_stacks(&event->attr);
	if (has_lbr)
		warn_with(
			warn,
			"%s has LBR stacks, which are not read, so its stacks are truncated; give "
			"the output of perf script",
			name);
	if (header->has_trace)
		warn_with(
			warn,
			"%s has a processor trace, which is not decoded; turn it into samples with "
			"perf inject --itrace",
			name);
	if (header->unknown_records)
		warn_with(warn,
			  "%s: %" PRIu64 " records of unknown types, such as %u, were skipped; if "
			  "samples or frames are missing, give the output of perf script",
			  name, header->unknown_records, header->unknown_type);
	if (reader->chains.unanswered)
		warn_with(warn,
			  "%s: %" PRIu64 " stacks are truncated because their deferred user frames "
			  "never came; record without defer to have them",
			  name, reader->chains.unanswered);
}

static void tell(const struct reader *reader, const uint64_t stops[STOP_COUNT], warn_fn *warn,
		 const struct profile *profile)
{
	const char *name = reader->input->name;

	tell_unread(reader, warn);
	if (reader->header.cut && reader->header.in_parts)
		warn_with(warn,
			  "a file in %s is cut short or damaged at its end; taking the %" PRIu64
			  " whole samples",
			  reader->header.folder, profile_total(profile).count);
	else if (reader->header.cut)
		warn_with(warn,
			  "%s is cut short or damaged at its end; taking the %" PRIu64
			  " samples before byte %" PRIu64,
			  name, profile_total(profile).count, reader->input->offset);
	if (profile->lost)
		warn_with(warn,
			  "%s: perf lost %" PRIu64
			  " records; give perf record a larger -m, or a lower -F",
			  name, profile->lost);
	if (stops[STOP_UNREADABLE] > stops[STOP_COMPLETE] / 20)
		warn_with(warn,
			  "%s: %" PRIu64 " stacks are truncated where perf's copy of them ends; "
			  "record with --call-graph dwarf,65528, or with stacktally",
			  name, stops[STOP_UNREADABLE]);
}

static struct error *resolve(struct reader *reader, const struct kernel_source *kernel,
			     struct profile *profile, uint64_t stops[STOP_COUNT])
{
	scoped(resolver_free) struct resolver resolver = { .raw = &reader->raw,
							   .binaries = &reader->code.binaries,
							   .kernel = *kernel,
							   .runtimes.processes = &reader->processes,
							   .host = reader->header.host,
							   .profile = profile,
							   .stops = stops };

	return resolver_finish(&resolver);
}

struct error *perfdata_read(struct input *input, const char *event, uint64_t slice,
			    const struct naming_options *options, warn_fn *warn,
			    struct profile *profile)
{
	scoped(reader_free) struct reader *reader = calloc(1, sizeof(*reader));
	uint64_t stops[STOP_COUNT] = { 0 };
	struct kernel_source kernel;

	if (!reader)
		return error_nomem();
	reader->input = input;
	reader->slice = slice;
	reader->choice.wanted = event;
	reader->counters = DICT_OF(uint64_t);
	reader->chains = (struct chains){ count_sample, .context = reader };
	tasks_init(&reader->tasks);
	raw_profile_init(&reader->raw);
	processes_init(&reader->processes, &reader->code.binaries);
	TRY(perf_header_read(&reader->header, input));
	TRY(code_init(&reader->code, &reader->header, options, warn));
	TRY(perf_stream_read(input, &reader->header, on_record, reader));
	if (!offer_events(reader))
		return error_nomem();
	TRY(chains_finish(&reader->chains));
	TRY(count_held(reader));
	TRY(code_prepare_names(&reader->code, &reader->raw.frames, &kernel));
	TRY(find_maps(reader));
	TRY(raw_profile_check(&reader->raw));
	profile->duration_ns = duration_of(reader);
	slices_adopt(profile, reader->slice);
	TRY(resolve(reader, &kernel, profile, stops));
	TRY(choice_finish(&reader->choice, input->name, warn, profile));
	/* At its end, perf counts the same losses once more for each event. */
	profile->lost = MAX(reader->lost, reader->lost_by_event);
	tell(reader, stops, warn, profile);
	return NULL;
}

const char *perfdata_in_folder(int folder)
{
	struct stat status;

	return !fstatat(folder, PERF_FOLDER_FILE, &status, 0) && S_ISREG(status.st_mode) ?
		       PERF_FOLDER_FILE :
		       NULL;
}

bool perfdata_detect(struct cursor head)
{
	const char *magic = cursor_bytes(&head, strlen(PERF_MAGIC));

	return magic && (!memcmp(magic, PERF_MAGIC, strlen(PERF_MAGIC)) ||
			 !memcmp(magic, PERF_MAGIC_SWAPPED, strlen(PERF_MAGIC)));
}
