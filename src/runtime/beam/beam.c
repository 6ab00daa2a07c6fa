/* BEAM, which runs Erlang and Elixir: recognising it, and finding its tables in a process. */
#include <elf.h>
#include <stdio.h>

#include "runtime/beam/names.h"
#include "runtime/beam/step.h"
#include "runtime/stepper.h"

#define OLDEST_RELEASE 25
#define NEWEST_RELEASE 29
#define RANGES_REACH 256 /* they are static, but are defined beside a variable that is not */
#define MAX_LOOP_BYTES 1024
#define MAX_HEADER_BYTES 256
#define MAX_SCHEDULERS 1024
#define MAX_SCHEDULER_BYTES (1 << 20)
#define CACHE_LINE 64
#define SCHEDULER_SLEEP_INFO (BEAM_CURRENT_PROCESS - 8)
#define SCHEDULER_NUMBER (BEAM_CURRENT_PROCESS + 16)
#define MAX_STEPS 16384

static bool find_variables(const struct runtime_binary *binary, struct beam_layout *layout)
{
	const struct {
		const char *name;
		__u64 *address;
	} variables[] = {
		{ "the_active_code_index", &layout->code_index },
		{ "erts_dump_lit_areas", &layout->ranges },
		{ "erts_atom_table", &layout->atoms },
		{ "erts_aligned_scheduler_data", &layout->schedulers },
		{ "erts_no_schedulers", &layout->scheduler_count },
		{ "beam_normal_exit", &layout->normal_exit },
		{ "erts_frame_layout", &layout->frame_pointers },
		{ "beam_exit", &layout->stubs },
	};
	struct file_range found;

	for (size_t i = 0; i < COUNT_OF(variables); i++) {
		if (!binary->symbol(binary, variables[i].name, &found))
			return false;
		*variables[i].address = found.start;
	}
	return true;
}

/* From 29 no symbol has it, but the loader's messages do. */
static unsigned int find_release(const struct runtime_binary *binary)
{
	struct file_range found;
	struct cursor text = binary->symbol(binary, "etp_otp_release", &found) ?
				     binary->bytes(binary, found.start) :
				     binary->text_after(binary, "Erlang/OTP ");

	return strtoul(cursor_string(&text), NULL, 10);
}

static bool recognise(const struct runtime_binary *binary, struct runtime_info *info)
{
	struct beam_layout layout = { 0 };
	struct file_range found;
	unsigned int release;
	bool has_jit;

	if (!binary->symbol(binary, "enif_schedule_nif", &found))
		return false;
	release = find_release(binary);
	has_jit = binary->symbol(binary, "beamasm_init", &found);
	snprintf(info->version, sizeof(info->version), "%u%s", release % 1000,
		 has_jit ? "" : " (no JIT?)");
	info->walkable = ARCH_MACHINE == EM_X86_64 && release >= OLDEST_RELEASE &&
			 release <= NEWEST_RELEASE && has_jit && find_variables(binary, &layout);
	memcpy(info->layout, &layout, sizeof(layout));
	return true;
}

static bool are_ranges(const struct beam_ranges *ranges)
{
	return ranges->count && ranges->count <= ranges->allocated &&
	       ranges->allocated <= BEAM_MAX_MODULES && ranges->modules > BEAM_PAGE &&
	       ranges->middle - ranges->modules < ranges->count * sizeof(struct beam_range);
}

/* The tables are filled in turn, and the one after the active one may be half written. */
static bool find_ranges(struct beam_layout *layout, int memory)
{
	uint64_t active = memory_uint(memory, layout->code_index, 4);

	for (uint64_t at = 0; active < BEAM_CODE_INDEXES && at < 2ULL * RANGES_REACH; at += 8) {
		struct beam_ranges all[BEAM_CODE_INDEXES];
		uint64_t address = layout->ranges - RANGES_REACH + at;
		bool fits = memory_read(memory, all, sizeof(all), address);

		for (size_t i = 0; fits && i <= active; i++)
			fits = are_ranges(all + i);
		if (fits) {
			layout->ranges = address;
			return memory_uint(memory, layout->code_index, 4) == active;
		}
	}
	return false;
}

/* The header has grown with most releases. The first function follows the table closely. */
static bool find_functions(struct beam_layout *layout, int memory)
{
	struct beam_ranges ranges;
	uint64_t header, count;

	if (!beam_active_ranges(layout, memory, &ranges))
		return false;
	header = memory_u64(memory, ranges.modules);
	count = memory_u64(memory, header);
	for (layout->functions = 8; layout->functions < MAX_HEADER_BYTES; layout->functions += 8) {
		uint64_t table = header + layout->functions, first = memory_u64(memory, table);

		if (first - (table + 8 * (count + 1)) < BEAM_PAGE &&
		    memory_u64(memory, table + 8 * count) > first &&
		    beam_is_atom(memory_u64(memory, first + BEAM_FUNCTION_NAME)))
			return true;
	}
	return false;
}

/* It lies among the module's constants. */
static bool has_digest(const struct beam_layout *layout, int memory)
{
	struct beam_ranges ranges;
	struct beam_range module;
	uint64_t digest;

	if (!beam_active_ranges(layout, memory, &ranges) ||
	    !memory_read(memory, &module, sizeof(module), ranges.modules))
		return false;
	digest = memory_u64(memory, module.start + layout->functions - BEAM_DIGEST_BEFORE);
	return digest > module.start && digest < module.end;
}

static bool find_atoms(struct beam_layout *layout, int memory)
{
	struct memory_cache cache = { .memory = memory };
	char name[BEAM_ATOM_BYTES];
	bool found = false;

	for (uint32_t boxed = 0; boxed < 2 && !found; boxed++) {
		layout->boxed_atoms = boxed;
		found = beam_atom_name(layout, &cache, 0, name) && !strcmp(name, "false");
	}
	dict_free(&cache.lines);
	return found;
}

/* The loop begins by putting the registers on its stack, and ends by entering a process's. */
static bool find_loop(struct beam_layout *layout, int memory)
{
	/* and rsp, -64; mov [rdi], rsp; lea rbx, [rsp + ...] */
	static const uint8_t entry[] = { 0x48, 0x83, 0xe4, 0xc0, 0x48, 0x89, 0x27, 0x48, 0x8d };
	const uint32_t leave = BEAM_RSP_FROM_PROCESS;
	autofree uint8_t *bytes = malloc(BEAM_STUBS_REACH);
	const uint8_t *start, *end;
	struct cursor code;
	bool is_short;

	if (!bytes)
		return false;
	/* The stubs are in the order of their names, and beam_exit is process_exit. */
	code = memory_cursor(memory, layout->stubs, bytes, BEAM_STUBS_REACH);
	start = memmem(code.data, code.size, entry, sizeof(entry));
	if (!start)
		return false;
	code = cursor_at(&code, start - bytes + sizeof(entry));
	end = memmem(code.data + code.pos, MIN(cursor_left(&code), MAX_LOOP_BYTES), &leave, 3);
	if (!end)
		return false;
	is_short = cursor_u16(&code) == 0x245c;
	layout->x_registers = cursor_uint(&code, is_short ? 1 : 4);
	layout->loop = (struct beam_range){ layout->stubs + (start - bytes),
					    layout->stubs + (end - bytes) };
	return layout->x_registers < BEAM_RUNTIME_STACK;
}

/* Their size depends on the build. They count from 1, and point into another array in turn. */
static bool find_scheduler_size(struct beam_layout *layout, int memory)
{
	autofree uint8_t *bytes = malloc(MAX_SCHEDULER_BYTES);
	struct cursor all;

	if (!bytes)
		return false;
	all = memory_cursor(memory, layout->schedulers, bytes, MAX_SCHEDULER_BYTES);
	if (cursor_u64_at(&all, SCHEDULER_NUMBER / 8) != 1 ||
	    layout->scheduler_count > MAX_SCHEDULERS)
		return false;
	for (uint32_t at = CACHE_LINE; layout->scheduler_count > 1 && at < all.size;
	     at += CACHE_LINE) {
		uint64_t apart = cursor_u64_at(&all, (at + SCHEDULER_SLEEP_INFO) / 8) -
				 cursor_u64_at(&all, SCHEDULER_SLEEP_INFO / 8);

		layout->scheduler_size = at;
		if (cursor_u64_at(&all, (at + SCHEDULER_NUMBER) / 8) == 2 && apart - 1 < BEAM_PAGE)
			return true;
	}
	return layout->scheduler_count == 1;
}

static bool attach(struct process_state *state, int memory)
{
	struct beam_layout layout;

	memcpy(&layout, state->runtime.layout, sizeof(layout));
	layout.code_index += state->base;
	layout.ranges += state->base;
	layout.atoms += state->base;
	layout.schedulers = memory_u64(memory, state->base + layout.schedulers);
	layout.scheduler_count = memory_uint(memory, state->base + layout.scheduler_count, 4);
	layout.normal_exit = memory_u64(memory, state->base + layout.normal_exit);
	layout.frame_pointers = memory_uint(memory, state->base + layout.frame_pointers, 4);
	layout.stubs = memory_u64(memory, state->base + layout.stubs);
	/* The first scheduler has its registers once the VM has started. */
	if (!layout.normal_exit || !memory_u64(memory, layout.schedulers) ||
	    !find_ranges(&layout, memory) || !find_functions(&layout, memory) ||
	    !has_digest(&layout, memory))
		return false;
	state->unknown = !find_atoms(&layout, memory) || !find_loop(&layout, memory) ||
			 !find_scheduler_size(&layout, memory);
	if (state->unknown)
		snprintf(state->why, sizeof(state->why),
			 "its Erlang is not laid out as the known builds are");
	else
		memcpy(state->runtime.layout, &layout, sizeof(layout));
	return !state->unknown;
}

#define STEP_ROW(NUMBER, function) [NUMBER] = beam_##function,

/* A copy of the thread's own stack has nothing of the process's, which has moved on since. */
static enum stop step(struct stepper *stepper, const struct process_state *process)
{
	static enum beam_step (*const steps[])(struct beam) = { BEAM_STEPS(STEP_ROW) };
	struct beam_walk state = { 0 };
	const struct beam beam = { &stepper->walk, (const void *)process->runtime.layout, &state };
	enum beam_step next = BEAM_BEGIN;

	for (int taken = 0; next != BEAM_END; next = steps[next](beam)) {
		if (next == BEAM_FIND_PROCESS)
			return STOP_UNREADABLE;
		if (++taken > MAX_STEPS)
			return STOP_DEPTH;
	}
	return state.stop;
}

const struct runtime beam_runtime = {
	.name = "Erlang/OTP",
	.versions = "OTP 25 to 29 on x86-64",
	.recognise = recognise,
	.attach = attach,
	.name_code = beam_name_code,
	.step = step,
};
