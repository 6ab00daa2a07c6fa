/* Perl: telling its builds apart, and which of its native functions are plumbing. */
#include <stdio.h>

#include "runtime/perl/layout.h"
#include "runtime/runtime.h"

#define OLDEST_MINOR 36
#define NEWEST_MINOR 44

static unsigned int read_byte(const struct runtime_binary *binary, const char *name)
{
	struct file_range found;
	struct cursor bytes;

	if (!binary->symbol(binary, name, &found))
		return 0;
	bytes = binary->bytes(binary, found.start);
	return cursor_u8(&bytes);
}

static bool find_variable(const struct runtime_binary *binary, const char *name,
			  struct perl_variable *variable)
{
	struct file_range found;

	if (!binary->symbol(binary, name, &found))
		return false;
	*variable = (struct perl_variable){ found.start, binary->slot(binary, name) };
	return true;
}

static bool find_layout(const struct runtime_binary *binary, struct perl_layout *layout)
{
	struct file_range context;

	if (!find_variable(binary, "PL_curinterp", &layout->first))
		return false;
	if (find_variable(binary, "PL_curcop", &layout->cop))
		return find_variable(binary, "PL_curstackinfo", &layout->stackinfo);
	if (!binary->symbol(binary, "PL_current_context", &context))
		return false;
	layout->context = context.start;
	layout->threaded = true;
	return true;
}

/* A build with DEBUGGING runs the second. */
static bool find_loops(const struct runtime_binary *binary, struct runtime_info *info)
{
	static const char *const names[] = { "Perl_runops_standard", "Perl_runops_debug" };

	for (size_t i = 0; i < COUNT_OF(names); i++) {
		struct file_range loop, parts[2] = { 0 };

		if (!binary->symbol(binary, names[i], &loop))
			return i;
		binary->parts(binary, loop, parts);
		info->loop[i] = parts[0];
	}
	return true;
}

static bool recognise(const struct runtime_binary *binary, struct runtime_info *info)
{
	struct perl_layout layout = { 0 };
	struct file_range wrapper;
	unsigned int major, minor;

	if (!find_loops(binary, info))
		return false;
	major = read_byte(binary, "PL_revision");
	minor = read_byte(binary, "PL_version");
	snprintf(info->version, sizeof(info->version), "%u.%u", major, minor);
	/* The odd ones are for development. With PERL_RC_STACK a wrapper calls every loop. */
	info->walkable = major == 5 && minor >= OLDEST_MINOR && minor <= NEWEST_MINOR &&
			 minor % 2 == 0 && !binary->symbol(binary, "Perl_runops_wrap", &wrapper) &&
			 find_layout(binary, &layout);
	layout.has_multicall = !!binary->text_after(binary, "List::Util::first").size;
	memcpy(info->layout, &layout, sizeof(layout));
	return true;
}

static uint32_t line_of(uint32_t format, struct cursor lines, uint32_t first_line, uint64_t offset)
{
	(void)format, (void)lines, (void)first_line;
	return offset <= INT32_MAX ? offset : 0;
}

static bool is_plumbing(const char *function)
{
	return starts_with(function, "Perl") || starts_with(function, "perl_") ||
	       starts_with(function, "S_");
}

/* The debugger passes each call through it, and `caller` hides it too. */
static bool is_shim(const char *function, const char *file)
{
	(void)file;
	return !strcmp(function, "DB::sub");
}

/*
 * The walker ends a run at each call from these, or from an XSUB's MULTICALL. Sorting, patterns
 * and catching call the loop too, but their functions have no symbols, so they stay in their run.
 */
static bool begins_run(const char *caller)
{
	return starts_with(caller, "Perl_call_sv") || starts_with(caller, "Perl_eval_sv") ||
	       starts_with(caller, "Perl_amagic_call") || starts_with(caller, "XS_");
}

static bool hides_runs(const struct runtime_info *info)
{
	return ((const struct perl_layout *)info->layout)->has_multicall;
}

const struct runtime perl_runtime = {
	.name = "Perl",
	.versions = "Perl 5.36 to 5.44",
	.library = "libperl",
	.recognise = recognise,
	.line = line_of,
	.is_plumbing = is_plumbing,
	.is_shim = is_shim,
	.begins_run = begins_run,
	.hides_runs = hides_runs,
};
