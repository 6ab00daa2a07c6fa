#include "binary/go_source.h"

#include "binary/go_image.h"
#include "binary/go_lines.h"

#define MAX_INLINE_DEPTH 256
#define TREES_TO_CHECK 32
/* The word of the module that points to the functions' data has moved from release to release. */
#define FIRST_DATA_WORD 38
#define LAST_DATA_WORD 48

struct locator {
	struct source *source;
	struct image *image;
	struct go_table table;
	uint64_t data; /* the address that the inline trees count from, or 0 */
	struct go_function function;
	struct go_details details;
	struct dict scopes; /* by the function's start and the index in its tree */
};

static void locator_free(struct locator *locator)
{
	dict_free(&locator->scopes);
}

static bool enter(struct locator *locator, uint64_t index)
{
	return go_function_at(&locator->table, index, &locator->function) &&
	       go_details_of(&locator->table, &locator->function, &locator->details);
}

static bool read_call(struct locator *locator, uint32_t index, struct go_call *call)
{
	uint64_t tree = locator->details.tree;

	if (!locator->details.has_tree || (locator->table.version >= 18 && !locator->data))
		return false;
	if (locator->table.version >= 18)
		tree += locator->data;
	else
		tree = go_pointer_at(locator->image, locator->table.address + tree);
	return go_call_at(&locator->table, &locator->function,
			  image_loaded_at(locator->image, tree).bytes, index, call);
}

/* A tree's first call is made by the function itself, from code that is not inlined. */
static bool trees_make_sense(struct locator *locator)
{
	size_t checked = 0;
	struct go_call call;

	for (uint64_t i = 0; i < locator->table.count && checked < TREES_TO_CHECK; i++) {
		if (!enter(locator, i) || !locator->details.has_tree)
			continue;
		if (!read_call(locator, 0, &call) ||
		    go_value_at(&locator->table, &locator->function, locator->details.calls,
				call.site) >= 0)
			return false;
		checked++;
	}
	return true;
}

static void find_data(struct locator *locator)
{
	uint64_t module = go_find_module(locator->image, &locator->table);

	for (uint64_t word = FIRST_DATA_WORD; module && word <= LAST_DATA_WORD; word++) {
		locator->data = go_pointer_at(locator->image, module + 8 * word);
		if (locator->data && trees_make_sense(locator))
			return;
	}
	locator->data = 0;
}

static void find_line(const struct locator *locator, uint64_t address, const char **file,
		      uint32_t *line)
{
	const struct go_table *table = &locator->table;
	int32_t number;

	if (locator->source->names_only)
		return;
	number = go_value_at(table, &locator->function, locator->details.lines, address);
	*line = MAX(number, 0);
	*file = go_file_name(
		table, &locator->details,
		go_value_at(table, &locator->function, locator->details.files, address));
}

/* The scope of the code at @address, plus one; 0 if its tree cannot be read. */
static uint32_t scope_at(struct locator *locator, uint64_t address, int depth)
{
	int32_t index =
		go_value_at(&locator->table, &locator->function, locator->details.calls, address);
	struct scope scope = { .name = locator->function.name,
			       .first_line = locator->details.first_line };
	const uint64_t key[] = { locator->function.start, index };
	uint32_t *known = dict_put(&locator->scopes, key, sizeof(key));
	struct source *source = locator->source;
	struct go_call call;

	source->failed |= !known;
	if (!known || *known)
		return known ? *known : 0;
	if (index >= 0) {
		if (depth == MAX_INLINE_DEPTH || !read_call(locator, index, &call))
			return 0;
		scope = (struct scope){ .name = call.name,
					.first_line = call.first_line,
					.outer = scope_at(locator, call.site, depth + 1) };
		if (!scope.outer)
			return 0;
		find_line(locator, call.site, &scope.call_file, &scope.call_line);
	}
	if (vec_push(&source->scopes, scope))
		*known = source->scopes.len;
	else
		source->failed = true;
	return *known;
}

void go_source_locate(struct source *source, struct image *image)
{
	scoped(locator_free) struct locator locator = { .source = source,
							.image = image,
							.scopes = DICT_OF(uint32_t) };

	if (!go_find_table(image, &locator.table))
		return;
	if (locator.table.version >= 18)
		find_data(&locator);
	vec_each(place, &source->places) {
		/* C functions that Go's own linker has laid out are listed too, without tables. */
		if (place->scope || !enter(&locator, go_index_of(&locator.table, place->address)) ||
		    place->address < locator.function.start ||
		    place->address >= locator.function.end || !locator.details.lines)
			continue;
		place->scope = scope_at(&locator, place->address, 0);
		if (!place->scope)
			continue;
		place->folder = NULL;
		find_line(&locator, place->address, &place->file, &place->line);
	}
}

void go_source_bounds(struct image *image, bool names_only, struct bounds *bounds)
{
	struct locator locator = { 0 };
	const struct go_function *function = &locator.function;

	if (!go_find_table(image, &locator.table))
		return;
	for (uint64_t i = 0; i < locator.table.count; i++) {
		if (!enter(&locator, i))
			continue;
		bounds_add(bounds, function->start);
		bounds_add(bounds, function->end);
		go_value_bounds(&locator.table, function, locator.details.calls, bounds);
		if (names_only)
			continue;
		go_value_bounds(&locator.table, function, locator.details.lines, bounds);
		go_value_bounds(&locator.table, function, locator.details.files, bounds);
	}
}
