#include "runtime/hotspot/names.h"

#include "runtime/code_map.h"
#include "runtime/hotspot/spelling.h"
#include "runtime/hotspot/state.h"
#include "runtime/stepper.h"

#define MAX_SYMBOL 1024
#define MAX_LINE_TABLE 32768
#define HAS_LINE_TABLE 1
#define PC_DESC_BYTES 16
#define SCOPE_BYTES 16 /* at most, of its first three numbers */

struct namer {
	struct stepper stepper;	    /* for the reading that it shares with the walk */
	struct memory_cache *cache; /* for all but the checks */
	struct java_walk state;
	const struct hotspot_layout *layout;
	const struct naming_layout *naming;
	struct buffer *frames;
	/* The last that was read: its name and its file as strings, and its table of lines. */
	struct buffer method;
};

/*
 * Most new frames are other places in code that has been named before. An nmethod keeps its methods
 * alive, and no other ever has its number, so what was read of them holds for as long as it is
 * there. In the kept dict this key has the id + 1 of a key that is such a method, which never
 * begins with 0. An interpreted method is kept under its own check, and no nmethod.
 */
struct kept_method {
	uint32_t zero, compilation;
	uint64_t nmethod, method;
};

static struct jvm jvm_of(struct namer *namer)
{
	return (struct jvm){ &namer->stepper.walk, namer->layout, &namer->state };
}

static uint64_t uint_at(const struct namer *namer, uint64_t address, size_t size)
{
	uint64_t word;
	struct cursor bytes = memory_cached(namer->cache, address, &word, size);

	return cursor_uint(&bytes, size);
}

/* HotSpot's UNSIGNED5. From Java 20 it avoids the byte 0. */
static uint32_t read_number(const struct namer *namer, struct cursor *stream)
{
	uint32_t excluded = namer->layout->major >= 20, sum = 0;

	for (int i = 0; i < 5; i++) {
		uint32_t byte = cursor_u8(stream);

		sum += (byte - excluded) << 6 * i;
		if (byte < 192)
			break;
	}
	return sum;
}

static uint32_t read_signed(const struct namer *namer, struct cursor *stream)
{
	uint32_t number = read_number(namer, stream);

	return number >> 1 ^ -(number & 1);
}

/* The table has pairs of differences in no particular order. Gives its size, or 0. */
static size_t find_lines(const struct namer *namer, struct cursor table, uint32_t bytecode,
			 struct code_frame *frame)
{
	uint32_t at = 0, line = 0, best = 0;

	for (uint8_t byte; (byte = cursor_u8(&table));) {
		at += byte == 0xff ? read_signed(namer, &table) : byte >> 3;
		line += byte == 0xff ? read_signed(namer, &table) : byte & 7;
		if (!frame->first_line || line < frame->first_line)
			frame->first_line = line;
		if (at < bytecode && at >= best) {
			best = at;
			frame->line = line;
		}
	}
	if (table.overrun || frame->first_line > UINT16_MAX || frame->line > UINT16_MAX)
		frame->first_line = frame->line = 0;
	return table.overrun ? 0 : table.pos;
}

/* The table follows the bytecode. */
static void read_lines(struct namer *namer, uint64_t fixed)
{
	uint64_t start = namer->layout->const_size +
			 uint_at(namer, fixed + namer->layout->const_code_size, 2);
	uint64_t end = 8 * uint_at(namer, fixed + namer->naming->const_total_size, 4);
	uint8_t bytes[MAX_LINE_TABLE];
	struct cursor table;

	if (end <= start ||
	    !(uint_at(namer, fixed + namer->naming->const_flags, 2) & HAS_LINE_TABLE))
		return;
	table = memory_cached(namer->cache, fixed + start, bytes, MIN(end - start, sizeof(bytes)));
	buffer_add(&namer->method, bytes, find_lines(namer, table, 0, &(struct code_frame){ 0 }));
}

static bool read_symbol(const struct namer *namer, uint64_t symbol, char text[MAX_SYMBOL])
{
	size_t len = MIN(uint_at(namer, symbol + namer->naming->symbol_length, 2), MAX_SYMBOL - 1);

	text[len] = '\0';
	return len &&
	       memory_cached(namer->cache, symbol + namer->naming->symbol_body, text, len).size ==
		       len &&
	       strlen(text) == len;
}

/* That of the number which is at @index. */
static bool read_constant(const struct namer *namer, uint64_t pool, uint64_t index,
			  char text[MAX_SYMBOL])
{
	index = uint_at(namer, index, 2);
	return index &&
	       read_symbol(namer, uint_at(namer, pool + namer->layout->pool_size + 8 * index, 8),
			   text);
}

/* Empty if it cannot be read. */
static struct cursor describe_method(struct namer *namer, uint64_t method)
{
	const struct hotspot_layout *layout = namer->layout;
	const struct naming_layout *naming = namer->naming;
	uint64_t fixed = uint_at(namer, method + layout->method_const, 8);
	uint64_t pool = uint_at(namer, fixed + layout->const_pool, 8);
	uint64_t holder = uint_at(namer, pool + layout->pool_holder, 8);
	char class[MAX_SYMBOL], name[MAX_SYMBOL], text[MAX_SYMBOL];

	namer->method.len = 0;
	if (!read_symbol(namer, uint_at(namer, holder + layout->klass_name, 8), class) ||
	    !read_constant(namer, pool, fixed + layout->const_name, name) ||
	    !read_constant(namer, pool, fixed + layout->const_signature, text) ||
	    !java_spell_method(&namer->method, class, name, text))
		return cursor_over(NULL, 0);
	buffer_byte(&namer->method, '\0');
	if (read_constant(namer, pool,
			  (naming->source_in_pool ? pool : holder) + naming->source_name, text))
		java_spell_file(&namer->method, class, text);
	buffer_byte(&namer->method, '\0');
	read_lines(namer, fixed);
	return namer->method.failed ? cursor_over(NULL, 0) : buffer_cursor(&namer->method);
}

static struct cursor find_kept(const struct namer *namer, struct kept_method key)
{
	const struct dict *kept = namer->cache->kept;
	const uint32_t *number = dict_get(kept, &key, sizeof(key));

	return number && *number ?
		       cursor_over(dict_key(kept, *number - 1), dict_key_len(kept, *number - 1)) :
		       cursor_over(NULL, 0);
}

/* With no room to keep it, it is read again next time. */
static struct cursor keep(const struct namer *namer, struct kept_method key,
			  struct cursor described)
{
	struct dict *kept = namer->cache->kept;
	uint32_t *number;

	kept->value_size = sizeof(*number);
	number = described.size ? dict_put(kept, &key, sizeof(key)) : NULL;
	if (number)
		*number = dict_add(kept, described.data, described.size) + 1;
	return described;
}

/* As describe_method(), for one of the state's nmethod. */
static struct cursor recall_method(struct namer *namer, uint64_t method)
{
	const struct blob *blob = &namer->state.blob;
	const struct kept_method key = { 0, blob->check, blob->start, method };
	struct cursor known = find_kept(namer, key);

	return known.size ? known : keep(namer, key, describe_method(namer, method));
}

/* @bytecode is 1 more than the offset, or 0 for the method's first line. */
static bool add_method(struct namer *namer, struct cursor method, uint32_t bytecode)
{
	struct code_frame frame = { 0 };

	frame.name = cursor_string(&method);
	frame.file = cursor_string(&method);
	if (method.overrun)
		return false;
	find_lines(namer, cursor_slice(&method, cursor_left(&method)), bytecode, &frame);
	frame.line = frame.line ? frame.line : frame.first_line;
	code_frame_write(namer->frames, &frame);
	return true;
}

static uint64_t find_part(struct namer *namer, const struct nmethod_part *part)
{
	uint64_t base = part->base ? blob_member(jvm_of(namer), part->base) : 0;
	uint64_t offset = blob_member(jvm_of(namer), part->offset);

	if (part->bytes == 8)
		return offset;
	if (!part->base || part->base_is_offset)
		base = namer->state.blob.start + (uint32_t)base;
	return base + (part->bytes == 2 ? (uint16_t)offset : (uint32_t)offset);
}

/* Each PcDesc describes the code up to its offset. Gives the place of its scope, or 0. */
static uint32_t find_scope(struct namer *namer, uint32_t offset)
{
	uint64_t table = find_part(namer, &namer->naming->pcs);
	uint32_t count = (find_part(namer, &namer->naming->pcs_end) - table) / PC_DESC_BYTES;
	uint32_t low = 0, high = count;

	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if ((int32_t)uint_at(namer, table + (uint64_t)middle * PC_DESC_BYTES, 4) <
		    (int64_t)offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low < count ? uint_at(namer, table + (uint64_t)low * PC_DESC_BYTES + 4, 4) : 0;
}

static bool add_nmethod(struct namer *namer, uint32_t offset)
{
	uint64_t outer = blob_member(jvm_of(namer), namer->layout->nmethod_method), method = 0;
	uint32_t scope = offset ? find_scope(namer, offset) : 0;

	if (!scope)
		return add_method(namer, recall_method(namer, outer), 0);
	for (int depth = 0; scope && depth < MAX_CODE_FRAMES; depth++) {
		uint8_t bytes[SCOPE_BYTES];
		struct cursor stream = memory_cached(
			namer->cache, find_part(namer, &namer->naming->scopes) + scope, bytes,
			sizeof(bytes));

		scope = read_number(namer, &stream);
		method = uint_at(namer,
				 find_part(namer, &namer->naming->metadata) +
					 8ULL * (read_number(namer, &stream) - 1),
				 8);
		if (!add_method(namer, recall_method(namer, method), read_number(namer, &stream)) ||
		    stream.overrun)
			return false;
	}
	return !scope && method == outer;
}

static bool add_stub(struct namer *namer, const char *name)
{
	code_frame_write(namer->frames, &(struct code_frame){ name, "", 0, 0 });
	return *name;
}

static bool is_there(struct namer *namer, enum hotspot_code kind, uint64_t address, uint32_t check)
{
	struct java_walk *state = &namer->state;

	state->method.address = 0;
	if (kind == CODE_METHOD)
		return read_method(jvm_of(namer), address) && state->method.check == check;
	/* An nmethod lets go of its method before that is freed. */
	return read_blob(jvm_of(namer), address) && state->blob.check == check &&
	       state->blob.nmethod == (kind == CODE_NMETHOD) &&
	       (kind == CODE_STUB || blob_member(jvm_of(namer), namer->layout->nmethod_method));
}

/* The walker has seen it before all this is read, so one check afterwards will do. */
static bool add_interpreted(struct namer *namer, uint64_t method, uint32_t check, uint32_t bytecode)
{
	const struct kept_method key = { 0, check, 0, method };
	struct cursor described = find_kept(namer, key);

	if (!described.size) {
		described = describe_method(namer, method);
		if (!is_there(namer, CODE_METHOD, method, check))
			return false;
		keep(namer, key, described);
	}
	return add_method(namer, described, bytecode);
}

static bool add_frame(struct namer *namer, struct frame frame)
{
	enum hotspot_code kind = frame.file % FILE_GENERATED >> CODE_KIND_SHIFT;
	uint64_t address = frame.file % (1ULL << CODE_KIND_SHIFT);
	char name[128];
	bool added;

	if (kind >= CODE_INTERPRETER)
		return add_stub(namer, kind == CODE_INTERPRETER ? "Interpreter" : "call_stub");
	if (kind == CODE_METHOD)
		return add_interpreted(namer, address, frame.offset >> 32, frame.offset);
	if (!is_there(namer, kind, address, frame.offset >> 32))
		return false;
	if (kind == CODE_STUB) {
		memory_string(namer->stepper.memory,
			      blob_member(jvm_of(namer), namer->layout->blob_name), name,
			      sizeof(name));
		added = add_stub(namer, name);
	} else {
		added = add_nmethod(namer, frame.offset);
	}
	/* The JVM has run on meanwhile. */
	return added && is_there(namer, kind, address, frame.offset >> 32);
}

void hotspot_name_code(const struct process_state *state, struct memory_cache *cache,
		       struct frame frame, struct buffer *frames)
{
	struct namer namer;

	namer.stepper.memory = cache->memory;
	namer.cache = cache;
	namer.layout = (const void *)state->runtime.layout;
	namer.naming = (const void *)state->kept;
	namer.method = (struct buffer){ 0 };
	namer.frames = frames;
	if (!add_frame(&namer, frame))
		frames->len = 0;
	frames->failed |= namer.method.failed;
	vec_free(&namer.method);
}
