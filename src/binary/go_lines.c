#include "binary/go_lines.h"

#define INLINE_INDEX_TABLE 2 /* the runtime's PCDATA_InlTreeIndex */
#define INLINE_TREE_DATA 3   /* and its FUNCDATA_InlTree */

static struct cursor skip(struct cursor cur, uint64_t len)
{
	cursor_bytes(&cur, len);
	return cur;
}

static size_t entry_width(const struct go_table *table)
{
	return table->version >= 18 ? 4 : 8;
}

uint64_t go_index_of(const struct go_table *table, uint64_t address)
{
	uint64_t low = 0, high = table->count;

	while (high - low > 1) {
		uint64_t middle = low + (high - low) / 2;
		struct cursor pair = skip(table->functions, middle * 2 * entry_width(table));

		if (table->text + cursor_uint(&pair, entry_width(table)) <= address)
			low = middle;
		else
			high = middle;
	}
	return low;
}

bool go_details_of(const struct go_table *table, const struct go_function *function,
		   struct go_details *details)
{
	struct cursor record = function->rest, calls;
	uint32_t tables;
	uint8_t data;

	*details = (struct go_details){ .files = cursor_u32(&record) };
	details->lines = cursor_u32(&record);
	tables = cursor_u32(&record);
	details->unit = cursor_u32(&record);
	if (table->version >= 20)
		details->first_line = cursor_u32(&record);
	cursor_bytes(&record, 3); /* funcID, flag, padding */
	data = cursor_u8(&record);
	calls = skip(cursor_slice(&record, 4 * (uint64_t)tables), 4 * (size_t)INLINE_INDEX_TABLE);
	details->calls = cursor_u32(&calls);
	if (data <= INLINE_TREE_DATA || !details->calls)
		return !record.overrun;
	cursor_bytes(&record, entry_width(table) * INLINE_TREE_DATA);
	details->tree = table->version >= 18 ? cursor_u32(&record) : roundup(record.pos, 8);
	details->has_tree = details->tree != UINT32_MAX;
	return !record.overrun;
}

/* The table alternates zig-zag changes of the value with the lengths of code that they hold for. */
int32_t go_value_at(const struct go_table *table, const struct go_function *function,
		    uint32_t values, uint64_t address)
{
	struct cursor cur = skip(table->values, values);
	uint32_t value = UINT32_MAX;

	for (uint64_t end = function->start; values;) {
		uint32_t change = cursor_uleb(&cur);

		if (!change && end != function->start)
			break;
		value += -(change & 1) ^ change >> 1;
		end += cursor_uleb(&cur) * table->quantum;
		if (cur.overrun)
			break;
		if (address < end)
			return (int32_t)value;
	}
	return -1;
}

void go_value_bounds(const struct go_table *table, const struct go_function *function,
		     uint32_t values, struct bounds *bounds)
{
	struct cursor cur = skip(table->values, values);

	for (uint64_t end = function->start; values && end < function->end && !cur.overrun;) {
		if (!(uint32_t)cursor_uleb(&cur) && end != function->start)
			break;
		end += cursor_uleb(&cur) * table->quantum;
		bounds_add(bounds, end);
	}
}

const char *go_file_name(const struct go_table *table, const struct go_details *details,
			 int32_t number)
{
	struct cursor entry = skip(table->units, 4 * ((uint64_t)details->unit + (uint32_t)number));
	struct cursor bytes = skip(table->files, cursor_u32(&entry));
	const char *name = cursor_string(&bytes);

	return number < 0 || entry.overrun || bytes.overrun ? NULL : name;
}

bool go_call_at(const struct go_table *table, const struct go_function *function,
		struct cursor tree, uint32_t index, struct go_call *call)
{
	/* Before Go 1.20 the parent, the file and the line came before the name too. */
	bool slim = table->version >= 20;
	struct cursor entry = skip(tree, (uint64_t)index * (slim ? 16 : 20) + (slim ? 4 : 12));
	uint32_t offset = cursor_u32(&entry);
	struct cursor name = skip(table->names, offset ? offset - 1 : 0);
	bool begins = !offset || !cursor_u8(&name);

	call->name = cursor_string(&name);
	call->site = function->start + cursor_u32(&entry);
	call->first_line = slim ? cursor_u32(&entry) : 0;
	/* The names end where the units begin. */
	return !entry.overrun && begins && *call->name && name.pos <= table->units.pos &&
	       call->site < function->end && (offset || call->site != function->start);
}
