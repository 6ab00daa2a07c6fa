/* The search for the places of probes: in the parser, and in the process that reads its answer. */
#include "binary/parser.h"
#include "fuzz.h"
#include "probe/points_job.h"

static int open_input(const struct parser *parser, const struct file_request *request)
{
	return request->place == PLACE_BINARY ? dup(parser->broker) : -1;
}

/* Gives whether the answer was understood. */
static bool read_answer(struct cursor answer, const struct point_query *query)
{
	scoped(points_free) struct points points = { 0 };
	uint16_t machine;
	struct error *error = points_read(answer, "fuzzed", query, &points, &machine);
	bool corrupt = error && strstr(error->message, "answer is corrupt");

	if (fuzz_failed(error))
		return !corrupt;
	assert(points.all.len <= query->most && points.all.len <= points.matches);
	vec_each(point, &points.all) {
		assert(point->patterns && !(point->patterns >> query->pattern_count));
		assert(point->argument.reg <= 31 * sizeof(uint64_t) && point->argument.size <= 8);
	}
	return true;
}

void fuzz_points(struct cursor input)
{
	static const char *const patterns[] = { "*", "shop::total(int)", "versioned@OLD" };
	const struct point_query queries[] = {
		{ false, patterns, COUNT_OF(patterns), .returns = true, .most = 64 },
		{ true, patterns, 1, .argument = 2, .most = 64 },
		{ false, &(const char *){ "twise" }, 1, .most = 1 },
		{ false, &(const char *){ "chosen" }, 1, .exact = true, .most = 1 },
	};
	scoped(fuzz_file_close) struct fuzz_file file = fuzz_file_of(input);
	const struct naming_options options = { 0 };
	const struct parser parser = { &options, "/bin/fuzzed", false, open_input, file.fd };

	for (size_t i = 0; i < COUNT_OF(queries); i++) {
		autovec struct buffer question = { 0 }, answer = { 0 };

		points_ask(&queries[i], &question);
		if (parser_points(&parser, buffer_cursor(&question), &answer) && !answer.failed &&
		    !read_answer(buffer_cursor(&answer), &queries[i]))
			abort();
	}
}

void fuzz_points_answer(struct cursor input)
{
	for (uint32_t argument = 0; argument <= 3; argument++)
		read_answer(input, &(struct point_query){
					   .pattern_count = 2, .argument = argument, .most = 8 });
}
