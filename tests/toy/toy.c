/* The toy runtime's userspace half, which goes into src/runtime/toy. */
#include "layout.h"
#include "runtime/code_map.h"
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
	return pread(memory, table, sizeof(*table), (off_t)address) == sizeof(*table) &&
	       table->code;
}

static bool attach(struct reading *reading, int memory)
{
	struct toy_layout *layout = (void *)reading->state.runtime.layout;
	struct toy_table table;

	if (!read_table(memory, reading->state.base + layout->table, &table))
		return false;
	*layout = (struct toy_layout){ reading->state.base + layout->table, table.code };
	return true;
}

/* Each function has another inlined into it. */
static bool name_code(struct reading *reading, int memory, struct cursor wanted,
		      struct buffer *entries)
{
	const struct toy_layout *layout = (void *)reading->state.runtime.layout;
	const struct code_record *code;
	struct toy_table table;

	while ((code = cursor_bytes(&wanted, sizeof(*code))) &&
	       read_table(memory, layout->table, &table)) {
		uint32_t number = (code->address - table.code) / TOY_CODE_BYTES % TOY_FUNCTIONS;
		const struct code_frame frames[] = { { "inlined", "lib.toy", 1, 2 },
						     { table.names[number], "app.toy", 10,
						       11 + number } };

		table.names[number][sizeof(*table.names) - 1] = '\0';
		code_entry_write(entries, &(struct code_entry){ code->address, 1, code->time, 0 },
				 frames, code->check == table.version ? COUNT_OF(frames) : 0);
	}
	return true;
}

const struct runtime toy_runtime = { .name = "Toy",
				     .versions = "1",
				     .recognise = recognise,
				     .attach = attach,
				     .name_code = name_code };
