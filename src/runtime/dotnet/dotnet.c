/* CoreCLR, the runtime of .NET: how it is recognised, and where each version has what. */
#include <stdio.h>

#include "runtime/dotnet/names.h"
#include "runtime/dotnet/step.h"
#include "runtime/stepper.h"

#define MAX_STEPS 65536
#define VERSION_MARK "@(#)Version "

/* From .NET 10 a build describes the rest itself. */
static const struct dotnet_layout releases[] = {
	{ .major = 8,
	  .dynamic_name = 24,
	  .module_assembly = 272,
	  .module_compiled = 1152,
	  .image_layout = 120,
	  .entry_points = 432 },
	{ .major = 9,
	  .dynamic_name = 32,
	  .module_assembly = 280,
	  .module_compiled = 984,
	  .image_layout = 120,
	  .entry_points = 432 },
	{ .major = 10, .dynamic_name = 32 },
};

/* What follows the first @text in @bytes, or nothing. */
static struct cursor after(struct cursor bytes, const char *text)
{
	const uint8_t *found =
		memmem(bytes.data + bytes.pos, cursor_left(&bytes), text, strlen(text));

	return cursor_at(&bytes, found ? found - bytes.data + strlen(text) : bytes.size);
}

/* It takes the character after the digits too. */
static uint16_t read_decimal(struct cursor *text)
{
	uint16_t value = 0;

	for (uint8_t digit; (digit = cursor_u8(text) - '0') <= 9;)
		value = 10 * value + digit;
	return value;
}

/* An offset from the contract descriptor, which is JSON without spaces; or 0. */
static uint16_t described(const struct runtime_binary *binary, const char *type, const char *member)
{
	struct cursor members = binary->text_after(binary, type);

	members = cursor_slice(&members, after(members, "}").pos - members.pos);
	members = after(members, member);
	return read_decimal(&members);
}

static bool complete_layout(const struct runtime_binary *binary, struct dotnet_layout *layout)
{
	if (layout->module_assembly)
		return true;
	layout->module_assembly = described(binary, "\"Module\":{", "\"PEAssembly\":");
	layout->module_compiled = described(binary, "\"Module\":{", "\"ReadyToRunInfo\":");
	layout->image_layout = described(binary, "\"PEImage\":{", "\"LoadedImageLayout\":");
	layout->entry_points =
		described(binary, "\"ReadyToRunInfo\":{", "\"EntryPointToMethodDescMap\":");
	return layout->module_assembly && layout->module_compiled && layout->image_layout &&
	       layout->entry_points;
}

/* g_dacTable tells a debugger where the runtime's variables are. */
static bool recognise(const struct runtime_binary *binary, struct runtime_info *info)
{
	struct dotnet_layout *layout = (void *)info->layout;
	struct file_range table;
	struct cursor version;
	uint16_t major;

	if (!binary->symbol(binary, "g_dacTable", &table))
		return false;
	version = after(binary->variables.bytes, VERSION_MARK);
	major = read_decimal(&version);
	snprintf(info->version, sizeof(info->version), "%u.%u", major, read_decimal(&version));
	for (size_t i = 0; !HAS_LINK_REGISTER && i < COUNT_OF(releases); i++) {
		if (releases[i].major != major)
			continue;
		*layout = releases[i];
		layout->code_map = table.start;
		info->walkable = complete_layout(binary, layout);
	}
	return true;
}

/* The runtime fills in its table as it starts. The map of code comes first. */
static bool attach(struct process_state *state, int memory)
{
	struct dotnet_layout *layout = (void *)state->runtime.layout;
	uint64_t code_map = memory_u64(memory, state->base + layout->code_map);

	if (code_map)
		layout->code_map = code_map;
	return code_map;
}

#define DOTNET_STEP_ROW(NUMBER, function) [NUMBER] = (function),

static enum stop step(struct stepper *stepper, const struct process_state *process)
{
	static enum dotnet_step (*const steps[])(struct dotnet) = { DOTNET_STEPS(DOTNET_STEP_ROW) };
	struct dotnet_walk state = { 0 };
	const struct dotnet clr = { &stepper->walk, (const void *)process->runtime.layout,
				    &state.code };
	enum dotnet_step next = dotnet_begin(clr);

	for (int taken = 0; next != DOTNET_END; next = steps[next](clr))
		if (++taken > MAX_STEPS || stepper->walk.stack.depth >= MAX_USER_FRAMES)
			return STOP_DEPTH;
	return state.stop;
}

const struct runtime dotnet_runtime = {
	.name = ".NET",
	.versions = ".NET 8 to 10 on x86-64",
	.recognise = recognise,
	.attach = attach,
	.name_code = dotnet_name_code,
	.step = step,
};
