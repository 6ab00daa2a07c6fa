/* PHP: telling its versions apart, their layouts, and the names of its functions. */
#include <stdio.h>

#include "base/text.h"
#include "runtime/php/generated.h"

#define CLOSURE "{closure"

/* From the headers of each version. They are the same on x86-64 and arm64. */
static const struct {
	char version[4];
	struct php_offsets at;
} releases[] = {
	{ "7.4", { 488, 60, 64, 136, 64, 160, 200 } },
	{ "8.0", { 488, 68, 72, 144, 56, 152, 192 } },
	{ "8.1", { 488, 68, 72, 144, 56, 152, 184 } },
	{ "8.2", { 488, 80, 88, 152, 56, 152, 184 } },
	{ "8.3", { 488, 76, 80, 144, 56, 152, 184 } },
	{ "8.4", { 488, 96, 104, 168, 56, 152, 184 } },
	{ "8.5", { 512, 96, 104, 168, 56, 152, 184 } },
};

/* Until its first release candidate a version's layout may change. */
static bool is_preview(const char *patch)
{
	return starts_with(patch, ".0-dev") || starts_with(patch, ".0alpha") ||
	       starts_with(patch, ".0beta");
}

static const struct php_offsets *offsets_of(const char *version)
{
	for (size_t i = 0; i < COUNT_OF(releases); i++)
		if (!strcmp(version, releases[i].version))
			return &releases[i].at;
	return NULL;
}

static void read_version(const struct runtime_binary *binary, bool threaded,
			 struct runtime_info *info)
{
	struct cursor header = binary->text_after(binary, "X-Powered-By: PHP/");
	const char *text = cursor_string(&header);
	size_t length = strspn(text, DIGITS);

	if (text[length] == '.')
		length += 1 + strspn(text + length + 1, DIGITS);
	snprintf(info->version, sizeof(info->version), "%.*s%s", (int)MIN(length, 5), text,
		 threaded		   ? " ZTS" :
		 is_preview(text + length) ? " preview" :
					     "");
}

static bool recognise(const struct runtime_binary *binary, struct runtime_info *info)
{
	struct file_range loop, globals = { 0 }, pass = { 0 };
	struct php_layout layout = { 0 };
	const struct php_offsets *offsets;

	if (!binary->symbol(binary, "zend_execute_ex", &loop) ||
	    !binary->symbol(binary, "execute_ex", &loop))
		return false;
	read_version(binary, !binary->symbol(binary, "executor_globals", &globals), info);
	offsets = offsets_of(info->version);
	if (!offsets || !binary->symbol(binary, "zend_pass_function", &pass))
		return true;
	layout.at = *offsets;
	layout.globals = globals.start;
	layout.globals_slot = binary->slot(binary, "executor_globals");
	layout.pass_function = pass.start;
	/* Before 8.1 there are no fibers. */
	binary->symbol(binary, "zend_fiber_switch_context", &layout.fiber_switch[0]);
	binary->symbol(binary, "jump_fcontext", &layout.fiber_switch[1]);
	php_describe_loop(binary, loop, &layout);
	binary->parts(binary, loop, info->loop);
	memcpy(info->layout, &layout, sizeof(layout));
	info->walkable = true;
	return true;
}

static uint32_t line_of(uint32_t format, struct cursor lines, uint32_t first_line, uint64_t offset)
{
	(void)format, (void)lines, (void)first_line;
	return offset <= INT32_MAX ? (uint32_t)offset : 0;
}

/* Up to a NUL, after which an anonymous class's name has the place of its declaration. */
static void add_text(struct buffer *out, struct cursor text)
{
	for (uint8_t byte; (byte = cursor_u8(&text));)
		buffer_byte(out, (char)byte);
}

static void add_class(struct buffer *out, const struct interpreted_function *function)
{
	add_text(out, function->lines);
	buffer_text(out, out->len ? "::" : "");
}

/* A file's own code has the file's name. Closures are spelt alike in all versions. */
static bool spell(struct interpreted_function *function, struct cursor name, struct cursor file)
{
	autovec struct buffer bytes = { 0 }, own = { 0 };
	const char *script;

	add_text(&bytes, file);
	script = buffer_string(&bytes);
	script = base_name(text_mend(&function->file, script, strlen(script)));
	add_text(&own, name);
	bytes.len = 0;
	if (strstr(buffer_string(&own), CLOSURE)) {
		buffer_printf(&bytes, CLOSURE ":%s:%u}", script, function->first_line);
	} else if (own.len) {
		add_class(&bytes, function);
		buffer_text(&bytes, buffer_string(&own));
	} else if (function->format == PHP_NAMELESS && *script) {
		add_class(&bytes, function);
		buffer_printf(&bytes, "{function:%s:%u}", script, function->first_line);
	} else {
		buffer_text(&bytes, script);
	}
	script = buffer_string(&bytes);
	text_mend(&function->name, script, strlen(script));
	function->name.failed |= bytes.failed || own.failed;
	return function->name.len && !function->name.failed && !function->file.failed;
}

/* A built-in function has a frame of PHP's, so its zif_ or zim_ handler would only repeat that. */
static bool is_plumbing(const char *function)
{
	static const char *const starts[] = {
		"execute_ex",
		"execute_internal",
		"ZEND_",
		"zif_",
		"zim_",
		"zend_execute",
		"zend_call_",
		"_call_user_function",
		"zend_leave_helper",
		"zend_init_",
		"i_init_",
		"zend_vm_stack_",
		"zend_generator_resume",
		"zend_generator_iterator_",
		"zend_generator_ensure_",
		"zend_fiber_execute",
		"zend_fiber_trampoline",
		"php_execute_script",
	};

	for (size_t i = 0; i < COUNT_OF(starts); i++)
		if (starts_with(function, starts[i]))
			return true;
	return starts_with(function, "zend_") && strstr(function, "_helper_SPEC");
}

const struct runtime php_runtime = {
	.name = "PHP",
	.versions = "PHP 7.4 to 8.5 without ZTS",
	.recognise = recognise,
	.line = line_of,
	.spell = spell,
	.is_plumbing = is_plumbing,
	.counts_runs = true,
	.attach = php_attach,
	.replay_frame = php_replay_frame,
};
