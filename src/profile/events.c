#include "profile/events.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/buffer.h"

#define LISTED_EVENTS 8
#define MAX_EVENT_NAME 128

/* "cycles" of cycles:u, cycles/period=9/ and cpu_core/cycles/; but all of sched:sched_switch. */
static void bare_name(const char *name, char *bare, size_t size)
{
	const char *slash = strchr(name, '/'), *colon = strrchr(name, ':');
	size_t len = slash ? (size_t)(slash - name) : strlen(name);

	if (slash && slash[1] && slash[1 + strcspn(slash + 1, "=,/")] == '/') {
		name = slash + 1;
		len = strcspn(name, "/");
	} else if (!slash && colon && !colon[1 + strspn(colon + 1, "ukhIGHpPSDWeb")]) {
		len = colon - name;
	}
	snprintf(bare, size, "%.*s", (int)MIN(len, size), name);
}

void event_type_name(const char *name, char *type, size_t size)
{
	bare_name(name, type, size);
	if (!strcmp(type, "cpu-clock") || !strcmp(type, "task-clock"))
		snprintf(type, size, "cpu");
}

bool event_is_named(const char *name, const char *wanted)
{
	char bare[MAX_EVENT_NAME], type[MAX_EVENT_NAME];

	bare_name(name, bare, sizeof(bare));
	event_type_name(name, type, sizeof(type));
	return !strcmp(name, wanted) || !strcmp(bare, wanted) || !strcmp(type, wanted);
}

uint32_t choice_add(struct event_choice *choice, const char *name, size_t len)
{
	uint32_t id;

	choice->seen.value_size = sizeof(uint64_t);
	id = dict_add(&choice->seen, name, len);
	if (choice->chosen || id == DICT_NONE)
		return id;
	name = dict_key(&choice->seen, id);
	if (choice->wanted ? event_is_named(name, choice->wanted) : !event_is_named(name, "dummy"))
		choice->chosen = id + 1;
	return id;
}

bool choice_takes(struct event_choice *choice, uint32_t id, uint64_t period)
{
	if (id == DICT_NONE)
		return false;
	++*(uint64_t *)dict_value(&choice->seen, id);
	choice->weighed |= period && id + 1 == choice->chosen;
	return id + 1 == choice->chosen;
}

static const char *list_others(const struct event_choice *choice, struct buffer *list)
{
	size_t listed = 0;

	for (uint32_t id = 0; id < dict_count(&choice->seen); id++) {
		uint64_t count = dict_total(&choice->seen, id);
		const char *name = dict_key(&choice->seen, id);

		if (count && id + 1 != choice->chosen && listed++ < LISTED_EVENTS)
			buffer_printf(list, "%s%" PRIu64 " of %.60s", list->len ? ", " : "", count,
				      *name ? name : "no named event");
	}
	buffer_text(list, listed > LISTED_EVENTS ? ", ..." : "");
	return buffer_string(list);
}

static bool is_ambiguous(const struct event_choice *choice)
{
	size_t matches = 0;

	for (uint32_t id = 0; id < dict_count(&choice->seen); id++)
		matches += event_is_named(dict_key(&choice->seen, id), choice->wanted);
	return matches > 1;
}

struct error *choice_finish(const struct event_choice *choice, const char *input, warn_fn *warn,
			    struct profile *profile)
{
	const char *name = choice->chosen ? dict_key(&choice->seen, choice->chosen - 1) : "";
	autovec struct buffer list = { 0 };
	const char *others = list_others(choice, &list);
	char type[MAX_EVENT_NAME];
	bool clock;

	if (choice->seen.failed)
		return error_nomem();
	if (!choice->chosen && choice->wanted)
		return error_new("%s has no event '%.60s'; choose from its samples: %s", input,
				 choice->wanted, *others ? others : "none");
	if (*others && (!choice->wanted || is_ambiguous(choice)))
		warn_with(warn,
			  "%s: taking the %" PRIu64 " samples of %.60s, and not %s; -e chooses",
			  input, profile_total(profile).count, name, others);
	event_type_name(name, type, sizeof(type));
	clock = !strcmp(type, "cpu");
	/* A clock without its period says no more than folded stacks do. */
	if (*type && (choice->weighed || !clock))
		profile_set_unit(profile, type,
				 !choice->weighed ? "samples" :
				 clock		  ? "nanoseconds" :
						    "count");
	profile_take_mean_period(profile);
	return NULL;
}

void choice_free(struct event_choice *choice)
{
	dict_free(&choice->seen);
}
