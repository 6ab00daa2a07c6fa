/*
 * A DIE's attributes. libdw's own functions look for the target of DW_FORM_ref_sup4 in the file
 * that refers to it, where some other DIE may lie, so references are followed only through these.
 */
#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "base/util.h"

/* Moves @die to the DIE that its own attribute @name refers to. */
must_check bool die_follow(Dwarf_Die *die, unsigned int name);
/* Moves @die as far as abstract origins and specifications lead. */
void die_to_declaration(Dwarf_Die *die);

/* These also ask its origin and specification. They give NULL or 0 for what is not there. */
const char *die_string(Dwarf_Die *die, unsigned int name);
uint64_t die_number(Dwarf_Die *die, unsigned int name);

/* An offset of @size bytes as it is written, whatever section it points into. */
must_check bool attribute_offset(Dwarf_Attribute attribute, size_t size, uint64_t *offset);

#define die_each_child(child, parent)                                          \
	for (bool child##_more = !dwarf_child(parent, &(child)); child##_more; \
	     child##_more = !dwarf_siblingof(&(child), &(child)))
