/* The sources of unwind rules, and the walk. Each input begins with the u64 address of its bytes.
 */
#include "fuzz.h"
#include "unwind/cfi.h"
#include "unwind/golang.h"
#include "unwind/infer.h"
#include "unwind/replay.h"

#define CODE_SIZE (8 * MIB)
#define STACK_BASE UINT64_C(0x7f0000000000)

struct subject {
	struct segment segment;
	segment_vec code;
	struct unwind_builder builder;
	struct section section;
};

static void subject_init(struct subject *subject, struct cursor input)
{
	subject->segment = (struct segment){ .size = CODE_SIZE };
	subject->code = (segment_vec){ &subject->segment, 1, 1 };
	subject->section.address = cursor_u64(&input);
	subject->section.bytes = cursor_slice(&input, cursor_left(&input));
	builder_init(&subject->builder, &subject->code);
}

/* Whatever went in, the table that comes out is well formed. */
static void subject_finish(struct subject *subject)
{
	autovec struct buffer bytes = { 0 };

	if (builder_emit(&subject->builder, &bytes)) {
		struct cursor table = buffer_cursor(&bytes);
		struct table_header header;
		bool whole = table_header_read(&table, &header);

		assert(whole || !header.buckets);
	}
	builder_free(&subject->builder);
}

void fuzz_cfi(struct cursor input)
{
	scoped(subject_finish) struct subject subject;

	subject_init(&subject, input);
	cfi_locate(subject.section);
	cfi_compile(&subject.builder, subject.section, CFI_EH_FRAME);
	cfi_compile(&subject.builder, subject.section, CFI_DEBUG_FRAME);
}

void fuzz_gopclntab(struct cursor input)
{
	scoped(subject_finish) struct subject subject;
	struct go_function function;
	struct go_table table;

	subject_init(&subject, input);
	if (!go_table_open(&table, subject.section.bytes))
		return;
	go_compile(&subject.builder, &table);
	for (uint64_t i = 0; i < table.count; i++)
		if (go_function_at(&table, i, &function))
			assert(strlen(function.name) < input.size);
}

void fuzz_code(struct cursor input)
{
	scoped(subject_finish) struct subject subject;
	const section_vec code = { &subject.section, 1, 1 };
	uint64_t starts[2];

	subject_init(&subject, input);
	subject.segment.address = starts[0] = subject.section.address;
	starts[1] = starts[0] + subject.section.bytes.size / 2;
	infer_context_entry(&subject.builder, &code, subject.section);
	infer_rules(&subject.builder, &code, &(u64_vec){ starts, 1 + (starts[1] > starts[0]), 2 },
		    starts[1]);
}

struct process_image {
	struct replay replay;
	struct unwind_table table;
	union pool_cell *pool;
	size_t cells;
	struct cursor stack;
};

static bool read_stack(struct replay *replay, __u64 address, __u64 *value)
{
	const struct process_image *image = replay->context;
	struct cursor word = cursor_at(&image->stack, address - STACK_BASE);

	*value = cursor_u64(&word);
	return !word.overrun;
}

/* The file, then generated code, then a file whose table has not come. */
static enum stop find_mapping(struct replay *replay, __u64 address, struct mapping *mapping)
{
	const struct process_image *image = replay->context;
	uint64_t which = address / CODE_SIZE, start = which * CODE_SIZE;

	if (which > 2)
		return STOP_BAD_FRAME;
	*mapping = (struct mapping){ .start = start,
				     .end = start + CODE_SIZE,
				     .file = which == 1 ? FILE_JIT : FILE_REAL | which };
	if (!which)
		mapping->table = image->table;
	else if (which == 1)
		mapping->table.state = TABLE_NOT_ELF;
	return WALK_ON;
}

static const union pool_cell *find_cell(struct replay *replay, __u32 cell)
{
	const struct process_image *image = replay->context;

	return cell < image->cells ? &image->pool[cell] : NULL;
}

/* A parser that was taken over may send any table. The input: pc, sp, fp, block table, stack. */
void fuzz_walk(struct cursor input)
{
	static struct interpreted found;
	autofree struct process_image *image = calloc(1, sizeof(*image));
	autofree union pool_cell *pool = NULL;
	struct table_header header;
	struct cursor table;
	struct walk *walk;
	enum stop stop;

	assert(image);
	image->replay.read = read_stack;
	image->replay.map = find_mapping;
	image->replay.cell = find_cell;
	image->replay.context = image;
	walk = &image->replay.walk;
	walk->regs.pc = cursor_u64(&input);
	walk->regs.at[REG_SP] = cursor_u64(&input);
	walk->regs.at[REG_FP] = cursor_u64(&input);
	walk->known = ALL_REGS;
	table = cursor_block(&input);
	if (!table_header_read(&table, &header))
		return;
	image->cells = howmany(cursor_left(&table), sizeof(*pool));
	image->pool = pool = calloc(image->cells, sizeof(*pool));
	assert(pool);
	cursor_read(&table, pool, cursor_left(&table));
	image->table = table_placed(&header, 0);
	image->stack = cursor_slice(&input, cursor_left(&input));

	stop = replay_walk(&image->replay);
	assert(stop != WALK_ON && stop < STOP_COUNT && walk->stack.depth <= MAX_FRAMES);

	/* The same bytes once more, as an interpreter's frames. */
	found.count = MIN(image->stack.size / sizeof(struct frame), MAX_INTERPRETED_FRAMES);
	cursor_read(&image->stack, found.frames, found.count * sizeof(struct frame));
	found.frames[0] = (struct frame){ FILE_RUNTIME, FILE_REAL };
	replay_place(&image->replay, &found, stop);
	assert(walk->stack.depth <= MAX_FRAMES);
}
