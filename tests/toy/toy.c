/* The toy runtime's userspace half, which goes into src/runtime/toy. */
#include "layout.h"
#include "runtime/code_map.h"
#include "runtime/memory.h"
#include "runtime/runtime.h"

static bool recognise(const struct runtime_binary *binary, struct runtime_info *info)
{
	struct file_range table;

	info->walkable = binary->symbol(binary, "toy_table", &table);
	if (info->walkable)
		memcpy(info->layout, &(struct toy_layout){ table.start, 0 },
		       sizeof(struct toy_layout));
	return info->walkable;
}

static bool read_table(int memory, uint64_t address, struct toy_table *table)
{
	return memory_read(memory, table, sizeof(*table), address) && table->code;
}

static bool attach(struct process_state *state, int memory)
{
	struct toy_layout *layout = (void *)state->runtime.layout;
	struct toy_table table;

	if (!read_table(memory, state->base + layout->table, &table))
		return false;
	*layout = (struct toy_layout){ state->base + layout->table, table.code };
	return true;
}

/* Each function has another inlined into it. */
static void name_code(const struct process_state *state, struct memory_cache *cache,
		      struct frame frame, struct buffer *frames)
{
	const struct toy_layout *layout = (const void *)state->runtime.layout;
	uint32_t number =
		(frame.file % FILE_GENERATED - layout->code) / TOY_CODE_BYTES % TOY_FUNCTIONS;
	struct toy_table table;

	if (!read_table(cache->memory, layout->table, &table) ||
	    table.version != frame.offset >> 32)
		return;
	table.names[number][sizeof(*table.names) - 1] = '\0';
	code_frame_write(frames, &(struct code_frame){ "inlined", "lib.toy", 1, 2 });
	code_frame_write(frames,
			 &(struct code_frame){ table.names[number], "app.toy", 10, 11 + number });
}

const struct runtime toy_runtime = { .name = "Toy",
				     .versions = "Toy 1",
				     .recognise = recognise,
				     .attach = attach,
				     .name_code = name_code };
