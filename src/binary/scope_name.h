/* What to call the function of a DIE. */
#pragma once

#include <elfutils/libdw.h>

#include "base/dict.h"

/* All zeroes is an empty set. */
struct scope_names {
	struct dict texts;
	struct dict by_die;
	bool failed;
};

/* Mangled if the DIE has that, else with its C++ scopes; NULL if unknown. Lives with @names. */
const char *scope_name(struct scope_names *names, Dwarf_Die *die);
void scope_names_free(struct scope_names *names);

static inline const char *die_string(Dwarf_Die *die, unsigned int name)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}
