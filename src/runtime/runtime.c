#include "runtime/runtime.h"

#include "base/text.h"

#define REPLACEMENT 0xfffd

#define RUNTIME_ROW(NAME, name) [RUNTIME_##NAME] = &name##_runtime,

static const struct runtime *const runtimes[RUNTIME_KINDS] = { RUNTIMES(RUNTIME_ROW) };

const char *const lack_texts[LACK_COUNT] = {
	[LACKS_JVM_FRAME_POINTER] = "is a JVM whose stacks end at its compiled code; start it with "
				    "-XX:+PreserveFramePointer",
	[LACKS_JVM_MAP] = "is a JVM, which names its compiled code only when asked; record with "
			  "--jvm-attach",
	[LACKS_NODE_MAP] = "is Node and does not name its code; start it with "
			   "--perf-basic-prof-only-functions",
	[LACKS_NODE_FRAMES] = "is Node and hides the functions that it interprets; start it with "
			      "--interpreted-frames-native-stack",
};

const struct runtime *runtime_of(uint32_t kind)
{
	return kind < RUNTIME_KINDS ? runtimes[kind] : NULL;
}

void runtime_recognise(const struct runtime_binary *binary, struct runtime_info *info)
{
	for (uint32_t kind = RUNTIME_NONE + 1; kind < RUNTIME_KINDS && !info->kind; kind++)
		if (runtimes[kind]->recognise && runtimes[kind]->recognise(binary, info))
			info->kind = kind;
}

static void add_character(struct buffer *out, uint32_t code)
{
	bool valid = code && code <= 0x10ffff && (code < 0xd800 || code >= 0xe000);

	text_character(out, valid ? code : REPLACEMENT);
}

static bool decode(struct buffer *out, struct cursor text, uint8_t width)
{
	if (!text.overrun && !width) {
		autofree char *string = strndup((const char *)text.data, text.size);

		out->failed |= !string;
		if (string)
			text_mend(out, string, strlen(string));
		return !out->failed;
	}
	if (text.overrun || (width != 1 && width != 2 && width != 4))
		return false;
	out->len = 0;
	while (cursor_left(&text) >= width)
		add_character(out, cursor_uint(&text, width));
	buffer_string(out);
	return !out->failed;
}

bool function_read(struct interpreted_function *function, struct cursor record)
{
	const struct function_record *head =
		cursor_bytes(&record, offsetof(struct function_record, data));
	struct cursor name, file;

	function->runtime = head ? runtime_of(head->kind) : NULL;
	if (!function->runtime)
		return false;
	name = cursor_slice(&record, head->sizes[0]);
	file = cursor_slice(&record, head->sizes[1]);
	function->format = head->format;
	function->first_line = head->first_line <= INT32_MAX ? head->first_line : 0;
	function->lines = cursor_slice(&record, head->sizes[2]);
	if (function->runtime->spell)
		return !record.overrun && function->runtime->spell(function, name, file);
	return decode(&function->name, name, head->widths[0]) &&
	       decode(&function->file, file, head->widths[1]) && function->name.len;
}

void function_free(struct interpreted_function *function)
{
	vec_free(&function->name);
	vec_free(&function->file);
}
