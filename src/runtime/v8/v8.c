/* V8, the engine of Node: how it is recognised, and where each version has what. */
#include <stdio.h>

#include "runtime/replayer.h"
#include "runtime/v8/builtins.h"
#include "runtime/v8/names.h"
#include "runtime/v8/step.h"

#define OPERAND_SCALES 3
/* Until it had a type of its own, the data of a regular expression was an array. */
#define REGEXP_DATA 24
#define REGEXP_DATA_SOURCE 24

/* What a build does not say of itself in its v8dbg_ symbols. The members are a v8_layout's. */
struct release {
	uint8_t major, minor;
	uint8_t instructions_code, code_data, bytecode_positions;
	uint8_t wasm_size, wasm_index;
	bool unique_ids, flagged_offsets;
};

static const struct release releases[] = {
	{ 10, 1, 0, 16, 32, 32, 48, false, false }, /* Node 18.0 */
	{ 10, 2, 0, 16, 32, 32, 48, false, false }, /* 18 */
	{ 10, 7, 0, 16, 32, 32, 48, false, false }, /* 19.0 */
	{ 10, 8, 0, 16, 32, 32, 48, false, false }, /* 19 */
	{ 11, 3, 8, 16, 32, 24, 44, false, false }, /* 20 */
	{ 11, 8, 8, 8, 32, 24, 44, false, false },  /* 21 */
	{ 12, 4, 8, 8, 24, 24, 44, true, false },   /* 22 */
	{ 12, 9, 8, 8, 24, 24, 48, true, false },   /* 23 */
	{ 13, 6, 8, 8, 24, 32, 56, true, false },   /* 24 */
	{ 14, 1, 8, 8, 24, 32, 56, true, true },    /* 25 */
	{ 14, 6, 8, 8, 24, 32, 56, true, true },    /* 26 */
};

static const char *const marker_names[V8_MARKERS] = {
	[V8_INTERNAL] = "frametype_InternalFrame",
	[V8_REGEXP_MARKER] = "frametype_IrregexpFrame",
	[V8_WASM_MARKER] = "frametype_WasmFrame",
	[V8_WASM_SEGMENT] = "frametype_WasmSegmentStartFrame",
	[V8_JS_TO_WASM] = "frametype_JsToWasmFrame",
	[V8_WASM_TO_JS] = "frametype_WasmToJsFrame",
	[V8_WASM_ENTRY] = "frametype_CWasmEntryFrame",
};

static const char *const type_names[V8_TYPES] = {
	[V8_SHARED_INFO] = "type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE",
	[V8_SCOPE_INFO] = "type_ScopeInfo__SCOPE_INFO_TYPE",
	[V8_SCRIPT] = "type_Script__SCRIPT_TYPE",
	[V8_DEBUG_INFO] = "type_DebugInfo__DEBUG_INFO_TYPE",
	[V8_BYTECODE] = "type_BytecodeArray__BYTECODE_ARRAY_TYPE",
	[V8_BYTES] =
		"type_TrustedByteArray__TRUSTED_BYTE_ARRAY_TYPE type_ByteArray__BYTE_ARRAY_TYPE",
	[V8_INSTRUCTIONS] = "type_InstructionStream__INSTRUCTION_STREAM_TYPE type_Code__CODE_TYPE",
	[V8_WASM_INSTANCE] = "type_WasmInstanceObject__WASM_INSTANCE_OBJECT_TYPE",
	[V8_WASM_MODULE] = "type_WasmModuleObject__WASM_MODULE_OBJECT_TYPE",
};

/* False unless the binary has that variable. */
static bool read_number(const struct runtime_binary *binary, const char *symbol, uint32_t *value)
{
	struct file_range found;
	struct cursor bytes;

	if (!binary->symbol(binary, symbol, &found))
		return false;
	bytes = binary->bytes(binary, found.start);
	*value = cursor_u32(&bytes);
	return true;
}

/* The value of the first of @names that the build describes, or @otherwise. */
static uint32_t described(const struct runtime_binary *binary, const char *names,
			  uint32_t otherwise)
{
	for (int len; (len = (int)strcspn(names, " ")); names += len + !!names[len]) {
		char symbol[96];

		snprintf(symbol, sizeof(symbol), "v8dbg_%.*s", len, names);
		if (read_number(binary, symbol, &otherwise))
			break;
	}
	return otherwise;
}

static void find_layout(const struct runtime_binary *binary, const struct release *release,
			struct v8_layout *layout)
{
	/* Three pointers come before the script, or four, and then eight bytes before the flags. */
	uint32_t flags = described(binary, "class_SharedFunctionInfo__flags__int", 0);
	uint32_t own_data = described(binary, "class_RegExpData__source__Tagged_String_", 0);
	struct file_range sizes = { 0 };

	binary->symbol(binary, "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE", &sizes);
	*layout = (struct v8_layout){
		.function_shared =
			described(binary, "class_JSFunction__shared__SharedFunctionInfo", 0),
		.shared_scope = flags - 32,
		.shared_script = flags - 16,
		.shared_literal_id = flags + 4,
		.regexp_data = own_data ? 0 : REGEXP_DATA,
		.regexp_source = own_data ? own_data : REGEXP_DATA_SOURCE,
		.script_url = release->major >= 11 ? 112 : 104,
		.unique_ids = release->unique_ids,
		.scope_first_local = described(binary, "scopeinfo_idx_first_vars", 0),
		.bytecode_header = described(binary, "class_BytecodeArray__data__uintptr_t", 0),
		.bytecode_positions = release->bytecode_positions,
		.instructions_header =
			described(binary,
				  "class_InstructionStream__instruction_start__uintptr_t "
				  "class_Code__instruction_start__uintptr_t",
				  0),
		.instructions_code = release->instructions_code,
		.code_data = release->code_data,
		.code_positions = release->code_data + 8,
		.code_size = described(binary, "class_Code__instruction_size__int", 44),
		.safepoint_count = release->major >= 13 ? 4 : 0,
		.deopt_literals = described(binary, "DeoptimizationDataLiteralArrayIndex", 2),
		.deopt_inlining = described(binary, "DeoptimizationDataInliningPositionsIndex", 7),
		.wasm_size = release->wasm_size,
		.wasm_index = release->wasm_index,
		.flagged_offsets = release->flagged_offsets,
		.bytecode_count = (sizes.end - sizes.start) / OPERAND_SCALES,
		.bytecode_sizes = sizes.start,
	};
	layout->deopt_shared = layout->deopt_inlining - 1;
	for (size_t i = 0; i < V8_MARKERS; i++)
		layout->markers[i] = 2 * described(binary, marker_names[i], 0);
	for (size_t i = 0; i < V8_TYPES; i++)
		layout->types[i] = described(binary, type_names[i], 0);
}

static bool recognise(const struct runtime_binary *binary, struct runtime_info *info)
{
	struct v8_layout *layout = (void *)info->layout;
	uint32_t major, minor;

	if (!read_number(binary, "_ZN2v88internal7Version6major_E", &major) ||
	    !read_number(binary, "_ZN2v88internal7Version6minor_E", &minor))
		return false;
	snprintf(info->version, sizeof(info->version), "%u.%u", major % 1000, minor % 1000);
	for (size_t i = 0; i < COUNT_OF(releases); i++) {
		/* A build that compresses its pointers has other layouts throughout. */
		if (releases[i].major != major || releases[i].minor != minor ||
		    described(binary, "TaggedSize", 0) != 8)
			continue;
		find_layout(binary, &releases[i], layout);
		info->walkable = layout->function_shared && layout->instructions_header &&
				 v8_add_builtins(binary);
	}
	return true;
}

/* The file has told all, so this only shows that the process can be read. */
static bool attach(struct process_state *state, int memory)
{
	(void)state, (void)memory;
	return true;
}

#define V8_STEP_ROW(NUMBER, function) [NUMBER] = (function),

static enum stop replay_frame(struct replay *replay, const struct runtime_info *info)
{
	static enum v8_step (*const steps[])(struct v8) = { V8_STEPS(V8_STEP_ROW) };
	struct v8_walk state = { 0 };
	const struct v8 v8 = { &replay->walk, (const void *)info->layout, &state, NULL };

	for (enum v8_step next = js_begin(v8); next != V8_END;)
		next = steps[next](v8);
	return state.stop;
}

/* Code that has no frame is tried as a function's and as WebAssembly, and may be neither. */
static bool is_guess(struct frame frame)
{
	struct v8_frame unpacked = v8_unpack(frame);

	return unpacked.kind == V8_GUESSED ||
	       (unpacked.kind == V8_WASM && !v8_is_object(unpacked.object));
}

const struct runtime v8_runtime = {
	.name = "V8",
	.versions = "Node 18 to 26",
	.library = "libnode.so",
	.recognise = recognise,
	.is_guess = is_guess,
	.attach = attach,
	.name_code = v8_name_code,
	.replay_frame = replay_frame,
};
