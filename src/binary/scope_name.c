#include "binary/scope_name.h"

#include <dwarf.h>

#include "binary/demangle.h"

#define MAX_NESTING 64

/* In C a linkage name is only an assembler alias, such as glibc's __GI_ ones. */
static const char *mangled_name(Dwarf_Die *die)
{
	const char *name = die_string(die, DW_AT_linkage_name);

	if (!name)
		name = die_string(die, DW_AT_MIPS_linkage_name);
	return name && (starts_with(name, "_Z") || starts_with(name, "_R")) ? name : NULL;
}

/* Only a declaration stands within its namespace or class. */
static void move_to_declaration(Dwarf_Die *die)
{
	Dwarf_Attribute link;

	for (int hops = 0; hops < MAX_NESTING; hops++)
		if (!(dwarf_attr(die, DW_AT_abstract_origin, &link) ||
		      dwarf_attr(die, DW_AT_specification, &link)) ||
		    !dwarf_formref_die(&link, die))
			return;
}

/* Replaces @die with its child that is or holds the DIE at @offset. */
static bool descend(Dwarf_Die *die, Dwarf_Off offset)
{
	Dwarf_Die next;

	if (dwarf_child(die, die))
		return false;
	while (!dwarf_siblingof(die, &next) && dwarf_dieoffset(&next) <= offset)
		*die = next;
	return true;
}

static void spell_scope(struct buffer *text, Dwarf_Die *scope, const char *inner)
{
	const char *name = die_string(scope, DW_AT_name);
	int tag = dwarf_tag(scope), line = 0;

	if (tag == DW_TAG_lexical_block)
		return;
	if (tag == DW_TAG_subprogram && mangled_name(scope)) {
		text->len = 0;
		demangle(text, mangled_name(scope));
	} else if (name) {
		buffer_text(text, name);
	} else if (tag == DW_TAG_namespace) {
		buffer_text(text, "(anonymous namespace)");
	} else {
		buffer_text(text, starts_with(inner, "operator()") ? "{lambda" : "{unnamed type");
		buffer_printf(text, dwarf_decl_line(scope, &line) ? "}" : " at line %d}", line);
	}
	buffer_text(text, "::");
}

/* g++ gives no linkage name to what other units cannot see. */
static const char *qualify(struct scope_names *names, Dwarf_Die *declaration, const char *name)
{
	Dwarf_Off offset = dwarf_dieoffset(declaration);
	autovec struct buffer text = { 0 };
	Dwarf_Die scope;
	uint32_t id;

	if (!dwarf_diecu(declaration, &scope, NULL, NULL))
		return name;
	for (int depth = 0;
	     depth < MAX_NESTING && descend(&scope, offset) && dwarf_dieoffset(&scope) < offset;
	     depth++)
		spell_scope(&text, &scope, name);
	buffer_text(&text, name);
	id = dict_add(&names->texts, text.at, text.len);
	names->failed |= text.failed || id == DICT_NONE;
	return id == DICT_NONE ? name : dict_key(&names->texts, id);
}

static bool is_cpp(Dwarf_Die *die)
{
	Dwarf_Die unit;
	int language = dwarf_diecu(die, &unit, NULL, NULL) ? dwarf_srclang(&unit) : -1;

	return language == DW_LANG_C_plus_plus || language == DW_LANG_C_plus_plus_03 ||
	       language == DW_LANG_C_plus_plus_11 || language == DW_LANG_C_plus_plus_14;
}

const char *scope_name(struct scope_names *names, Dwarf_Die *die)
{
	const char *mangled = mangled_name(die), *name = die_string(die, DW_AT_name), **known;
	Dwarf_Die declaration = *die;

	if (mangled || !name || !is_cpp(die))
		return mangled ? mangled : name;
	move_to_declaration(&declaration);
	names->by_die.value_size = sizeof(*known);
	known = dict_put(&names->by_die, &declaration.addr, sizeof(declaration.addr));
	names->failed |= !known;
	if (known && !*known)
		*known = qualify(names, &declaration, name);
	return known ? *known : name;
}

void scope_names_free(struct scope_names *names)
{
	dict_free(&names->texts);
	dict_free(&names->by_die);
}
