#include "probe/kernel_probes.h"

#include <fnmatch.h>

#include "abi/arch.h"
#include "probe/kernel.h"

#define SYSCALLS "syscalls:"
#define FIRST_ARGUMENT 16 /* in the record of a system call's tracepoint */

static const uint8_t argument_words[] = ARGUMENT_WORDS, system_call_words[] = SYSTEM_CALL_WORDS;

static struct error *add(kernel_probe_vec *probes, int fd, enum probe_entry entry, uint32_t site)
{
	if (vec_push(probes, (struct kernel_probe){ fd, entry, site }))
		return NULL;
	close_fd(&fd);
	return error_nomem();
}

static struct error *too_many(const struct probe_spec *spec, size_t count, const char *what)
{
	return error_usage("%s matches %zu %s, and %d can be probed; narrow it", spec->target,
			   count, what, MAX_PROBES);
}

static struct error *open_tracepoints(const struct probe_spec *spec, uint32_t cpu,
				      struct probe_sites *sites, kernel_probe_vec *probes)
{
	scoped(tracepoints_free) tracepoint_vec found = { 0 };

	TRY(tracepoints_find(spec->target, spec->field, &found));
	if (found.len > MAX_PROBES)
		return too_many(spec, found.len, "tracepoints");
	vec_each(each, &found) {
		const struct probe_site site = { .place = VALUE_IN_CONTEXT,
						 .offset = each->field.offset,
						 .size = each->field.size,
						 .is_signed = each->field.is_signed };
		uint32_t number;
		int fd;

		TRY(probe_sites_add(sites, site, each->name, &number));
		fd = tracepoint_open(each->id, cpu);
		if (fd < 0)
			return error_hint(error_os(errno, "open the tracepoint %s", each->name),
					  "choose another, or see what stacktally check says");
		TRY(add(probes, fd, ENTRY_TRACEPOINT, number));
	}
	return NULL;
}

static struct error *open_kprobes(const struct probe_spec *spec, uint32_t cpu, warn_fn *warn,
				  struct probe_sites *sites, kernel_probe_vec *probes)
{
	bool timed = spec->weight == WEIGH_TIME;
	scoped(strings_free) string_vec found = { 0 };
	struct error *refusal = NULL;
	uint32_t pmu, site;

	TRY(probe_pmu_type("kprobe", &pmu));
	TRY(kernel_functions_find(spec->target, &found));
	if (found.len > MAX_PROBES)
		return too_many(spec, found.len, "functions");
	if (timed && found.len > 1)
		return error_usage(
			"%s matches %zu functions, and only one of the kernel's can be timed; "
			"name it in full",
			spec->target, found.len);
	TRY(probe_sites_add(sites,
			    spec->argument ? site_in_register(argument_words[spec->argument - 1]) :
					     (struct probe_site){ 0 },
			    "", &site));
	vec_each(name, &found) {
		int fd = kprobe_open(pmu, *name, timed, cpu);

		if (fd >= 0 && timed) {
			TRY(add(probes, fd, ENTRY_RETURNED, site));
			fd = kprobe_open(pmu, *name, false, cpu);
		}
		if (fd < 0)
			error_keep(&refusal, error_os(errno, "probe the kernel's %s", *name));
		else
			error_keep(&refusal, add(probes, fd, timed ? ENTRY_CALL : ENTRY_HIT, site));
	}
	if (refusal && (timed || !probes->len))
		return error_hint(refusal, "choose one of its callers, or a tracepoint");
	if (refusal)
		warn_of(warn, error_hint(refusal, "%zu of the %zu that match are counted",
					 probes->len, found.len));
	return NULL;
}

/* Each has the site of its own number. */
static struct error *name_system_calls(struct probe_sites *sites)
{
	if (!vec_reserve(&sites->all, MAX_PROBE_SITES) ||
	    !vec_reserve(&sites->names, MAX_PROBE_SITES))
		return error_nomem();
	for (uint32_t number = 0; number < MAX_PROBE_SITES; number++) {
		char *name;

		if ((syscall_name(number) ? asprintf(&name, "sys_%s", syscall_name(number)) :
					    asprintf(&name, "sys_%u", number)) < 0)
			return error_nomem();
		sites->names.at[sites->names.len++] = name;
		sites->all.at[sites->all.len++] = (struct probe_site){ 0 };
	}
	return NULL;
}

static void want(struct probe_site *site, uint8_t word)
{
	*site = site_in_register(word);
	site->wanted = true;
}

/* By the name that its tracepoint would have, which needs no tracefs. */
static size_t want_matches(const char *pattern, const char *prefix, uint8_t word,
			   struct probe_sites *sites)
{
	int named = starts_with(pattern, prefix) ? syscall_number(pattern + strlen(prefix)) : -1;
	size_t count = 0;

	for (int number = 0; number < MAX_PROBE_SITES; number++) {
		char name[80];

		snprintf(name, sizeof(name), "%s%s", prefix,
			 sites->names.at[number] + strlen("sys_"));
		if (number != named && fnmatch(pattern, name, 0))
			continue;
		want(&sites->all.at[number], word);
		count++;
	}
	return count;
}

/* Only tracefs knows the names of the arguments, and it also knows the nearest names of calls. */
static struct error *want_tracepoints(const struct probe_spec *spec, const char *pattern,
				      struct probe_sites *sites)
{
	const char *prefix = SYSCALLS "sys_enter_";
	scoped(tracepoints_free) tracepoint_vec found = { 0 };

	TRY(tracepoints_find(pattern, spec->field, &found));
	vec_each(each, &found) {
		int number = starts_with(each->name, prefix) ?
				     syscall_number(each->name + strlen(prefix)) :
				     -1;
		size_t index = spec->field ? (each->field.offset - FIRST_ARGUMENT) / 8U :
					     MAX(spec->argument, 1) - 1;

		if (number < 0 || number >= MAX_PROBE_SITES || index >= ARGUMENT_REGISTERS)
			return error_new("cannot count %s by its number%s; use -e syscalls, with "
					 "--weight argN if need be",
					 each->name, spec->field ? " and that field" : "");
		want(&sites->all.at[number], system_call_words[index]);
	}
	return NULL;
}

/* The raw tracepoints are cheaper than one for each call, and the same for all. */
static struct error *open_system_calls(const struct probe_spec *spec, struct probe_sites *sites,
				       kernel_probe_vec *probes)
{
	const char *pattern = strchr(spec->target, ':') ? spec->target : SYSCALLS "sys_enter_*";
	bool by_result = spec->field && !strcmp(spec->field, "ret"), at_exit = false;
	uint8_t word = by_result ? RESULT_WORD : system_call_words[MAX(spec->argument, 1) - 1];

	TRY(name_system_calls(sites));
	if ((spec->field && !by_result) ||
	    !(want_matches(pattern, SYSCALLS "sys_enter_", word, sites) ||
	      want_matches(pattern, SYSCALLS, word, sites) ||
	      (at_exit = want_matches(pattern, SYSCALLS "sys_exit_", word, sites))))
		TRY(want_tracepoints(spec, pattern, sites));
	at_exit |= by_result;
	if (at_exit || spec->weight == WEIGH_TIME)
		TRY(add(probes, -1, ENTRY_SYS_EXIT, 0));
	return !at_exit || spec->weight == WEIGH_TIME ? add(probes, -1, ENTRY_SYS_ENTER, 0) : NULL;
}

struct error *kernel_probes_open(const struct probe_spec *spec, uint32_t cpu, warn_fn *warn,
				 struct probe_sites *sites, kernel_probe_vec *probes)
{
	if (spec->source == PROBE_SYSCALL)
		return open_system_calls(spec, sites, probes);
	return spec->source == PROBE_KPROBE ? open_kprobes(spec, cpu, warn, sites, probes) :
					      open_tracepoints(spec, cpu, sites, probes);
}
