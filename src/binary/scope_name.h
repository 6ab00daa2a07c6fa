/* What to call the function of a DIE. */
#pragma once

#include "base/dict.h"
#include "binary/die.h"

/* All zeroes is an empty set. */
struct scope_names {
	struct dict texts;
	struct dict by_die;
	bool failed;
};

/* Mangled if the DIE has that, else with its C++ scopes; NULL if unknown. Lives with @names. */
const char *scope_name(struct scope_names *names, Dwarf_Die *die);
/* A copy of @name that outlives its file. */
const char *scope_names_keep(struct scope_names *names, const char *name);
/* For when a file is unmapped, since another's DIEs may come to lie at the same addresses. */
void scope_names_forget_dies(struct scope_names *names);
void scope_names_free(struct scope_names *names);
