#include "runtime/v8/maglev.h"

#define INSTRUCTIONS_RELOCATIONS 16
#define SAFEPOINTS_HEADER 16
#define MAX_EXITS 65536
#define MAX_SEARCH 4096 /* bytes of code on each side */
#define NO_EXIT UINT32_MAX

/* The data for deoptimization ends with three numbers for each exit, of which this is its offset.
 */
#define FIRST_EXIT_AFTER_INLINING 4
#define EXIT_NUMBERS 3
#define EXIT_OFFSET 2

/* An exit's relocations, which are read backwards. Each has a tag, a distance, and its data. */
#define EXIT_BYTES 21
#define TAG_STEP 4
#define LONG_TAG 3

/* A place that leads to an exit. */
struct point {
	uint64_t offset;
	uint32_t exit;
};

struct search {
	const struct heap *heap;
	const struct code *code;
	uint64_t data;
	struct point before, after;
};

static void consider(struct search *search, struct point point)
{
	if (point.exit == NO_EXIT)
		return;
	if (point.offset <= search->code->offset && point.offset >= search->before.offset)
		search->before = point;
	if (point.offset > search->code->offset && point.offset < search->after.offset)
		search->after = point;
}

static uint32_t exit_offset(const struct search *search, uint32_t exit)
{
	uint64_t first = search->heap->layout->deopt_inlining + FIRST_EXIT_AFTER_INLINING;

	return small_integer(heap_element(search->heap, search->data,
					  first + (uint64_t)exit * EXIT_NUMBERS + EXIT_OFFSET));
}

/* They are all of one size. */
static uint32_t exit_at(const struct search *search, uint64_t offset)
{
	uint64_t first = exit_offset(search, 0), size = exit_offset(search, 1) - first;
	uint64_t exit = offset == first || !size ? 0 : (offset - first) / size;

	return exit < MAX_EXITS && offset && exit_offset(search, exit) == offset ? exit : NO_EXIT;
}

/* The table of safepoints follows the instructions. Each entry is for a return address. */
static void consider_calls(struct search *search)
{
	const struct heap *heap = search->heap;
	uint64_t at = search->code->start +
		      heap_uint(heap, search->code->object - 1 + heap->layout->code_size, 4);
	uint64_t count = heap_uint(heap, at + heap->layout->safepoint_count, 4);
	uint64_t sizes = heap_uint(heap, at + heap->layout->safepoint_count + 4, 4);
	uint64_t registers = sizes >> 1 & 7, offset = sizes >> 4 & 7, exit = sizes >> 7 & 7;

	at += SAFEPOINTS_HEADER;
	for (uint64_t i = 0; (sizes & 1) && i < MIN(count, MAX_EXITS); i++) {
		consider(search, (struct point){ heap_uint(heap, at, offset),
						 heap_uint(heap, at + offset, exit) - 1 });
		at += 2 * offset + exit + 1 + registers;
	}
}

/* If a conditional jump ends at the position of @code, how far it goes from there. Otherwise 0. */
static int64_t branch_before(struct cursor code)
{
	size_t size = HAS_LINK_REGISTER ? 4 : 6;
	struct cursor at = cursor_at(&code, code.pos - size);
	uint64_t bits = cursor_uint(&at, size);

	if (!HAS_LINK_REGISTER)
		return (bits & 0xf0ff) == 0x800f ? (int32_t)(bits >> 16) : 0;
	if ((bits & 0xff000010) == 0x54000000 || (bits & 0x7e000000) == 0x34000000)
		return (int64_t)((int32_t)(bits << 8) >> 13) * 4 - 4;
	return (bits & 0x7e000000) == 0x36000000 ? (int64_t)((int32_t)(bits << 13) >> 18) * 4 - 4 :
						   0;
}

static void consider_checks(struct search *search)
{
	uint64_t offset = search->code->offset, exits = exit_offset(search, 0);
	uint64_t from = MAX(search->before.offset, offset - MIN(offset, MAX_SEARCH)) & ~3ULL;
	uint64_t to = MIN(MIN(search->after.offset, offset + MAX_SEARCH), exits);
	uint8_t bytes[2 * MAX_SEARCH + 4];
	struct cursor code = memory_cached(search->heap->cache, search->code->start + from, bytes,
					   to - MIN(to, from));

	while (cursor_bytes(&code, HAS_LINK_REGISTER ? 4 : 1)) {
		uint64_t end = from + code.pos, target = end + branch_before(code);

		if (target != end && target >= exits)
			consider(search, (struct point){ end, exit_at(search, target) });
	}
}

static int32_t read_backwards(struct cursor *bytes)
{
	return (int32_t)__builtin_bswap32(cursor_u32(bytes));
}

/* Four relocations with consecutive tags: the position, the inlined call, a reason and an id. */
static bool read_exit(struct cursor bytes, struct position *position)
{
	uint8_t tag;

	cursor_u32(&bytes);
	if (cursor_u8(&bytes))
		return false;
	tag = cursor_u8(&bytes);
	cursor_u8(&bytes);
	if (tag % TAG_STEP != LONG_TAG || cursor_u8(&bytes) || cursor_u8(&bytes) != tag - TAG_STEP)
		return false;
	position->inlining = read_backwards(&bytes);
	if (cursor_u8(&bytes) || cursor_u8(&bytes) != tag - 2 * TAG_STEP)
		return false;
	position->offset = read_backwards(&bytes);
	cursor_u8(&bytes);
	return cursor_u8(&bytes) == tag - 3 * TAG_STEP;
}

/* Without positions, only some of the exits have relocations. */
static struct position position_of(const struct search *search, struct cursor relocations,
				   uint32_t exit)
{
	struct position found = { NO_POSITION, -1 }, each;
	uint32_t count = 0;

	for (size_t end = relocations.size; exit != NO_EXIT && end >= EXIT_BYTES; end--)
		if (read_exit(cursor_at(&relocations, end - EXIT_BYTES), &each) && count++ == exit)
			found = each;
	return count && exit_offset(search, count - 1) && !exit_offset(search, count) ?
		       found :
		       (struct position){ NO_POSITION, -1 };
}

struct position v8_maglev_position(const struct heap *heap, const struct code *code,
				   struct cursor calls)
{
	struct search search = { heap,
				 code,
				 heap_field(heap, code->object, heap->layout->code_data),
				 { 0, NO_EXIT },
				 { UINT32_MAX, NO_EXIT } };
	autovec struct buffer copy = { 0 };
	struct cursor relocations = heap_bytes(
		heap, heap_field(heap, code->instructions, INSTRUCTIONS_RELOCATIONS), &copy);
	struct position before, after;

	/* The return address of a frame that awaits its deoptimization is its exit. */
	consider(&search, (struct point){ code->offset + 1, exit_at(&search, code->offset + 1) });
	consider_calls(&search);
	if (search.after.offset == code->offset + 1)
		return position_of(&search, relocations, search.after.exit);
	consider_checks(&search);
	before = position_of(&search, relocations, search.before.exit);
	after = position_of(&search, relocations, search.after.exit);
	while (before.inlining != after.inlining) {
		struct position *inner = before.inlining > after.inlining ? &before : &after;
		struct inlined_call call;

		if (!v8_inlined_call(calls, inner->inlining, &call))
			return (struct position){ NO_POSITION, -1 };
		*inner = call.from;
	}
	return after;
}
