/* CRuby: telling its versions apart, their layouts, and what a stripped build does not name. */
#include <stdio.h>

#include "runtime/memory.h"
#include "runtime/replayer.h"
#include "runtime/ruby/yjit.h"
#include "runtime/runtime.h"

#define MAX_ENTRY_BYTES 1024
#define MAX_DATA_BYTES (1 << 20)
#define SYMBOLS_SLACK 4 /* by which a patch release may have more or fewer predefined symbols */

/* From the internal headers of each version. */
static const struct build {
	struct ruby_layout layout;
	uint32_t first_serial; /* what ruby_global_symbols begins with in the file */
} builds[] = {
	/* clang-format off */
	{ { .version = 31, .context_stack = 144, .frame_size = 64, .body_lines = 120,
	    .singleton_flag = 0x1000, .last_operator = 169 }, 238 },
	/* Two mutexes come before the shapes, and glibc's are a word longer on arm64. */
	{ { .version = 32, .context_stack = 152, .frame_size = 64, .body_lines = 112,
	    .vm_shapes = HAS_LINK_REGISTER ? 392 : 376,
	    .singleton_flag = 0x1000, .last_operator = 169 }, 241 },
	{ { .version = 33, .context_stack = 152, .frame_size = 56, .body_lines = 112,
	    .class_path = 152, .class_attached = 128,
	    .singleton_flag = 0x1000, .last_operator = 169 }, 241 },
	{ { .version = 34, .context_stack = 144, .frame_size = 56, .body_lines = 112,
	    .class_path = 152, .class_attached = 128,
	    .singleton_flag = 0x2000, .last_operator = 170 }, 246 },
	{ { .version = 40, .context_stack = 176, .frame_size = 56, .body_lines = 112,
	    .class_path = 152, .class_attached = 136,
	    .singleton_flag = 0x2000, .last_operator = 171 }, 251 },
	/* clang-format on */
};

static struct cursor variable(const struct runtime_binary *binary, const char *name)
{
	struct file_range found;

	return binary->symbol(binary, name, &found) ? binary->bytes(binary, found.start) :
						      cursor_over(NULL, 0);
}

static struct cursor code_of(const struct runtime_binary *binary, struct file_range function)
{
	struct cursor code = binary->bytes(binary, function.start);

	return cursor_slice(&code, MIN(function.end - function.start, MAX_ENTRY_BYTES));
}

/* Where the bytes at @at would jump, or 0. They need not begin an instruction. */
static uint64_t jump_target(const struct cursor *code, uint64_t start, size_t at)
{
	struct cursor bytes = cursor_at(code, at);
	uint32_t word;

	if (!HAS_LINK_REGISTER)
		return cursor_u8(&bytes) == 0xe9 ? start + at + 5 + cursor_int(&bytes, 4) : 0;
	word = cursor_u32(&bytes);
	return at % 4 == 0 && word >> 26 == 5 ? start + at + (int64_t)((int32_t)(word << 6) >> 4) :
						0;
}

static bool jumps_to(const struct runtime_binary *binary, struct file_range function,
		     uint64_t target)
{
	const struct cursor code = code_of(binary, function);

	for (size_t at = 0; at < code.size; at++)
		if (jump_target(&code, function.start, at) == target)
			return true;
	return false;
}

/* From 3.3 it is not exported, but two functions that are end with a jump to it. */
static bool find_exec(const struct runtime_binary *binary, struct file_range *exec)
{
	const struct unwind_function *all = binary->builder->functions.at;
	struct file_range first, second;
	struct cursor code;

	if (binary->symbol(binary, "rb_vm_exec", exec))
		return true;
	if (!binary->symbol(binary, "rb_iseq_eval", &first) ||
	    !binary->symbol(binary, "rb_iseq_eval_main", &second))
		return false;
	code = code_of(binary, first);
	for (size_t at = 0; at < code.size; at++) {
		uint64_t target = jump_target(&code, first.start, at);
		size_t count = count_up_to(all, binary->builder->sealed, sizeof(*all), target);

		if (count && all[count - 1].start == target && jumps_to(binary, second, target)) {
			*exec = (struct file_range){ target, all[count - 1].end };
			return true;
		}
	}
	return false;
}

/* The start of the segment that holds @address, if that is near. */
static uint64_t segment_start(const struct runtime_binary *binary, uint64_t address)
{
	const uint64_t end = address + binary->bytes(binary, address).size;

	for (uint64_t step = MAX_DATA_BYTES; step >= 8; step /= 2)
		if (step <= address &&
		    address - step + binary->bytes(binary, address - step).size == end)
			address -= step;
	return address;
}

/*
 * It is never exported. In the file it is the count of the predefined symbols and then zeros, which
 * no other variable must look like.
 */
static uint64_t find_symbols(const struct runtime_binary *binary, uint32_t first_serial)
{
	struct file_range known;
	uint64_t start, found = 0;
	struct cursor data;

	if (binary->symbol(binary, "ruby_global_symbols", &known))
		return known.start;
	if (!binary->symbol(binary, "OnigDefaultSyntax", &known))
		return 0;
	start = segment_start(binary, known.start);
	data = binary->bytes(binary, start);
	for (size_t i = 0; i + 3 <= data.size / 8; i++) {
		if (cursor_u64_at(&data, i) - first_serial + SYMBOLS_SLACK > 2ULL * SYMBOLS_SLACK ||
		    cursor_u64_at(&data, i + 1) || cursor_u64_at(&data, i + 2))
			continue;
		if (found)
			return 0;
		found = start + 8 * i;
	}
	return found;
}

static bool find_layout(const struct runtime_binary *binary, const struct build *build,
			struct ruby_layout *layout)
{
	struct file_range entry;

	*layout = build->layout;
	layout->symbols = find_symbols(binary, build->first_serial);
	if (!layout->symbols || !find_exec(binary, &layout->exec))
		return false;
	vec_each(segment, binary->builder->code)
		if (layout->exec.start - segment->address < segment->size) {
			uint64_t shift = segment->address - segment->offset;

			layout->code = (struct file_range){ segment->address,
							    segment->address + segment->size };
			layout->exec_offsets = (struct file_range){ layout->exec.start - shift,
								    layout->exec.end - shift };
		}
	if (binary->symbol(binary, "rb_zjit_entry", &entry))
		layout->zjit_entry = entry.start;
	return true;
}

static bool recognise(const struct runtime_binary *binary, struct runtime_info *info)
{
	struct ruby_layout layout = { 0 };
	struct cursor version, patch_level;
	struct file_range found;
	uint32_t major, minor;
	bool preview;

	if (!binary->symbol(binary, "ruby_run_node", &found))
		return false;
	version = variable(binary, "ruby_api_version");
	patch_level = variable(binary, "ruby_patchlevel");
	major = cursor_u32(&version) % 1000;
	minor = cursor_u32(&version) % 1000;
	preview = cursor_int(&patch_level, 4) < 0;
	snprintf(info->version, sizeof(info->version), "%u.%u%s", major, minor,
		 preview ? " preview" : "");
	for (const struct build *build = builds; build < builds + COUNT_OF(builds); build++)
		if (!preview && build->layout.version / 10 == major &&
		    build->layout.version % 10 == minor)
			info->walkable = find_layout(binary, build, &layout);
	memcpy(info->layout, &layout, sizeof(layout));
	return true;
}

/* The walker has looked it up. eval may number lines from below 0. */
static uint32_t line_of(uint32_t format, struct cursor lines, uint32_t first_line, uint64_t offset)
{
	(void)lines, (void)first_line;
	return format == RUBY_LINE_FORMAT && offset <= INT32_MAX ? (uint32_t)offset : 0;
}

static bool is_plumbing(const char *function)
{
	/* clang-format off */
	static const char *const starts[] = {
		"vm_", "rb_vm_", "jit_exec", "mjit_exec", "invoke_", "call_cfunc",
		"ractor_safe_call_cfunc", "builtin_inline_", "builtin_invoker", "rb_call", "rb_funcall",
		"rb_check_funcall", "rb_yield", "rb_block_call", "rb_iterate", "rb_proc_call",
		"rb_obj_call_init", "rb_ensure", "rb_protect", "rb_rescue", "rb_vrescue", "rb_catch",
		"rb_iseq_eval", "rb_ec_exec_node", "ruby_exec_node", "ruby_run_node", "rb_main",
		"thread_start_func", "thread_do_start", "call_thread_start_func", "nt_start",
		"rb_fiber_start", "rb_ec_ensure", "send_internal", "yield_under",
	};
	/* clang-format on */

	for (size_t i = 0; i < COUNT_OF(starts); i++)
		if (starts_with(function, starts[i]))
			return true;
	return false;
}

static bool calls_method(const char *function)
{
	return strstr(function, "vm_call") || strstr(function, "funcall") ||
	       strstr(function, "call_cfunc") || starts_with(function, "rb_call") ||
	       starts_with(function, "vm_yield_with_symbol");
}

static bool attach(struct process_state *state, int memory)
{
	struct ruby_layout *layout = (void *)state->runtime.layout;

	layout->code.start += state->base;
	layout->code.end += state->base;
	if (layout->zjit_entry)
		layout->zjit_entry = memory_u64(memory, state->base + layout->zjit_entry);
	return true;
}

static enum stop replay_frame(struct replay *replay, const struct runtime_info *info)
{
	const struct ruby_layout *layout = (const void *)info->layout;
	struct walk *walk = &replay->walk;

	if (ruby_keeps_frame_pointer(layout))
		return follow_frame_pointer(walk);
	for (uint64_t i = 0; i < RUBY_YJIT_SLOTS; i++)
		if (ruby_is_return(walk, layout, ruby_return_slot(walk, i)))
			return ruby_return_through(walk, ruby_return_slot(walk, i));
	return WALK_GENERATED;
}

const struct runtime ruby_runtime = {
	.name = "Ruby",
	.versions = "Ruby 3.1 to 4.0",
	.library = "libruby",
	.recognise = recognise,
	.line = line_of,
	.is_plumbing = is_plumbing,
	.calls_method = calls_method,
	.attach = attach,
	.replay_frame = replay_frame,
};
