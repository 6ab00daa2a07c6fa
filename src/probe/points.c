#include <elf.h>
#include <fcntl.h>

#include "abi/abi.h"
#include "abi/arch.h"
#include "base/strings.h"
#include "probe/argument.h"
#include "probe/points_job.h"

#define TIME_LIMIT (60 * SECOND)

struct question {
	const struct point_query *query;
	struct points *points;
	struct error *error;
	bool answered;
};

void points_ask(const struct point_query *query, struct buffer *input)
{
	buffer_u64(input, (query->usdt ? ASK_USDT : 0) | (query->returns ? ASK_RETURNS : 0) |
				  (query->exact ? ASK_EXACT : 0) |
				  (query->aliases ? ASK_ALIASES : 0));
	buffer_u64(input, query->most ? query->most : UINT64_MAX);
	for (size_t i = 0; i < query->pattern_count; i++)
		buffer_cstring(input, query->patterns[i]);
}

static bool read_point(struct cursor *in, const struct point_query *query, uint16_t machine,
		       struct point *point)
{
	point->name = strdup(cursor_string(in));
	point->patterns = cursor_u64(in) & ((UINT64_C(1) << query->pattern_count) - 1);
	point->offset = cursor_u64(in);
	point->semaphore = cursor_u64(in);
	point->argument = argument_parse(cursor_string(in), query->argument, machine);
	point->all_returns = cursor_u64(in);
	for (struct cursor returns = cursor_block(in); cursor_left(&returns);)
		if (!vec_push(&point->returns, cursor_u64(&returns)))
			return false;
	cursor_read(in, &point->lead, sizeof(point->lead));
	if (!point->patterns)
		cursor_fail(in);
	return point->name;
}

struct error *points_read(struct cursor output, const char *path, const struct point_query *query,
			  struct points *points, uint16_t *machine)
{
	uint64_t flags = cursor_u64(&output);
	const char *undecided;

	*machine = cursor_u64(&output);
	points->go = flags & POINTS_GO;
	points->matches = cursor_u64(&output);
	undecided = cursor_string(&output);
	for (struct cursor names = cursor_block(&output); cursor_left(&names);)
		if (!strings_add(&points->nearest, cursor_string(&names), SIZE_MAX))
			return error_nomem();
	while (cursor_left(&output) && (!query->most || points->all.len < query->most))
		if (!vec_push(&points->all, (struct point){ 0 }) ||
		    !read_point(&output, query, *machine, vec_last(&points->all)))
			return error_nomem();
	if (output.overrun || cursor_left(&output) || points->matches < points->all.len)
		return error_new("cannot read %s: its parser's answer is corrupt", path);
	if (query->exact)
		return NULL;
	if (!(flags & POINTS_ELF))
		return error_usage("%s is not an ELF file; for a script, probe its interpreter",
				   path);
	if (*undecided)
		return error_new(
			"cannot probe %s in %s: it is an IFUNC, whose code is chosen at run "
			"time and may lie elsewhere; probe its caller, or the function that a "
			"profile shows in its place",
			undecided, path);
	return NULL;
}

static struct error *on_answer(const struct job *job, struct job_result *result)
{
	const char *path = job->request.mapped.path;
	struct question *question = job->context;
	uint16_t machine = EM_NONE;

	question->answered = true;
	if (result->reply.status != JOB_DONE)
		question->error = error_new("cannot read %s: %s; check that readelf -s can read it",
					    path, result->reply.why);
	else
		question->error = points_read(result->output, path, question->query,
					      question->points, &machine);
	if (!question->error && question->points->matches && machine != ARCH_MACHINE)
		question->error =
			error_new("cannot probe %s: it is not a 64-bit binary for " ARCH_NAME
				  "; sample it with -e cpu-clock, or count its system calls",
				  path);
	return NULL;
}

struct error *points_find(struct jobs *jobs, int binary, const char *path, uint32_t pid,
			  const struct point_query *query, struct points *points)
{
	struct question question = { query, points, NULL, false };
	struct job job = { .request = { .kind = JOB_POINTS,
					.time_limit = TIME_LIMIT,
					.mapped = { .id = FILE_REAL, .pids = { pid } } },
			   .root = -1,
			   .done = on_answer,
			   .context = &question };
	struct error *error;

	*points = (struct points){ 0 };
	if (query->pattern_count > MAX_PATTERNS)
		return error_usage("too many functions of %s are named; use a glob, or at most %d",
				   path, MAX_PATTERNS);
	job.binary = fcntl(binary, F_DUPFD_CLOEXEC, 0);
	if (job.binary < 0)
		return error_os(errno, "pass %s to its parser", path);
	snprintf(job.request.mapped.path, sizeof(job.request.mapped.path), "%s", path);
	points_ask(query, &job.input);
	error = jobs_add(jobs, &job);
	while (!error && !question.answered)
		error = jobs_wait(jobs);
	jobs_cancel(jobs, JOB_POINTS);
	error_keep(&error, question.error);
	return error;
}

void points_free(struct points *points)
{
	vec_each(point, &points->all) {
		free(point->name);
		vec_free(&point->returns);
	}
	vec_free(&points->all);
	strings_free(&points->nearest);
}
