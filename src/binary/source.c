#include "binary/source.h"

#define MAX_DIE_DEPTH 512
#define UNITS_AT_ONCE MIB /* bytes of them, as libdw keeps all that it has decoded */

struct unit {
	struct source *source;
	Dwarf_Files *files;
	Dwarf_Lines *lines;
	size_t line_count;
	const struct split_unit *split; /* if that has the DIEs */
};

/* The places in each of a DIE's ranges, one after another. */
struct hits {
	const struct unit *unit;
	Dwarf_Die *die;
	ptrdiff_t next_range;
	Dwarf_Addr base, end;
	size_t index;
};

static struct source_place *next_hit(struct hits *hits)
{
	const struct source *source = hits->unit->source;
	const struct split_unit *split = hits->unit->split;

	while (hits->index >= source->places.len ||
	       source->places.at[hits->index].address >= hits->end) {
		Dwarf_Addr start;

		hits->next_range = split ? split_unit_ranges(split, hits->die, hits->next_range,
							     &hits->base, &start, &hits->end) :
					   dwarf_ranges(hits->die, hits->next_range, &hits->base,
							&start, &hits->end);
		if (hits->next_range <= 0)
			return NULL;
		/* Linkers move what they discard to address 0. */
		hits->index =
			start ? vec_count_up_to(&source->places, start - 1) : source->places.len;
	}
	return &source->places.at[hits->index++];
}

static uint32_t add_scope(const struct unit *unit, Dwarf_Die *die, uint32_t outer)
{
	struct source *source = unit->source;
	struct scope scope = { .name = scope_name(&source->names, die), .outer = outer };
	Dwarf_Attribute attribute;
	Dwarf_Word value;

	if (unit->split && scope.name) /* its file is closed before the name is used */
		scope.name = scope_names_keep(&source->names, scope.name);
	scope.first_line = die_number(die, DW_AT_decl_line);
	if (outer) {
		if (unit->files &&
		    !dwarf_formudata(dwarf_attr(die, DW_AT_call_file, &attribute), &value))
			scope.call_file = dwarf_filesrc(unit->files, value, NULL, NULL);
		if (!dwarf_formudata(dwarf_attr(die, DW_AT_call_line, &attribute), &value))
			scope.call_line = value;
	}
	source->failed |= source->names.failed || !vec_push(&source->scopes, scope);
	return source->failed ? 0 : source->scopes.len;
}

/*
 * Gives a function's DIE the places that it covers and that @outer holds so far. Of several
 * functions at one address, as when the linker folds equal code, the first keeps it.
 */
static uint32_t claim(const struct unit *unit, Dwarf_Die *die, uint32_t outer)
{
	struct hits hits = { .unit = unit, .die = die };
	uint32_t scope = 0;

	for (struct source_place *place; (place = next_hit(&hits));) {
		if (place->scope != outer)
			continue;
		if (!scope)
			scope = add_scope(unit, die, outer);
		place->scope = scope;
	}
	return scope;
}

static bool may_hold_functions(int tag)
{
	return tag == DW_TAG_lexical_block || tag == DW_TAG_try_block ||
	       tag == DW_TAG_catch_block || tag == DW_TAG_namespace || tag == DW_TAG_module ||
	       tag == DW_TAG_class_type || tag == DW_TAG_structure_type || tag == DW_TAG_union_type;
}

/* Lambdas and local classes lie within functions, so even those without a hit are entered. */
static void visit_children(const struct unit *unit, Dwarf_Die *parent, uint32_t outer, int depth)
{
	Dwarf_Die die;

	if (depth > MAX_DIE_DEPTH || dwarf_child(parent, &die))
		return;
	do {
		uint32_t scope;

		switch (dwarf_tag(&die)) {
		case DW_TAG_subprogram:
			if (!dwarf_hasattr(&die, DW_AT_declaration))
				visit_children(unit, &die, claim(unit, &die, 0), depth + 1);
			break;
		case DW_TAG_inlined_subroutine:
			scope = outer ? claim(unit, &die, outer) : 0;
			if (scope)
				visit_children(unit, &die, scope, depth + 1);
			break;
		default:
			if (may_hold_functions(dwarf_tag(&die)))
				visit_children(unit, &die, outer, depth + 1);
			break;
		}
	} while (!dwarf_siblingof(&die, &die));
}

/* The numbers of source files are the skeleton's. */
static bool visit_split(struct unit unit, struct image *image, Dwarf_Die *die)
{
	struct source *source = unit.source;
	struct skeleton skeleton;
	struct split_unit split;

	if (!skeleton_read(&skeleton, image, die) ||
	    !split_files_find(&source->split, &skeleton, &split))
		return false;
	unit.split = &split;
	visit_children(&unit, &split.die, 0, 0);
	scope_names_forget_dies(&source->names);
	split_unit_close(&split);
	return true;
}

/*
 * libdw takes a DWARF 4 skeleton that has children for a split unit, and would give it the first
 * unit's files and no lines. So that one's table is asked for by its offset.
 */
static bool read_lines(struct unit *unit, Dwarf_Die *die)
{
	Dwarf_Attribute table;
	Dwarf_CU *owner = NULL;
	Dwarf_Off offset, next;
	uint8_t type;

	if (dwarf_cu_info(die->cu, NULL, &type, NULL, NULL, NULL, NULL, NULL))
		return false;
	if (type != DW_UT_split_compile)
		return !dwarf_getsrclines(die, &unit->lines, &unit->line_count) &&
		       !dwarf_getsrcfiles(die, &unit->files, NULL);
	return !dwarf_formudata(dwarf_attr(die, DW_AT_stmt_list, &table), &offset) &&
	       !dwarf_next_lines(unit->source->dwarf, offset, &next, &owner, &unit->files, NULL,
				 &unit->lines, &unit->line_count);
}

/* The last row at or before @address, unless that ends a sequence. */
static Dwarf_Line *find_line(const struct unit *unit, uint64_t address)
{
	size_t low = 0, high = unit->line_count;
	Dwarf_Line *line;
	bool ends;

	while (low < high) {
		size_t middle = low + (high - low) / 2;
		Dwarf_Addr start;

		if (!dwarf_lineaddr(dwarf_onesrcline(unit->lines, middle), &start) &&
		    start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	line = low ? dwarf_onesrcline(unit->lines, low - 1) : NULL;
	return dwarf_lineendsequence(line, &ends) || ends ? NULL : line;
}

static void visit_unit(struct source *source, struct image *image, Dwarf_Die *die)
{
	struct unit unit = { .source = source };
	struct hits hits = { .unit = &unit, .die = die };
	struct source_place *place = next_hit(&hits);

	if (!place)
		return;
	if (source->names_only || !read_lines(&unit, die))
		unit = (struct unit){ .source = source };
	for (; place; place = next_hit(&hits)) {
		Dwarf_Line *line = place->file ? NULL : find_line(&unit, place->address);
		int number;

		if (!line || dwarf_lineno(line, &number))
			continue;
		place->folder = die_string(die, DW_AT_comp_dir);
		place->file = dwarf_linesrc(line, NULL, NULL);
		place->line = number;
	}
	/* clang can leave the inlined functions in the skeleton as well. */
	if (!visit_split(unit, image, die))
		visit_children(&unit, die, 0, 0);
}

/* Decompresses what is read here, and hides the large sections that libdw would do for nothing. */
static Dwarf *begin(struct image *image, bool names_only)
{
	static const char *const unused[] = { "loc",	 "loclists", "macro",	 "macinfo", "frame",
					      "aranges", "pubnames", "pubtypes", "names" };
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = image_next_section(image, section, &header));) {
		const char *name = image_section_name(image, &header);
		bool needed = !names_only || strcmp(name, ".debug_line") != 0;

		if (!starts_with(name, ".debug_"))
			continue;
		for (size_t i = 0; i < COUNT_OF(unused); i++)
			needed &= strcmp(name + strlen(".debug_"), unused[i]) != 0;
		if (needed && image_contents(image, section).bytes.size)
			continue;
		header.sh_name = 0;
		if (!gelf_update_shdr(section, &header))
			return NULL;
	}
	return dwarf_begin_elf(image->elf, DWARF_C_READ, NULL);
}

void source_locate(struct source *source, struct image *image, struct image *shared)
{
	Dwarf_Off offset = 0, next;
	size_t header_size;

	source->dwarf = begin(image, source->names_only);
	if (!source->dwarf)
		return;
	source->shared = shared ? begin(shared, source->names_only) : NULL;
	if (source->shared)
		dwarf_setalt(source->dwarf, source->shared);
	/* Every unit is asked, because clang writes no .debug_aranges. */
	for (; !dwarf_nextcu(source->dwarf, offset, &next, &header_size, NULL, NULL, NULL);
	     offset = next) {
		Dwarf_Die die;

		if (dwarf_offdie(source->dwarf, offset + header_size, &die))
			visit_unit(source, image, &die);
	}
	source->failed |= source->split.failed;
}

static void add_die_bounds(Dwarf_Die *die, struct bounds *bounds, int depth)
{
	int tag = dwarf_tag(die);
	Dwarf_Addr base, start, end;
	Dwarf_Die child;

	if (!depth || tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine) {
		for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;) {
			bounds_add(bounds, start);
			bounds_add(bounds, end);
		}
	} else if (!may_hold_functions(tag)) {
		return;
	}
	if (depth > MAX_DIE_DEPTH || dwarf_child(die, &child))
		return;
	do
		add_die_bounds(&child, bounds, depth + 1);
	while (!dwarf_siblingof(&child, &child));
}

static void add_unit_bounds(struct source *source, Dwarf_Die *die, struct bounds *bounds)
{
	struct unit unit = { .source = source };
	Dwarf_Addr base, start, end;

	if (dwarf_ranges(die, 0, &base, &start, &end) <= 0)
		return;
	add_die_bounds(die, bounds, 0);
	if (source->names_only || !read_lines(&unit, die))
		return;
	for (size_t i = 0; i < unit.line_count; i++)
		if (!dwarf_lineaddr(dwarf_onesrcline(unit.lines, i), &start))
			bounds_add(bounds, start);
}

bool source_bounds(struct source *source, struct image *image, struct bounds *bounds)
{
	Dwarf_Off offset = 0, begun = 0, next;
	struct skeleton skeleton;
	size_t header_size;
	Dwarf_Die die;

	for (;; offset = next) {
		if (!offset || offset - begun > UNITS_AT_ONCE) {
			source_clear(source);
			source->dwarf = begin(image, source->names_only);
			begun = offset;
		}
		if (!source->dwarf)
			return false;
		if (dwarf_nextcu(source->dwarf, offset, &next, &header_size, NULL, NULL, NULL))
			return true;
		if (!dwarf_offdie(source->dwarf, offset + header_size, &die))
			continue;
		if (skeleton_read(&skeleton, image, &die))
			return false;
		add_unit_bounds(source, &die, bounds);
	}
}

void source_clear(struct source *source)
{
	dwarf_end(take(&source->dwarf));
	dwarf_end(take(&source->shared));
	source->places.len = source->scopes.len = 0;
	scope_names_free(&source->names);
}

void source_free(struct source *source)
{
	source_clear(source);
	vec_free(&source->places);
	vec_free(&source->scopes);
	split_files_free(&source->split);
}
