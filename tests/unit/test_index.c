/* An index against the parser's own answers. INDEXED names one more binary to try. */
#include <fcntl.h>

#include "base/io.h"
#include "binary/index.h"
#include "binary/parser.h"
#include "binary/symfile.h"
#include "unit.h"

#define PLACES 20000

struct indexed {
	struct parser parser;
	struct buffer loaded, file;
	struct cursor symfile, pieces;
	uint64_t stamp;
};

static void indexed_free(struct indexed *indexed)
{
	vec_free(&indexed->loaded);
	vec_free(&indexed->file);
}

static int open_file(const struct parser *parser, const struct file_request *request)
{
	if (request->place == PLACE_BINARY)
		return open(parser->path, O_RDONLY);
	return request->place == PLACE_OUR_ROOT ? open(request->path, O_RDONLY) : -1;
}

static void run_job(struct indexed *indexed)
{
	autoclose int fd = memory_file(NULL, 0);
	autovec struct buffer input = { 0 };

	buffer_u64(&input, indexed->stamp);
	buffer_block(&input, indexed->symfile.data, indexed->symfile.size);
	assert_true(parser_index(&indexed->parser, buffer_cursor(&input), fd));
	indexed->file.len = 0;
	assert_int_equal(lseek(fd, 0, SEEK_SET), 0);
	assert_true(read_all(fd, MAX_SANDBOX_OUTPUT, &indexed->file));
}

static void make(struct indexed *indexed, const char *path, const struct naming_options *options)
{
	struct cursor output;

	indexed->parser = (struct parser){ .options = options, .path = path, .open = open_file };
	assert_true(parser_load(&indexed->parser, &indexed->loaded));
	output = buffer_cursor(&indexed->loaded);
	cursor_u64(&output);
	cursor_string(&output);
	cursor_string(&output);
	cursor_block(&output);
	indexed->symfile = cursor_block(&output);
	run_job(indexed);
	output = buffer_cursor(&indexed->file);
	indexed->stamp = cursor_u64(&output);
	assert_int_equal(cursor_block(&output).size, indexed->symfile.size);
	indexed->pieces = cursor_slice(&output, cursor_left(&output));
}

static void choose_offsets(struct cursor bytes, u64_vec *offsets)
{
	struct symfile symfile = { 0 };
	struct segment code;
	uint64_t seed = 1;

	assert_true(symfile_read(&symfile, bytes));
	cursor_read(&symfile.code, &code, sizeof(code));
	for (uint64_t at = 0; at < code.size;
	     at += 1 + next_random(&seed) % (code.size / PLACES + 1))
		assert_true(vec_push(offsets, code.offset + at));
	symbols_free(&symfile.symbols);
}

static void compare(const char *path, const struct naming_options *options)
{
	scoped(indexed_free) struct indexed indexed = { 0 };
	autovec struct buffer query = { 0 }, named = { 0 }, found = { 0 };
	autovec u64_vec offsets = { 0 };

	make(&indexed, path, options);
	choose_offsets(indexed.symfile, &offsets);
	buffer_block(&query, offsets.at, offsets.len * sizeof(*offsets.at));
	buffer_block(&query, indexed.symfile.data, indexed.symfile.size);
	assert_true(parser_name(&indexed.parser, buffer_cursor(&query), &named));
	buffer_cstring(&found, "");
	vec_each(offset, &offsets) {
		size_t before = found.len;

		assert_true(index_answer(indexed.pieces, *offset, SIZE_MAX, &found));
		assert_in_range(found.len, 0, named.len);
		assert_memory_equal(found.at + before, named.at + before, found.len - before);
	}
	assert_int_equal(found.len, named.len);
	assert_false(index_answer(indexed.pieces, UINT32_MAX, SIZE_MAX, &found));
}

static const char *const self = "/proc/self/exe";

TEST(an_index_answers_as_the_parser_does)
{
	const char *more = getenv("INDEXED");

	compare(self, &(struct naming_options){ 0 });
	compare(self, &(struct naming_options){ .no_inline = true });
	if (more)
		compare(more, &(struct naming_options){ 0 });
}

TEST(an_index_is_not_made_again_for_the_same_debug_files)
{
	const struct naming_options options = { .no_inline = true };
	scoped(indexed_free) struct indexed indexed = { 0 };

	make(&indexed, self, &options);
	run_job(&indexed);
	assert_int_equal(indexed.file.len, 0);
	indexed.stamp += 2;
	run_job(&indexed);
	assert_int_not_equal(indexed.file.len, 0);
}

static bool answers(uint32_t caller, uint32_t strings, size_t limit)
{
	const struct index_frame frames[] = { { 0 }, { .strings = strings, .caller = caller } };
	autovec struct buffer piece = { 0 }, out = { 0 };

	buffer_add(&piece, &(struct index_range){ .size = 8 }, sizeof(struct index_range));
	buffer_block(&piece, &(struct index_row){ .frame = 1 }, sizeof(struct index_row));
	buffer_block(&piece, frames, sizeof(frames));
	buffer_block(&piece, "f\0f\0a.c", 8);
	return index_answer(buffer_cursor(&piece), 4, limit, &out);
}

TEST(a_crafted_index_is_refused)
{
	assert_true(answers(1, 0, KIB));
	assert_false(answers(2, 0, KIB));
	assert_false(answers(3, 0, KIB));
	assert_false(answers(1, 2, KIB));
	assert_false(answers(1, UINT32_MAX, KIB));
	assert_false(answers(1, 0, 40));
}

RUN_TESTS(T(an_index_answers_as_the_parser_does),
	  T(an_index_is_not_made_again_for_the_same_debug_files), T(a_crafted_index_is_refused))
