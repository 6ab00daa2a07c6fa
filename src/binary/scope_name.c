#include "binary/scope_name.h"

#include "binary/closures.h"
#include "binary/demangle.h"

#define MAX_NESTING 64
#define MAX_DETOURS 64 /* to the name of a lambda or a declaration, which may lead to more */

struct speller {
	struct buffer *text;
	int detours;
};

/* In C a linkage name is only an assembler alias, such as glibc's __GI_ ones. */
static const char *mangled_name(Dwarf_Die *die)
{
	const char *name = die_string(die, DW_AT_linkage_name);

	if (!name)
		name = die_string(die, DW_AT_MIPS_linkage_name);
	return name && (starts_with(name, "_Z") || starts_with(name, "_R")) ? name : NULL;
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

static void spell_qualified(struct speller *speller, Dwarf_Die *die);

/* The DIE's own name, with each lambda in it spelled as that lambda's frames are. */
static void spell_name(struct speller *speller, Dwarf_Die *die, const char *name)
{
	struct closure_mentions mentions;
	size_t done = 0;

	closures_find(die, name, &mentions);
	for (struct closure_mention *at = mentions.at; at < mentions.at + mentions.len; at++) {
		bool known = at->known && speller->detours++ < MAX_DETOURS;

		buffer_add(speller->text, name + done, (known ? at->start : at->own) - done);
		if (known)
			spell_qualified(speller, &at->type);
		else
			buffer_text(speller->text, "{lambda}");
		done = at->end;
	}
	buffer_text(speller->text, name + done);
}

/* A lambda that other units can see has a number, which the linker's names use throughout. */
static bool spell_numbered(struct buffer *text, size_t start, Dwarf_Die *call)
{
	const char *mangled = mangled_name(call), *end = NULL;
	autovec struct buffer name = { 0 };

	if (!mangled)
		return false;
	demangle(&name, mangled);
	for (const char *at = buffer_string(&name); (at = strstr(at, "}::operator()")); at++)
		end = at + 1;
	text->failed |= name.failed;
	if (!end)
		return false;
	text->len = start;
	buffer_add(text, name.at, end - name.at);
	return true;
}

/* The scopes around it have been spelled from @start on. */
static void spell_part(struct speller *speller, size_t start, Dwarf_Die *die)
{
	const char *name = die_string(die, DW_AT_name);
	struct buffer *text = speller->text;
	uint32_t line = die_number(die, DW_AT_decl_line);
	int tag = dwarf_tag(die);
	Dwarf_Die call;
	bool closure = is_closure(die, &call);

	if (closure && spell_numbered(text, start, &call))
		return;
	if (tag == DW_TAG_subprogram && mangled_name(die)) {
		text->len = start;
		demangle(text, mangled_name(die));
	} else if (name && !closure) {
		spell_name(speller, die, name);
	} else if (tag == DW_TAG_namespace) {
		buffer_text(text, "(anonymous namespace)");
	} else {
		buffer_text(text, closure ? "{lambda" : "{unnamed type");
		if (line)
			buffer_printf(text, " at line %u", line);
		buffer_byte(text, '}');
	}
}

static void spell_qualified(struct speller *speller, Dwarf_Die *die)
{
	Dwarf_Off offset = dwarf_dieoffset(die);
	size_t start = speller->text->len;
	Dwarf_Die scope, declaration;
	bool in_unit = dwarf_diecu(die, &scope, NULL, NULL);

	for (int depth = 0; in_unit && depth < MAX_NESTING && descend(&scope, offset) &&
			    dwarf_dieoffset(&scope) < offset;
	     depth++) {
		if (dwarf_tag(&scope) == DW_TAG_lexical_block)
			continue;
		/* A function's body may stand apart from its class or namespace. */
		declaration = scope;
		die_to_declaration(&declaration);
		if (declaration.addr != scope.addr && speller->detours++ < MAX_DETOURS) {
			speller->text->len = start;
			spell_qualified(speller, &declaration);
		} else {
			spell_part(speller, start, &scope);
		}
		buffer_text(speller->text, "::");
	}
	spell_part(speller, start, die);
}

/* g++ gives no linkage name to what other units cannot see. */
static const char *qualify(struct scope_names *names, Dwarf_Die *declaration)
{
	autovec struct buffer text = { 0 };

	spell_qualified(&(struct speller){ &text, 0 }, declaration);
	buffer_byte(&text, '\0');
	names->failed |= text.failed;
	return scope_names_keep(names, buffer_string(&text));
}

static bool is_cpp(Dwarf_Die *die)
{
	enum {
		CPP_17 = 0x2a,
		CPP_20 = 0x2b,
		CPP_23 = 0x3a
	}; /* newer than dwarf.h may be */
	Dwarf_Die unit;
	uint64_t language =
		dwarf_diecu(die, &unit, NULL, NULL) ? die_number(&unit, DW_AT_language) : 0;

	return language == DW_LANG_C_plus_plus || language == DW_LANG_C_plus_plus_03 ||
	       language == DW_LANG_C_plus_plus_11 || language == DW_LANG_C_plus_plus_14 ||
	       language == CPP_17 || language == CPP_20 || language == CPP_23;
}

const char *scope_name(struct scope_names *names, Dwarf_Die *die)
{
	const char *mangled = mangled_name(die), *name = die_string(die, DW_AT_name), **known;
	Dwarf_Die declaration = *die;

	if (mangled || !name || !is_cpp(die))
		return mangled ? mangled : name;
	/* Only a declaration stands within its namespace or class. */
	die_to_declaration(&declaration);
	names->by_die.value_size = sizeof(*known);
	known = dict_put(&names->by_die, &declaration.addr, sizeof(declaration.addr));
	names->failed |= !known;
	if (known && !*known)
		*known = qualify(names, &declaration);
	return known ? *known : name;
}

const char *scope_names_keep(struct scope_names *names, const char *name)
{
	uint32_t id = dict_add(&names->texts, name, strlen(name));

	names->failed |= id == DICT_NONE;
	return id == DICT_NONE ? "" : dict_key(&names->texts, id);
}

void scope_names_forget_dies(struct scope_names *names)
{
	dict_free(&names->by_die);
}

void scope_names_free(struct scope_names *names)
{
	dict_free(&names->texts);
	dict_free(&names->by_die);
}
