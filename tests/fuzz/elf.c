/* A binary through the parser's jobs, and an index through the main process's reader. */
#include <libelf.h>

#include "binary/index.h"
#include "binary/parser.h"
#include "binary/symfile.h"
#include "fuzz.h"

#define NAMED_PER_SEGMENT 24

Elf *__real_elf_begin(int fd, Elf_Cmd command, Elf *parent);
Elf *__wrap_elf_begin(int fd, Elf_Cmd command, Elf *parent);

/* ASan sees a read past the end of a block on the heap, but not of a mapped file. */
Elf *__wrap_elf_begin(int fd, __attribute__((unused)) Elf_Cmd command, Elf *parent)
{
	Elf *elf = __real_elf_begin(fd, ELF_C_READ, parent);

	elf_rawfile(elf, NULL);
	return elf;
}

/* The file stands in for its own debug file too, at the last place where that is sought, and for
 * its split DWARF. */
static int open_input(const struct parser *parser, const struct file_request *request)
{
	return request->place == PLACE_BINARY || strstr(request->path, "/.debug/") ||
			       strstr(request->path, "fuzzed.dwp") ||
			       strstr(request->path, ".dwo") ?
		       dup(parser->broker) :
		       -1;
}

static void choose_places(struct cursor symfile_bytes, u64_vec *offsets, u64_vec *addresses)
{
	struct symfile symfile = { 0 };
	bool ok = symfile_read(&symfile, symfile_bytes);
	struct segment segment;

	cursor_read(&symfile.code, &segment, sizeof(segment));
	for (uint64_t i = 0; ok && i < NAMED_PER_SEGMENT; i++) {
		uint64_t step = segment.size / NAMED_PER_SEGMENT * i;

		ok = vec_push(offsets, segment.offset + step) &&
		     vec_push(addresses, segment.address + step);
	}
	assert(ok);
	vec_sort_by_key(offsets);
	vec_sort_by_key(addresses);
	symbols_free(&symfile.symbols);
}

void fuzz_index(struct cursor input)
{
	uint64_t offset = cursor_u64(&input);
	struct cursor pieces = cursor_slice(&input, cursor_left(&input));
	autovec struct buffer out = { 0 };

	if (index_answer(pieces, offset, 4 * KIB, &out))
		assert(out.len < 5 * KIB);
}

static bool make_index(const struct parser *parser, struct cursor symfile)
{
	scoped(fuzz_file_close) struct fuzz_file output = fuzz_file_of(cursor_over(NULL, 0));
	autovec struct buffer input = { 0 };

	buffer_u64(&input, 0);
	buffer_block(&input, symfile.data, symfile.size);
	return parser_index(parser, buffer_cursor(&input), output.fd);
}

void fuzz_elf(struct cursor input)
{
	scoped(fuzz_file_close) struct fuzz_file file = fuzz_file_of(input);
	const struct naming_options options = { 0 };
	const struct parser parser = { &options, input.size % 2 ? VDSO_PATH : "/bin/fuzzed", false,
				       open_input, file.fd };
	autovec struct buffer loaded = { 0 }, query = { 0 }, out = { 0 };
	autovec u64_vec offsets = { 0 }, addresses = { 0 };
	struct cursor answer, symfile;
	const char *build_id;

	if (!parser_load(&parser, &loaded))
		return;
	answer = buffer_cursor(&loaded);
	if (!(cursor_u64(&answer) & LOADED_ELF))
		return;
	build_id = cursor_string(&answer);
	cursor_string(&answer);
	cursor_block(&answer);
	symfile = cursor_block(&answer);
	assert(!answer.overrun);
	choose_places(symfile, &offsets, &addresses);

	buffer_block(&query, offsets.at, offsets.len * sizeof(uint64_t));
	buffer_block(&query, symfile.data, symfile.size);
	if (!parser_name(&parser, buffer_cursor(&query), &out) || !make_index(&parser, symfile))
		return;
	query.len = out.len = 0;
	buffer_cstring(&query, build_id);
	buffer_u64(&query, 64);
	for (int twice = 0; twice < 2; twice++)
		buffer_block(&query, addresses.at, addresses.len * sizeof(uint64_t));
	if (parser_code(&parser, buffer_cursor(&query), &out))
		assert(out.len >= sizeof(uint64_t));
}
