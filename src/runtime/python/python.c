/* CPython: telling its versions apart, their layouts, and their tables of lines. */
#include <stdio.h>

#include "runtime/python/layout.h"
#include "runtime/runtime.h"

#define OLDEST_MINOR 9
#define FIRST_PUBLISHED_MINOR 13
#define GENERATOR_CHAIN (-24) /* no version publishes it */
#define RELEASE_CANDIDATE 0xc /* from which on a version's layout stands */

/* clang-format off */
#define OBJECTS .object_type = 8, .object_size = 16, .text_state = 32, .text_kind_bit = 2, \
		.bytes_data = 32, .thread_next = 8
#define BEFORE_3_11 OBJECTS, .interpreters = 32, .interpreter_threads = 8, .thread_id = 176, \
		.thread_frame = 24, .frame_size = 120, .frame_previous = 24, .frame_code = 32, \
		.code_size = 128, .code_name = 112, .code_file = 104, .code_lines = 120, \
		.code_first_line = 40, .text_ascii = 48, .text_wide = 72
#define FROM_3_11 OBJECTS, .interpreters = 40, .thread_cframe = 56, .frame_size = 72, \
		.frame_instruction = 56, .code_size = 144, .code_name = 128, .code_file = 112, \
		.code_lines = 136

/* From the headers of each version. @interpreters counts from _PyRuntime here. */
static const struct python_layout unpublished[] = {
	{ BEFORE_3_11, .frame_instruction = 104, .frame_entry = 116 },
	{ BEFORE_3_11, .frame_instruction = 96, .frame_generator = 88, .generator_chain = 80,
	  .thread_cframe = 48, .cframe_previous = 8 },
	{ FROM_3_11, .interpreter_threads = 16, .thread_id = 152, .cframe_frame = 8,
	  .cframe_previous = 16, .frame_code = 32, .frame_previous = 48, .frame_entry = 68,
	  .code_first_line = 72, .code_instructions = 184, .text_ascii = 48, .text_wide = 72 },
	{ FROM_3_11, .interpreter_threads = 72, .thread_id = 136, .cframe_previous = 8,
	  .frame_previous = 8, .frame_entry = 70, .code_first_line = 68, .code_instructions = 192,
	  .text_ascii = 40, .text_wide = 56 },
};
/* clang-format on */

/* In which word of _Py_DebugOffsets each structure's group begins. Its first word is a size. */
static const struct groups {
	uint8_t runtime, interpreter, thread, frame, code, object, bytes, text;
	uint8_t thread_id; /* within its group */
} published[] = {
	{ 3, 6, 19, 28, 34, 44, 64, 67, 5 },
	{ 3, 6, 22, 31, 39, 50, 74, 77, 5 },
	{ 3, 6, 22, 39, 47, 58, 86, 89, 8 },
};

#define NEWEST_MINOR (FIRST_PUBLISHED_MINOR + COUNT_OF(published) - 1)
#define MAX_ADDED_WORDS 64

static uint16_t offset_at(struct cursor *table, unsigned int word, uint64_t limit)
{
	struct cursor at = cursor_at(table, 8ULL * word);
	uint64_t offset = cursor_u64(&at);

	table->overrun |= at.overrun || offset > limit;
	return (uint16_t)offset;
}

/* Each tells its group by what has held in every version so far. */
static bool is_thread(const uint64_t *at)
{
	return !at[1] && at[2] == 8 && at[3] == 16 && at[4] > at[3] && at[4] < at[0];
}

static bool is_frame(const uint64_t *at)
{
	return at[1] == 8 && !at[2] && at[3] < at[5] && at[5] < at[4] && at[4] < at[0];
}

static bool is_code(const uint64_t *at)
{
	return at[2] == at[1] + 8 && at[3] == at[2] + 8 && at[4] == at[3] + 8 && at[5] < at[1] &&
	       at[4] < at[9] && at[9] < at[0];
}

static bool is_object(const uint64_t *at)
{
	return (at[0] == 16 || at[0] == 32) && at[1] == at[0] - 8;
}

/* With the group of strings after it. */
static bool is_bytes(const uint64_t *at)
{
	return at[2] == at[1] + 16 && at[0] == at[2] + 8 && at[4] == at[2] && at[5] == at[1] &&
	       at[6] == at[4] + 8;
}

/*
 * The table does not say where its groups are. In a later version than we know, each is sought from
 * where it was last, moved by what those before it have grown.
 */
static bool follow_groups(const struct cursor *table, struct groups *groups)
{
	static bool (*const tests[])(const uint64_t *) = { is_thread, is_frame, is_code, is_object,
							   is_bytes };
	uint8_t *starts[] = { &groups->thread, &groups->frame, &groups->code, &groups->object,
			      &groups->bytes };
	uint64_t words[UINT8_MAX];
	unsigned int added = 0;

	for (unsigned int i = 0; i < COUNT_OF(words); i++)
		words[i] = cursor_u64_at(table, i);
	for (size_t i = 0; i < COUNT_OF(tests); i++) {
		while (added < MAX_ADDED_WORDS && !tests[i](words + *starts[i] + added))
			added++;
		*starts[i] += added;
	}
	groups->text = groups->bytes + 3;
	/* The pthread id is the first of the state's later members that the native id follows. */
	for (const uint64_t *id = words + groups->thread;
	     id[groups->thread_id + 1] != id[groups->thread_id] + 8;)
		if (groups->thread + ++groups->thread_id >= groups->frame)
			return false;
	return added < MAX_ADDED_WORDS;
}

static bool read_published(struct cursor table, unsigned int minor, struct python_layout *layout)
{
	struct groups found = published[MIN(minor, NEWEST_MINOR) - FIRST_PUBLISHED_MINOR];
	const struct groups *group = &found;
	const uint64_t far = UINT16_MAX, near = PYTHON_STRUCT_BYTES - 8,
		       text = PYTHON_TEXT_BYTES / 2;
	const char *cookie = cursor_bytes(&table, 8);
	bool free_threaded = offset_at(&table, 2, 1), copies = free_threaded && minor >= 14;

	if (minor > NEWEST_MINOR && !follow_groups(&table, &found))
		return false;
	*layout = (struct python_layout){
		.interpreters = offset_at(&table, group->runtime + 2, far),
		.interpreter_next = offset_at(&table, group->interpreter + 2, far),
		.interpreter_threads = offset_at(&table, group->interpreter + 3, far),
		.thread_next = offset_at(&table, group->thread + 2, far),
		.thread_frame = offset_at(&table, group->thread + 4, far),
		.thread_id = offset_at(&table, group->thread + group->thread_id, far),
		.frame_previous = offset_at(&table, group->frame + 1, near),
		.frame_code = offset_at(&table, group->frame + 2, near),
		.frame_instruction = offset_at(&table, group->frame + 3, near),
		.frame_size = offset_at(&table, group->frame + 4, near), /* up to its variables */
		.frame_entry = offset_at(&table, group->frame + 5, near),
		.frame_copy = copies ? offset_at(&table, group->frame + 7, near) : 0,
		.code_file = offset_at(&table, group->code + 1, near),
		.code_name = offset_at(&table, group->code + 3, near),
		.code_lines = offset_at(&table, group->code + 4, near),
		.code_first_line = offset_at(&table, group->code + 5, near),
		.code_instructions = offset_at(&table, group->code + 9, far),
		.code_copies = copies ? offset_at(&table, group->code + 10, near) : 0,
		.object_type = offset_at(&table, group->object + 1, text),
		.object_size = offset_at(&table, group->bytes + 1, text),
		.bytes_data = offset_at(&table, group->bytes + 2, far),
		.text_state = offset_at(&table, group->text + 1, text),
		.text_ascii = offset_at(&table, group->text + 3, text),
		/* These two it does not publish. "interned" is a byte where threads race on it. */
		.text_kind_bit = copies ? 8 : 2,
	};
	layout->text_wide = layout->text_ascii + 16;
	layout->code_size = 8 + MAX(MAX(layout->code_file, layout->code_name),
				    MAX(layout->code_lines, layout->code_copies));
	return cookie && !memcmp(cookie, "xdebugpy", 8) && !table.overrun;
}

/* As PY_VERSION_HEX. Before 3.11 no symbol holds it, but each version added functions. */
static uint32_t version_of(const struct runtime_binary *binary)
{
	struct file_range found;
	struct cursor bytes;

	if (binary->symbol(binary, "Py_Version", &found)) {
		bytes = binary->bytes(binary, found.start);
		return cursor_u32(&bytes);
	}
	return binary->symbol(binary, "PyIter_Send", &found)   ? 0x030a00f0 :
	       binary->symbol(binary, "PyCMethod_New", &found) ? 0x030900f0 :
								 0;
}

static bool find_layout(const struct runtime_binary *binary, uint32_t version,
			struct python_layout *layout)
{
	unsigned int minor = version >> 16 & 0xff;
	struct file_range state, code_type, entry;

	if (version >> 24 != 3 || minor < OLDEST_MINOR || (version >> 4 & 15) < RELEASE_CANDIDATE ||
	    !binary->symbol(binary, "_PyRuntime", &state) ||
	    !binary->symbol(binary, "PyCode_Type", &code_type))
		return false;
	if (minor < FIRST_PUBLISHED_MINOR)
		*layout = unpublished[minor - OLDEST_MINOR];
	else if (!read_published(binary->bytes(binary, state.start), minor, layout))
		return false;
	layout->minor = minor;
	if (minor >= 12 && minor <= NEWEST_MINOR)
		layout->generator_chain = GENERATOR_CHAIN;
	layout->interpreters += state.start;
	layout->code_type = code_type.start;
	layout->state = state.start;
	layout->state_slot = binary->slot(binary, "_PyRuntime");
	layout->code_type_slot = binary->slot(binary, "PyCode_Type");
	if (binary->symbol(binary, "_PyJIT_Entry", &entry)) {
		layout->jit_entry = entry.start;
		layout->jit_entry_size = entry.end - entry.start;
	}
	return true;
}

static bool recognise(const struct runtime_binary *binary, struct runtime_info *info)
{
	struct python_layout layout = { 0 };
	struct file_range loop;
	uint32_t version;

	if (!binary->symbol(binary, "_PyEval_EvalFrameDefault", &loop))
		return false;
	version = version_of(binary);
	snprintf(info->version, sizeof(info->version), version ? "%u.%u%s" : "3.8 or older",
		 version >> 24, version >> 16 & 0xff,
		 (version >> 4 & 15) < RELEASE_CANDIDATE ? " preview" : "");
	info->walkable = find_layout(binary, version, &layout);
	memcpy(info->layout, &layout, sizeof(layout));
	if (info->walkable && layout.minor == OLDEST_MINOR)
		binary->parts(binary, loop, info->loop);
	return true;
}

/* 3.9: pairs of steps, by which the address and then the line move. */
static int64_t line_by_steps(struct cursor table, int64_t line, uint64_t offset)
{
	if (table.size >= FUNCTION_LINES_BYTES)
		return 0; /* its end, which means "the same from here on", has been cut off */
	for (uint64_t address = 0; cursor_left(&table) >= 2; line += cursor_int(&table, 1)) {
		address += cursor_u8(&table);
		if (address > offset)
			break;
	}
	return line;
}

/* 3.10: pairs of a range's length and its step in lines. */
static int64_t line_by_ranges(struct cursor table, int64_t line, uint64_t offset)
{
	for (uint64_t end = 0; cursor_left(&table) >= 2;) {
		int64_t step;

		end += cursor_u8(&table);
		step = cursor_int(&table, 1);
		line += step == INT8_MIN ? 0 : step;
		if (offset < end)
			return step == INT8_MIN ? 0 : line;
	}
	return 0;
}

/* Six bits a byte, lowest first; the lowest of all is the sign. */
static int64_t read_step(struct cursor *table)
{
	uint64_t value = 0;
	uint8_t byte = 64;

	for (unsigned int shift = 0; (byte & 64) && shift < 36; shift += 6) {
		byte = cursor_u8(table);
		value |= (uint64_t)(byte & 63) << shift;
	}
	return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

/* From 3.11: only an entry's first byte has the top bit. Below it are its form and its length. */
static int64_t line_by_locations(struct cursor table, int64_t line, uint64_t offset)
{
	enum {
		ONE_LINE = 10,
		NO_COLUMNS = 13,
		NO_LOCATION = 15
	};

	for (uint64_t end = 0; cursor_left(&table);) {
		uint8_t head = cursor_u8(&table), form = head >> 3 & 15;

		if (!(head & 128))
			continue;
		if (form >= ONE_LINE && form < NO_LOCATION)
			line += form < NO_COLUMNS ? form - ONE_LINE : read_step(&table);
		end += 2ULL * ((head & 7) + 1);
		if (offset < end)
			return form == NO_LOCATION || table.overrun ? 0 : line;
	}
	return 0;
}

static uint32_t line_of(uint32_t minor, struct cursor lines, uint32_t first_line, uint64_t offset)
{
	int64_t line = minor == 9  ? line_by_steps(lines, first_line, offset) :
		       minor == 10 ? line_by_ranges(lines, first_line, offset) :
				     line_by_locations(lines, first_line, offset);

	return line > 0 && line <= INT32_MAX ? (uint32_t)line : 0;
}

static bool is_plumbing(const char *function)
{
	static const char *const starts[] = {
		"Py",	       "_Py",		"pymain_",	 "pyrun_",	 "pythread_",
		"run_mod",     "run_eval",	"_TAIL_CALL",	 "cfunction_",	 "method_",
		"slot_",       "wrap_",		"wrapperdescr_", "type_call",	 "call_",
		"do_call",     "function_code", "gen_send",	 "gen_iternext", "thread_run",
		"t_bootstrap", "object_vacall", "vectorcall_",	 "trace_call",	 "py_trampoline",
	};

	for (size_t i = 0; i < COUNT_OF(starts); i++)
		if (starts_with(function, starts[i]))
			return true;
	return false;
}

/*
 * From 3.13 a frame of the interpreter's own checks what a class's __init__ returns. With -X perf
 * each function is called through a trampoline of its name.
 */
static bool is_shim(const char *function, const char *file)
{
	return (!strcmp(function, "__init__") && !strcmp(file, "__init__")) ||
	       (!*file && starts_with(function, "py::"));
}

/* Its own generated code is known by its instructions or by its caller, so nothing need be read. */
static bool attach(struct process_state *state, int memory)
{
	struct python_layout *layout = (void *)state->runtime.layout;

	(void)memory;
	layout->jit_entry += state->base;
	return true;
}

const struct runtime python_runtime = {
	.name = "Python",
	.versions = "Python 3.9 to 3.15",
	.library = "libpython3",
	.recognise = recognise,
	.line = line_of,
	.is_plumbing = is_plumbing,
	.is_shim = is_shim,
	.attach = attach,
};
