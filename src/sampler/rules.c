#include "sampler/rules.h"

#include <bpf/bpf.h>
#include <fnmatch.h>

#include "base/io.h"
#include "base/text.h"
#include "host/proc.h"
#include "host/users.h"
#include "sampler/name_matcher.h"

static struct error *add_user(struct rules *rules, const char *name)
{
	uint64_t number;
	uid_t user;

	if (rules->users == MAX_TARGET_USERS)
		return error_usage("more than %d users; sample the whole host", MAX_TARGET_USERS);
	if (parse_number(name, UINT32_MAX - 1, &number))
		user = (uid_t)number;
	else if (!user_named(name, &user))
		return error_new("no user '%.80s' for --uid; give a number, as id -u shows it",
				 name);
	rules->kernel.users[rules->users++] = user;
	return NULL;
}

struct error *rules_open(struct rules *rules)
{
	vec_each(user, &rules->settings->users)
		TRY(add_user(rules, *user));
	vec_each(name, &rules->settings->names)
		TRY(name_matchers_add(rules->kernel.names, &rules->matchers, *name));
	return NULL;
}

void rules_free(struct rules *rules)
{
	vec_each(each, &rules->open)
		free(each->path);
	vec_free(&rules->open);
	vec_free(&rules->container_names);
}

static const struct container_names *names_in(const struct rules *rules, const char *path)
{
	struct container container;

	container_from_cgroup(path, &container);
	return containers_names(rules->containers, &container);
}

struct error *rules_add_container(struct rules *rules, const char *name, bool *taken)
{
	autovec u32_vec pids = { 0 };
	char path[PATH_MAX];

	*taken = false;
	TRY(proc_list(&pids));
	for (size_t i = 0; !*taken && i < pids.len; i++)
		*taken = cgroup_of_process(pids.at[i], path) &&
			 !strcmp(names_in(rules, path)->container, name);
	return !*taken || vec_push(&rules->container_names, name) ? NULL : error_nomem();
}

/* As for systemctl, a name without a type is a service's. A backslash is part of many names. */
static bool is_unit(const char *wanted, char unit[NAME_MAX + 1])
{
	if (!fnmatch(wanted, unit, FNM_NOESCAPE) &&
	    (unit_has_type(wanted) || ends_with(wanted, "*")))
		return true;
	if (unit_has_type(wanted) || !ends_with(unit, ".service"))
		return false;
	*strrchr(unit, '.') = '\0';
	return !fnmatch(wanted, unit, FNM_NOESCAPE);
}

static bool is_below_unit(const char *wanted, const char *path)
{
	for (size_t len; *path; path += len + (path[len] == '/')) {
		char unit[NAME_MAX + 1];

		len = strcspn(path, "/");
		if (unit_of_folder(path, len, unit) && is_unit(wanted, unit))
			return true;
	}
	return false;
}

static bool is_pod(const char *wanted, const struct container_names *names)
{
	char both[sizeof(names->namespace) + sizeof(names->pod)];

	snprintf(both, sizeof(both), "%s/%s", names->namespace, names->pod);
	return *names->pod && !fnmatch(wanted, strchr(wanted, '/') ? both : names->pod, 0);
}

static bool needs_names(const struct rules *rules)
{
	return rules->settings->pods.len || rules->container_names.len;
}

bool rules_want_cgroup(const struct rules *rules, const char *path)
{
	const struct container_names *names;

	vec_each(unit, &rules->settings->units)
		if (is_below_unit(*unit, path))
			return true;
	if (!needs_names(rules))
		return false;
	names = names_in(rules, path);
	vec_each(pod, &rules->settings->pods)
		if (is_pod(*pod, names))
			return true;
	vec_each(name, &rules->container_names)
		if (!strcmp(*name, names->container))
			return true;
	return false;
}

static enum cgroup_verdict verdict_on(const struct rules *rules, const char *path)
{
	struct container container;

	if (rules_want_cgroup(rules, path))
		return VERDICT_WANTED;
	container_from_cgroup(path, &container);
	if (!needs_names(rules) || !containers_seek(rules->containers, &container))
		return VERDICT_UNWANTED;
	/* A pod's sandbox never gets a container's name. */
	return !rules->container_names.len &&
			       *containers_names(rules->containers, &container)->pod ?
		       VERDICT_UNWANTED :
		       VERDICT_NONE;
}

/* Most are of cgroups that have ended. The others are judged again when they are next told of. */
static struct error *forget_verdicts(const struct program *program)
{
	uint64_t id;

	while (!bpf_map_get_next_key(program->verdicts, NULL, &id)) {
		if (bpf_map_delete_elem(program->verdicts, &id))
			return error_os(errno, "forget the verdict on a cgroup");
		program_forget(program, hash_mix(program->seed, id));
	}
	return NULL;
}

static struct error *pass_verdict(const struct program *program, uint64_t id, uint32_t verdict)
{
	int failed = bpf_map_update_elem(program->verdicts, &id, &verdict, BPF_ANY);

	if (failed && errno == E2BIG) {
		TRY(forget_verdicts(program));
		failed = bpf_map_update_elem(program->verdicts, &id, &verdict, BPF_ANY);
	}
	return failed ? error_os(errno, "tell the BPF program of a cgroup") : NULL;
}

struct error *rules_judge(struct rules *rules, const struct program *program, uint64_t id,
			  const char *path)
{
	enum cgroup_verdict verdict;
	char *copy;

	if (!rules_judge_cgroups(rules))
		return NULL;
	verdict = verdict_on(rules, path);
	if (verdict != VERDICT_NONE)
		return pass_verdict(program, id, verdict);
	vec_each(each, &rules->open)
		if (each->id == id)
			return NULL;
	copy = vec_reserve(&rules->open, 1) ? strdup(path) : NULL;
	if (!copy)
		return error_nomem();
	rules->open.at[rules->open.len++] = (struct open_case){ id, copy };
	return NULL;
}

struct error *rules_refresh(struct rules *rules, const struct program *program)
{
	struct error *error = NULL;
	size_t kept = 0;

	vec_each(each, &rules->open) {
		enum cgroup_verdict verdict = verdict_on(rules, each->path);

		if (verdict == VERDICT_NONE) {
			rules->open.at[kept++] = *each;
			continue;
		}
		error_keep(&error, pass_verdict(program, each->id, verdict));
		free(each->path);
	}
	rules->open.len = kept;
	return error;
}

struct survey {
	struct rules *rules;
	const struct program *program;
};

static struct error *judge_existing(void *context, uint64_t id, bool v1, const char *path)
{
	const struct survey *survey = context;

	return rules_judge(survey->rules, survey->program, v1 ? id | CGROUP_V1 : id, path);
}

/* A misspelt name would give an empty profile only at the end. */
static struct error *tell_if_none(const struct rules *rules)
{
	autovec u32_vec pids = { 0 };

	TRY(rules_processes(rules, &pids));
	if (!pids.len)
		warn_with(
			rules->settings->note,
			"no process has such a name, user, unit or pod yet; those that come later "
			"are sampled");
	return NULL;
}

/* Without these verdicts a run would begin by loading the tables of all the host's binaries. */
struct error *rules_install(struct rules *rules, const struct program *program)
{
	if (!rules_exist(rules))
		return NULL;
	TRY(tell_if_none(rules));
	program->controls->rules = rules->kernel;
	return rules_judge_cgroups(rules) ? cgroup_each(rules->layout, judge_existing,
							&(struct survey){ rules, program }) :
					    NULL;
}

static bool has_wanted_name(const struct rules *rules, int folder)
{
	char name[2 * NAME_SIZE] = "";

	if (!rules->matchers || !read_line(folder, "comm", name, sizeof(name)))
		return false;
	for (uint32_t i = 0; i < rules->matchers; i++)
		if (name_matches(&rules->kernel.names[i], name))
			return true;
	return false;
}

static bool has_wanted_user(const struct rules *rules, int folder)
{
	uid_t user;

	if (!rules->users || !proc_effective_user(folder, &user))
		return false;
	for (uint32_t i = 0; i < rules->users; i++)
		if (rules->kernel.users[i] == user)
			return true;
	return false;
}

bool rules_want_process(const struct rules *rules, uint32_t pid)
{
	autoclose int folder = proc_open(pid, "");
	char path[PATH_MAX];

	return folder >= 0 && pid != (uint32_t)getpid() &&
	       (has_wanted_name(rules, folder) || has_wanted_user(rules, folder) ||
		(rules_judge_cgroups(rules) && cgroup_of_process(pid, path) &&
		 rules_want_cgroup(rules, path)));
}

struct error *rules_processes(const struct rules *rules, u32_vec *pids)
{
	autovec u32_vec all = { 0 };

	if (rules_exist(rules))
		TRY(proc_list(&all));
	vec_each(pid, &all)
		if (rules_want_process(rules, *pid) && !vec_push(pids, *pid))
			return error_nomem();
	return NULL;
}
