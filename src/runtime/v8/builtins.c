#include "runtime/v8/builtins.h"

#include <stdio.h>

#include "runtime/v8/layout.h"
#include "unwind/infer.h"

#define FIRST_NAME "DeoptimizationEntry_Eager"
#define SECOND_NAME "DeoptimizationEntry_"
#define METADATA_BYTES 24 /* of each builtin, beginning with a pointer to its name */
#define LEAST_BUILTINS 1500
#define MAX_ROW_BYTES 32
#define MAX_FIRST_SIZE 4096
#define ALIGNMENT 32
#define MAX_PADDING 64
#define PADDING_BYTE 0xcc
#define MAX_LEAD (128 * KIB) /* of other bytes without CFI before the block */

struct builtin {
	uint64_t offset, size; /* in the block */
};

typedef VEC(struct builtin) builtin_vec;

/* The hand-written ones whose frames are not as their machine code suggests, by a part of the name.
 */
static const struct {
	const char *part;
	enum v8_builtin kind;
} unusual[] = {
	{ "InterpreterEntryTrampoline", V8_INTERPRETER },
	{ "BaselineLeaveFrame", V8_JUMPED_TO },
	{ "OutOfLinePrologue", V8_LOOSE },
	{ "EnterAt", V8_LOOSE },
	{ "ContinueTo", V8_LOOSE },
	{ "NotifyDeoptimized", V8_LOOSE },
	{ "ResumeGeneratorTrampoline", V8_LOOSE },
	{ "OnStackReplacement", V8_LOOSE },
	{ "WasmLiftoffFrameSetup", V8_LOOSE },
};

/* Each row begins with an offset and a size, and the builtins follow each other with padding. */
static bool read_rows(struct cursor rows, size_t row_bytes, builtin_vec *builtins)
{
	builtins->len = 0;
	for (uint64_t end = 0;;) {
		struct cursor row = cursor_slice(&rows, row_bytes);
		struct builtin builtin = { .offset = cursor_u32(&row) };

		builtin.size = cursor_u32(&row);
		if (!builtin.size || builtin.offset % ALIGNMENT ||
		    (end ? builtin.offset - end - 1 >= MAX_PADDING : builtin.offset != 0))
			return builtins->len >= LEAST_BUILTINS;
		if (!vec_push(builtins, builtin))
			return false;
		end = builtin.offset + builtin.size;
	}
}

static bool find_rows(struct cursor constants, builtin_vec *builtins)
{
	while (cursor_left(&constants) >= 8) {
		struct cursor rows = constants;
		uint64_t first = cursor_u64(&constants);

		if ((uint32_t)first || !first || first >> 32 > MAX_FIRST_SIZE)
			continue;
		for (size_t row_bytes = 12; row_bytes <= MAX_ROW_BYTES; row_bytes += 4)
			if (read_rows(rows, row_bytes, builtins))
				return true;
	}
	return false;
}

static bool is_block(struct cursor code, const builtin_vec *builtins)
{
	vec_each(builtin, builtins) {
		struct cursor padding = cursor_at(&code, builtin->offset + builtin->size);

		if (cursor_u8(&padding) != PADDING_BYTE)
			return false;
	}
	return true;
}

/* It lies in a gap between the functions that have CFI. */
static uint64_t find_block(const struct runtime_binary *binary, const builtin_vec *builtins)
{
	const struct unwind_builder *builder = binary->builder;
	uint64_t size = vec_last(builtins)->offset + vec_last(builtins)->size;

	for (size_t i = 0; i < builder->sealed; i++) {
		const struct unwind_function *function = &builder->functions.at[i];
		uint64_t start = roundup(function->end, ALIGNMENT);
		uint64_t end = i + 1 < builder->sealed ? function[1].start : UINT64_MAX;

		for (; start + size <= end && start - function->end < MAX_LEAD; start += ALIGNMENT)
			if (is_block(binary->bytes(binary, start), builtins))
				return start;
	}
	return 0;
}

static const char *name_at(const struct runtime_binary *binary, uint64_t pointer)
{
	struct cursor text = binary->bytes(binary, binary->pointer(binary, pointer));

	return cursor_string(&text);
}

static uint64_t find_metadata(const struct runtime_binary *binary)
{
	const struct cursor bytes = binary->constants.bytes;
	const uint8_t *name = bytes.data, *end = name + bytes.size;

	for (; (name = memmem(name, end - name, FIRST_NAME, sizeof(FIRST_NAME))); name++) {
		uint64_t address = binary->constants.address + (name - bytes.data);

		for (uint64_t at = 0; (at = binary->pointer_to(binary, address, at));)
			if (starts_with(name_at(binary, at + METADATA_BYTES), SECOND_NAME))
				return at;
	}
	return 0;
}

static enum v8_builtin kind_of(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(unusual); i++)
		if (strstr(name, unusual[i].part))
			return unusual[i].kind;
	return V8_FRAMED;
}

static struct unwind_rule runtime_rule(enum v8_builtin kind)
{
	return (struct unwind_rule){ .kind = RULE_RUNTIME, .addend = (int8_t)kind };
}

/* Code that has no frame keeps its inferred rule. All else is for the walker. */
static struct unwind_rule adapt(struct unwind_rule rule, enum v8_builtin kind)
{
	if (rule.kind == RULE_OFFSET && rule.reg == REG_SP &&
	    (kind == V8_FRAMED || kind == V8_INTERPRETER))
		return rule;
	return runtime_rule(kind == V8_FRAMED && rule.kind != RULE_OFFSET ? V8_LOOSE : kind);
}

/* @next is the first of the @inferred functions that may lie in the builtin. */
static void add_rules(struct unwind_builder *builder, const struct unwind_builder *inferred,
		      size_t *next, struct file_range builtin, const char *name)
{
	const enum v8_builtin kind = kind_of(name);
	const struct unwind_rule unknown = adapt((struct unwind_rule){ 0 }, kind);

	builder_row(builder, builtin.start, &unknown);
	for (; *next < inferred->sealed && inferred->functions.at[*next].start < builtin.end;
	     ++*next) {
		const struct unwind_function *piece = &inferred->functions.at[*next];

		for (uint32_t i = 0; i < piece->row_count; i++) {
			const struct unwind_row *row = &inferred->rows.at[piece->first_row + i];
			struct unwind_rule rule = adapt(
				*(const struct unwind_rule *)dict_key(&inferred->rules, row->rule),
				kind);

			builder_row(builder, piece->start + row->delta, &rule);
		}
		builder_row(builder, piece->end, &unknown);
	}
}

static void add_all(const struct runtime_binary *binary, const builtin_vec *builtins,
		    const struct unwind_builder *inferred, uint64_t block, uint64_t metadata)
{
	const struct unwind_rule padding = runtime_rule(V8_PADDING);
	struct unwind_builder *builder = binary->builder;
	size_t next = 0;

	vec_each(builtin, builtins) {
		const char *name = name_at(binary, metadata);
		uint64_t start = block + builtin->offset, end = start + builtin->size;
		char symbol[160];

		metadata += METADATA_BYTES;
		snprintf(symbol, sizeof(symbol), "Builtins_%s", name);
		binary->add_symbol(binary, (struct file_range){ start, end }, symbol);
		if (builder_begin(builder, start, end))
			add_rules(builder, inferred, &next, (struct file_range){ start, end },
				  name);
		if (builtin != vec_last(builtins) &&
		    builder_begin(builder, end, block + builtin[1].offset))
			builder_row(builder, end, &padding);
	}
	builder_seal(builder);
}

bool v8_add_builtins(const struct runtime_binary *binary)
{
	scoped(builder_free) struct unwind_builder inferred;
	autovec builtin_vec builtins = { 0 };
	autovec u64_vec starts = { 0 };
	struct section code = { 0 };
	uint64_t metadata;

	builder_init(&inferred, binary->builder->code);
	if (!find_rows(binary->constants.bytes, &builtins))
		return false;
	code.address = find_block(binary, &builtins);
	metadata = find_metadata(binary);
	if (!code.address || !metadata)
		return false;
	code.bytes = binary->bytes(binary, code.address);
	code.bytes =
		cursor_slice(&code.bytes, vec_last(&builtins)->offset + vec_last(&builtins)->size);
	vec_each(builtin, &builtins)
		inferred.failed |= !vec_push(&starts, code.address + builtin->offset);
	inferred.has_all_starts = true;
	infer_rules(&inferred, &(section_vec){ &code, 1, 1 }, &starts, 0);
	binary->builder->failed |= inferred.failed;
	add_all(binary, &builtins, &inferred, code.address, metadata);
	return true;
}
