#include "resolve/raw_profile.h"

#include <stdio.h>

#include "profile/slices.h"
#include "resolve/waker.h"

#define MOST_RECENT 65536 /* stacks */
#define LEAST_MERGED 4096 /* entries */

struct callers {
	size_t first; /* in @caller_frames */
	uint32_t count;
	uint32_t stop; /* of a deferred walk's, which include the leaf; STOP_COUNT if frames are
			  missing */
};

struct entry {
	uint64_t stack;
	uint32_t process, slot; /* the number of the process + 1, or 0 */
	uint32_t leaf;		/* DICT_NONE if there are no frames */
	uint32_t task : 25, stop : 5, waiting : 1, deferred : 1;
	uint32_t waker; /* its number + 1, or 0 */
	uint32_t state : 31 - SLICE_BITS, slice : SLICE_BITS;
	uint32_t of_retry : 1; /* of a waker, as in its key */
};

struct tally {
	struct amount amount; /* with the weight in periods; it has squares only if those are 1 */
	uint32_t more_slots;  /* of time that it covers, after the entry's own */
};

/* What an entry has become in the profile. */
struct named_entry {
	struct entry key;
	uint32_t stack;
	enum stop stop;
};

_Static_assert(STOP_COUNT < 32, "a stop must fit its field");
_Static_assert(MOST_SLICES < 1 << SLICE_BITS, "and an interval's slices theirs");

void raw_profile_init(struct raw_profile *raw)
{
	*raw = (struct raw_profile){ .callers = DICT_OF(struct callers),
				     .cgroups = DICT_OF(char *),
				     .functions = DICT_OF(struct buffer),
				     .counts = DICT_OF(struct tally) };
}

void raw_profile_free(struct raw_profile *raw)
{
	for (uint32_t id = 0; id < dict_count(&raw->cgroups); id++)
		free_pointer(dict_value(&raw->cgroups, id));
	for (uint32_t id = 0; id < dict_count(&raw->functions); id++)
		free_pointer(dict_value(&raw->functions, id));
	dict_free(&raw->functions);
	dict_free(&raw->processes);
	dict_free(&raw->frames);
	dict_free(&raw->callers);
	vec_free(&raw->caller_frames);
	dict_free(&raw->tasks);
	dict_free(&raw->wakers);
	dict_free(&raw->cgroups);
	launches_free(&raw->launches);
	dict_free(&raw->counts);
}

struct error *raw_profile_check(const struct raw_profile *raw)
{
	return raw->failed || raw->frames.failed || raw->counts.failed || raw->processes.failed ||
			       raw->wakers.failed || launches_failed(&raw->launches) ?
		       error_nomem() :
		       NULL;
}

size_t raw_profile_bytes(const struct raw_profile *raw)
{
	return dict_bytes(&raw->frames) + dict_bytes(&raw->callers) +
	       raw->caller_frames.cap * sizeof(uint32_t) + dict_bytes(&raw->tasks) +
	       dict_bytes(&raw->cgroups) + dict_bytes(&raw->counts) + dict_bytes(&raw->functions) +
	       dict_bytes(&raw->wakers) + raw->function_bytes + launches_bytes(&raw->launches);
}

/* NULL if they are known already, or memory has run out. */
static struct callers *new_callers(struct raw_profile *raw, uint64_t id)
{
	struct callers *callers = dict_put(&raw->callers, &id, sizeof(id));

	raw->failed |= !callers;
	if (!callers || callers->count)
		return NULL;
	callers->first = raw->caller_frames.len;
	return callers;
}

static void add_caller(struct raw_profile *raw, struct callers *callers, const struct frame *frame)
{
	uint32_t id = dict_add(&raw->frames, frame, sizeof(*frame));

	if (id != DICT_NONE && vec_push(&raw->caller_frames, id)) {
		callers->count++;
	} else {
		callers->stop = STOP_COUNT;
		raw->failed = true;
	}
}

void raw_profile_add_stack(struct raw_profile *raw, uint64_t id, struct cursor frames)
{
	struct callers *callers = new_callers(raw, id);

	cursor_bytes(&frames, sizeof(struct frame)); /* the leaf is in each sample's key */
	while (callers && cursor_left(&frames) >= sizeof(struct frame)) {
		size_t count = MIN(cursor_left(&frames) / sizeof(struct frame), DICT_BATCH);
		struct cursor batch[DICT_BATCH];

		for (size_t i = 0; i < count; i++)
			batch[i] = cursor_slice(&frames, sizeof(struct frame));
		dict_warm(&raw->frames, batch, count);
		for (size_t i = 0; i < count; i++)
			add_caller(raw, callers, (const void *)batch[i].data);
	}
}

void raw_profile_add_deferred(struct raw_profile *raw, uint64_t deferred_id,
			      const struct stack *stack, enum stop stop)
{
	struct callers *callers = new_callers(raw, deferred_id);

	if (!callers)
		return;
	callers->stop = stop;
	for (uint32_t i = 0; i < stack->depth; i++)
		add_caller(raw, callers, &stack->frames[i]);
}

static bool has_lines(struct cursor function)
{
	struct cursor at = cursor_at(&function, offsetof(struct function_record, format));

	return cursor_u32(&at) != FORMAT_UNREAD;
}

void raw_profile_add_function(struct raw_profile *raw, struct cursor record)
{
	struct cursor at = cursor_at(&record, offsetof(struct function_record, id));
	uint64_t id = cursor_u64(&at);
	struct buffer *kept = dict_put(&raw->functions, &id, sizeof(id));

	if (kept && !has_lines(buffer_cursor(kept))) {
		raw->function_bytes -= kept->cap;
		kept->len = 0;
		buffer_add(kept, record.data, record.size);
		raw->function_bytes += kept->cap;
	}
	raw->failed |= !kept || kept->failed;
}

void raw_profile_add_cgroup(struct raw_profile *raw, uint64_t id, const char *path)
{
	char **kept = dict_put(&raw->cgroups, &id, sizeof(id));

	if (kept && !*kept)
		*kept = strdup(path);
	raw->failed |= !kept || !*kept;
}

static uint32_t task_number(struct raw_profile *raw, const struct task_key *task)
{
	if (raw->last_task >= dict_count(&raw->tasks) ||
	    memcmp(dict_key(&raw->tasks, raw->last_task), task, sizeof(*task)) != 0)
		raw->last_task = dict_add(&raw->tasks, task, sizeof(*task));
	return raw->last_task;
}

static struct entry entry_of(struct raw_profile *raw, const struct sample_key *key)
{
	uint32_t task = task_number(raw, &key->task);
	struct entry entry = { .stack = key->stack,
			       .slot = key->slot,
			       .slice = key->slice,
			       .leaf = DICT_NONE,
			       .task = task,
			       .stop = key->stop,
			       .waiting = key->waiting,
			       .deferred = key->deferred,
			       .state = raw->marks_waits ? STATE_RUNNING : STATE_NONE };

	if (key->leaf.file != FILE_NONE)
		entry.leaf = dict_add(&raw->frames, &key->leaf, sizeof(key->leaf));
	if (key->process)
		entry.process = dict_add(&raw->processes, &key->process, sizeof(key->process)) + 1;
	if (entry.task != task || (key->leaf.file != FILE_NONE && entry.leaf == DICT_NONE)) {
		entry = (struct entry){ .leaf = DICT_NONE, .stop = STOP_COUNT };
		raw->failed = true;
	}
	return entry;
}

static void add_batch(struct raw_profile *raw, const struct sample_key *keys,
		      const struct amount *amounts, size_t count)
{
	struct entry entries[DICT_BATCH];
	struct cursor wanted[DICT_BATCH];

	for (size_t i = 0; i < count; i++)
		wanted[i] = cursor_over(&keys[i].leaf, sizeof(keys[i].leaf));
	dict_warm(&raw->frames, wanted, count);
	for (size_t i = 0; i < count; i++) {
		entries[i] = entry_of(raw, &keys[i]);
		wanted[i] = cursor_over(&entries[i], sizeof(entries[i]));
	}
	dict_warm(&raw->counts, wanted, count);
	for (size_t i = 0; i < count; i++) {
		struct tally *total = dict_put(&raw->counts, &entries[i], sizeof(entries[i]));

		raw->samples += amounts[i].count;
		if (total)
			amount_add(&total->amount, amounts[i]);
	}
}

void raw_profile_add_counts(struct raw_profile *raw, const struct sample_key *keys,
			    const struct amount *amounts, size_t count)
{
	for (size_t i = 0; i < count; i += DICT_BATCH)
		add_batch(raw, keys + i, amounts + i, MIN(count - i, DICT_BATCH));
}

void raw_profile_add_count(struct raw_profile *raw, const struct sample_key *key,
			   struct amount amount)
{
	add_batch(raw, key, &amount, 1);
}

void raw_profile_add_wait(struct raw_profile *raw, const struct sample_key *key,
			  enum thread_state state, const struct sample_key *waker,
			  struct amount amount)
{
	struct entry entry = entry_of(raw, key);
	struct tally *total;

	entry.state = state;
	if (waker) {
		struct entry other = entry_of(raw, waker);

		other.of_retry = waker->of_retry;
		entry.waker = dict_add(&raw->wakers, &other, sizeof(other)) + 1;
	}
	total = dict_put(&raw->counts, &entry, sizeof(entry));
	raw->samples += amount.count;
	if (total)
		amount_add(&total->amount, amount);
}

void raw_profile_carry(struct raw_profile *to, const struct raw_profile *from,
		       const struct sample_key *key)
{
	const struct callers *old = dict_get(&from->callers, &key->stack, sizeof(key->stack));
	char *const *cgroup = dict_get(&from->cgroups, &key->task.cgroup, sizeof(key->task.cgroup));
	struct callers *callers = old ? new_callers(to, key->stack) : NULL;

	if (cgroup && *cgroup)
		raw_profile_add_cgroup(to, key->task.cgroup, *cgroup);
	launches_carry(&to->launches, &from->launches, &key->task);
	if (!callers)
		return;
	callers->stop = old->stop;
	for (uint32_t i = 0; i < old->count; i++) {
		const struct frame *frame =
			dict_key(&from->frames, from->caller_frames.at[old->first + i]);
		const struct buffer *function =
			dict_get(&from->functions, &frame->file, sizeof(frame->file));

		add_caller(to, callers, frame);
		if (function)
			raw_profile_add_function(to, buffer_cursor(function));
	}
}

void raw_profile_add_walk(struct raw_profile *raw, const struct stack *stack,
			  struct sample_key *key)
{
	key->leaf = stack->depth ? stack->frames[0] : (struct frame){ FILE_NONE, 0 };
	key->stack = stack->depth > 1 ? stack->id : 0;
	if (stack->depth > 1)
		raw_profile_add_stack(
			raw, stack->id,
			cursor_over(stack->frames, stack->depth * sizeof(struct frame)));
}

static const char *cgroup_of(const struct raw_profile *raw, const struct task_key *task)
{
	char *const *known = dict_get(&raw->cgroups, &task->cgroup, sizeof(task->cgroup));

	return known && *known ? *known : "";
}

struct sifting {
	struct raw_profile *raw;
	const bool *dropped; /* for each task */
};

static bool is_kept(void *context, const void *key, void *value)
{
	const struct sifting *sifting = context;
	uint32_t task = ((const struct entry *)key)->task;
	bool dropped = task < dict_count(&sifting->raw->tasks) && sifting->dropped[task];

	sifting->raw->samples -= dropped ? ((const struct tally *)value)->amount.count : 0;
	return !dropped;
}

void raw_profile_end_trials(struct raw_profile *raw, cgroup_test_fn *wanted, const void *context)
{
	autofree bool *dropped = calloc(dict_count(&raw->tasks) + 1, sizeof(*dropped));
	bool any = false;

	raw->failed |= !dropped;
	for (uint32_t id = 0; dropped && id < dict_count(&raw->tasks); id++) {
		const struct task_key *task = dict_key(&raw->tasks, id);

		dropped[id] = task->on_trial && !wanted(context, cgroup_of(raw, task));
		any |= dropped[id];
	}
	if (any)
		dict_retain(&raw->counts, is_kept, &(struct sifting){ raw, dropped });
}

static uint32_t label_task(const struct resolver *resolver, const struct task_key *task,
			   enum thread_state state)
{
	const struct label_source source = { &resolver->raw->launches, resolver->containers,
					     resolver->host };

	return labels_add(resolver->profile, &source, task, cgroup_of(resolver->raw, task),
			  state_names[state]);
}

/* Gives the entry's frames and how its walk ended; STOP_COUNT if its stack never came. */
static enum stop gather(const struct raw_profile *raw, const struct entry *entry,
			uint32_t ids[MAX_FRAMES], size_t *depth)
{
	const struct callers *callers =
		dict_get(&raw->callers, &entry->stack, sizeof(entry->stack));

	*depth = 0;
	if (entry->stack && !callers)
		return entry->waiting ? STOP_NOT_WALKED : STOP_COUNT;
	if (callers && callers->stop == STOP_COUNT)
		return STOP_COUNT;
	if (entry->leaf != DICT_NONE)
		ids[(*depth)++] = entry->leaf;
	for (uint32_t i = 0; callers && i < callers->count && *depth < MAX_FRAMES; i++)
		ids[(*depth)++] = raw->caller_frames.at[callers->first + i];
	return entry->deferred && callers ? callers->stop : entry->stop;
}

static struct sampled_in when_sampled(const struct raw_profile *raw, const struct entry *entry,
				      uint32_t more_slots)
{
	const uint64_t *id = entry->process ? dict_key(&raw->processes, entry->process - 1) : NULL;

	return (struct sampled_in){ id ? *id : 0, entry->slot, entry->slot + more_slots };
}

/* A hash of the names of the generated frames, which are the same all through the slots. */
static uint64_t hash_names(const struct raw_profile *raw, struct processes *processes,
			   const struct entry *entry, uint32_t more_slots)
{
	const struct sampled_in when = when_sampled(raw, entry, more_slots);
	uint32_t ids[MAX_FRAMES];
	uint64_t hash = 0;
	size_t depth;

	/* A stack that is still to come has any names. */
	if (gather(raw, entry, ids, &depth) == STOP_COUNT || (entry->stack && !depth))
		return entry->slot;
	for (size_t i = 0; i < depth; i++) {
		const struct frame *frame = dict_key(&raw->frames, ids[i]);

		if (frame->file == FILE_JIT)
			hash = hash_mix(
				hash + 1,
				(uintptr_t)processes_name(processes, when, frame->offset).data);
	}
	return hash;
}

/* Entries that differ only in their slots, and have the same names. */
struct slot_run {
	struct entry entry;
	uint64_t names;
};

struct aged_entry {
	uint64_t slot;
	uint32_t id;
};

/* True if the entry has been added to that of its run, which @runs finds in @merged. */
static bool join_run(struct raw_profile *raw, struct processes *processes, uint32_t id,
		     struct dict *runs, struct dict *merged)
{
	const struct entry *entry = dict_key(&raw->counts, id);
	const struct tally *tally = dict_value(&raw->counts, id);
	struct slot_run key = { *entry, hash_names(raw, processes, entry, tally->more_slots) };
	const struct entry *first;
	struct tally *total;
	uint32_t *run, more;

	key.entry.slot = 0;
	run = dict_put(runs, &key, sizeof(key));
	if (run && *run) {
		first = dict_key(merged, *run - 1);
		total = dict_value(merged, *run - 1);
		more = MAX(entry->slot - first->slot + tally->more_slots, total->more_slots);
		/* The code may have had another name in between. */
		if (hash_names(raw, processes, first, more) == key.names) {
			total->more_slots = more;
			amount_add(&total->amount, tally->amount);
			return true;
		}
	}
	if (run)
		*run = dict_count(merged) + 1;
	return false;
}

void raw_profile_merge_slots(struct raw_profile *raw, struct processes *processes)
{
	scoped(dict_free) struct dict runs = DICT_OF(uint32_t), merged = DICT_OF(struct tally);
	autovec VEC(struct aged_entry) aged = { 0 };
	uint32_t count = dict_count(&raw->counts);

	if (!dict_count(&raw->processes) || count < MAX(2 * raw->merged, LEAST_MERGED) ||
	    !vec_reserve(&aged, count))
		return;
	for (uint32_t id = 0; id < count; id++)
		aged.at[aged.len++] = (struct aged_entry){
			((const struct entry *)dict_key(&raw->counts, id))->slot, id
		};
	vec_sort_by_key(&aged);
	vec_each(each, &aged) {
		const struct entry *entry = dict_key(&raw->counts, each->id);
		struct tally *kept;

		if (entry->slot && processes_settled(processes, when_sampled(raw, entry, 0)) &&
		    join_run(raw, processes, each->id, &runs, &merged))
			continue;
		kept = dict_put(&merged, entry, sizeof(*entry));
		if (!kept)
			return; /* the raw profile stays as it was */
		*kept = *(struct tally *)dict_value(&raw->counts, each->id);
	}
	merged.failed = raw->counts.failed;
	dict_free(&raw->counts);
	raw->counts = merged;
	raw->merged = dict_count(&merged);
	merged = (struct dict){ 0 };
}

/* A stale frame pointer leads past the JVM's compiled frames, and still reaches the root. */
static bool may_skip_frames(const struct raw_profile *raw, const struct raw_stack *stack)
{
	if (!stack->process || !stack->process->reading.state.lacks[LACKS_JVM_FRAME_POINTER])
		return false;
	for (size_t i = 0; i < stack->depth; i++)
		if (((const struct frame *)dict_key(&raw->frames, stack->ids[i]))->file == FILE_JIT)
			return true;
	return false;
}

/* Appends the entry's locations to @stack, unless the stop is STOP_COUNT. */
static enum stop name_frames(const struct raw_profile *raw, struct interleaver *interleaver,
			     const struct entry *entry, uint32_t more_slots, uint32_t *stack,
			     size_t *depth)
{
	uint32_t ids[MAX_FRAMES];
	struct raw_stack frames = { .ids = ids,
				    .when = when_sampled(raw, entry, more_slots),
				    .waiting = entry->waiting };
	enum stop stop = gather(raw, entry, ids, &frames.depth);

	if (stop >= STOP_COUNT)
		return STOP_COUNT;
	if (entry->process)
		frames.process =
			processes_find(interleaver->source->processes, frames.when.process);
	if (stop == STOP_COMPLETE && may_skip_frames(raw, &frames))
		stop = STOP_NO_RULE;
	frames.whole = stop == STOP_COMPLETE;
	frames.broken = stop == STOP_INTERPRETER;
	*depth += interleave(interleaver, &frames, stack + *depth);
	if (stop == STOP_COMPLETE && !frames.whole)
		stop = STOP_INTERPRETER;
	if (!frames.whole)
		stack[(*depth)++] = profile_add_truncated(interleaver->profile);
	return stop;
}

/* Begins @stack with the waker, if that can be told. */
static enum stop name_waker(const struct raw_profile *raw, struct interleaver *interleaver,
			    uint32_t number, uint32_t *stack, size_t *depth)
{
	struct entry entry = *(const struct entry *)dict_key(&raw->wakers, number);
	enum stop stop;

	entry.waiting = false;
	stop = name_frames(raw, interleaver, &entry, 0, stack, depth);
	if (stop == STOP_COUNT ||
	    !waker_arrange(interleaver->profile, dict_key(&raw->tasks, entry.task),
			   raw->hides_kernel, stack, depth))
		return STOP_COMPLETE;
	return stop;
}

/* Adds the entry's named stack to the profile, unless the stop is STOP_COUNT. */
static struct named_entry name_entry(const struct raw_profile *raw, struct interleaver *interleaver,
				     const struct entry *entry, uint32_t more_slots)
{
	struct profile *profile = interleaver->profile;
	enum stop stop, wakers_stop = STOP_COMPLETE;
	uint32_t stack[2 * (MAX_FRAMES + 3)];
	size_t depth = 0;
	bool timed_out = entry->waker &&
			 ((const struct entry *)dict_key(&raw->wakers, entry->waker - 1))->of_retry;

	if (timed_out) {
		name_frames(raw, interleaver, entry, more_slots, stack, &depth);
		timed_out = !waker_is_awaited(profile, stack, depth);
		depth = timed_out ? waker_timer(profile, stack) : 0;
	}
	if (entry->waker && !timed_out)
		wakers_stop = name_waker(raw, interleaver, entry->waker - 1, stack, &depth);
	if (entry->waiting && raw->marks_waits)
		stack[depth++] = profile_add_named(
			profile, &(struct profile_location){ .kind = FRAME_MARK }, OFF_CPU_NAME);
	stop = name_frames(raw, interleaver, entry, more_slots, stack, &depth);
	if (stop == STOP_COUNT)
		return (struct named_entry){ .stop = STOP_COUNT };
	return (struct named_entry){ .stack = profile_add_stack(profile, stack, depth),
				     .stop = stop == STOP_COMPLETE ? wakers_stop : stop };
}

static size_t count_recent(const struct raw_profile *raw)
{
	return MIN(dict_count(&raw->counts) / 4 + 1, MOST_RECENT);
}

/* Many entries differ only in their thread, or in leaves that have come to be one location. */
static struct named_entry recall_entry(const struct raw_profile *raw,
				       struct interleaver *interleaver, uint32_t id,
				       struct named_entry *recent)
{
	const struct entry *entry = dict_key(&raw->counts, id);
	const struct tally *tally = dict_value(&raw->counts, id);
	struct entry key = *entry;
	struct named_entry *slot;

	if (!entry->stack || entry->process || entry->leaf == DICT_NONE)
		return name_entry(raw, interleaver, entry, tally->more_slots);
	key.leaf = interleaver->locations[entry->leaf];
	key.task = interleaver->traits[entry->leaf];
	key.state = STATE_NONE;
	key.slice = 0;
	slot = &recent[(key.stack + key.leaf + key.waker) % count_recent(raw)];
	if (memcmp(&slot->key, &key, sizeof(key)) != 0) {
		*slot = name_entry(raw, interleaver, entry, 0);
		slot->key = key;
	}
	return *slot;
}

/* @known has each task's label set in each state, plus one. */
static uint32_t labels_of(const struct resolver *resolver, const struct entry *entry,
			  uint32_t *known)
{
	const struct raw_profile *raw = resolver->raw;
	uint32_t *labels = &known[(size_t)entry->task * STATE_COUNT + entry->state];

	if (!*labels && entry->task < dict_count(&raw->tasks))
		*labels =
			1 + label_task(resolver, dict_key(&raw->tasks, entry->task), entry->state);
	if (!resolver->profile->slice_ns)
		return *labels - 1;
	return slices_label(resolver->profile, *labels - 1,
			    (entry->slice - raw->first_slice) % (1U << SLICE_BITS));
}

static void add_samples(const struct resolver *resolver, struct interleaver *interleaver,
			uint32_t first, uint32_t *labels, struct named_entry *recent)
{
	const struct raw_profile *raw = resolver->raw;
	size_t count = MIN(dict_count(&raw->counts) - first, DICT_BATCH);
	struct profile_sample samples[DICT_BATCH];
	struct profile *profile = interleaver->profile;
	struct cursor wanted[DICT_BATCH] = { 0 };
	enum stop ends[DICT_BATCH];

	for (uint32_t i = 0; i < count; i++) {
		const struct entry *entry = dict_key(&raw->counts, first + i);
		struct named_entry named = recall_entry(raw, interleaver, first + i, recent);

		samples[i] =
			(struct profile_sample){ named.stack, labels_of(resolver, entry, labels) };
		wanted[i] = cursor_over(&samples[i], sizeof(samples[i]));
		ends[i] = named.stop;
	}
	dict_warm(&profile->samples, wanted, count);
	for (uint32_t i = 0; i < count; i++) {
		const struct amount *amount =
			&((struct tally *)dict_value(&raw->counts, first + i))->amount;

		if (ends[i] == STOP_COUNT)
			continue; /* the books will show it */
		profile_add_sample(profile, samples[i].stack, samples[i].labels,
				   (struct amount){ amount->count, amount->weight * profile->period,
						    amount->events, amount->squares });
		resolver->stops[ends[i]] += amount->count;
	}
}

static struct error *fill_profile(const struct resolver *resolver)
{
	const struct raw_profile *raw = resolver->raw;
	autofree uint32_t *labels =
		calloc(dict_count(&raw->tasks) + 1, STATE_COUNT * sizeof(*labels));
	autofree struct named_entry *recent = calloc(count_recent(raw), sizeof(*recent));
	scoped(interleaver_free) struct interleaver interleaver = { .source = &resolver->runtimes,
								    .binaries = resolver->binaries,
								    .profile = resolver->profile,
								    .frames = &raw->frames,
								    .starts =
									    resolver->sites.starts,
								    .locations =
									    resolver->locations };

	if (!labels || !recent)
		return error_nomem();
	TRY(profile_check(resolver->profile));
	TRY(interleaver_prepare(&interleaver, &raw->functions));
	for (size_t first = 0; first < dict_count(&raw->counts); first += DICT_BATCH)
		add_samples(resolver, &interleaver, first, labels, recent);
	return profile_check(resolver->profile);
}

struct error *resolver_advance(struct resolver *resolver)
{
	const struct raw_profile *raw = resolver->raw;
	bool named = false, read = false;

	if (resolver->stage == READING_PROCESSES)
		TRY(processes_catch_up(resolver->runtimes.processes, &raw->processes,
				       &resolver->since, &read));
	if (read) {
		resolver->stage = NAMING_FRAMES;
		resolver->sites = (struct sites){ .binaries = resolver->binaries,
						  .kernel = &resolver->kernel };
		resolver->locations = calloc(dict_count(&raw->frames) + 1, sizeof(uint32_t));
		resolver->sites.starts = calloc(dict_count(&raw->frames) + 1, sizeof(uint64_t));
		if (!resolver->locations || !resolver->sites.starts)
			return error_nomem();
		TRY(sites_begin(&resolver->sites, &raw->frames, resolver->profile,
				resolver->locations));
	}
	if (resolver->stage == NAMING_FRAMES)
		TRY(sites_advance(&resolver->sites, &named));
	if (!named)
		return NULL;
	resolver->stage = RESOLVED;
	return fill_profile(resolver);
}

struct error *resolver_finish(struct resolver *resolver)
{
	for (;;) {
		TRY(resolver_advance(resolver));
		if (resolver->stage == RESOLVED)
			return NULL;
		TRY(jobs_wait(&resolver->binaries->jobs));
	}
}

void resolver_free(struct resolver *resolver)
{
	sites_free(&resolver->sites);
	free(resolver->sites.starts);
	free(resolver->locations);
	*resolver = (struct resolver){ 0 };
}
