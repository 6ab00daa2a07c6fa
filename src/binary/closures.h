/*
 * The lambdas in the name of a template's instance. g++ writes each as "f()::<lambda(int)>", which
 * does not tell two of one function apart. The instance's parameters lead to their types.
 */
#pragma once

#include "base/buffer.h"
#include "binary/die.h"

#define MAX_CLOSURES 16

struct closure_mention {
	size_t start, end; /* in the name, with the scopes before it */
	size_t own;	   /* where "<lambda" is */
	bool known;
	Dwarf_Die type;
};

struct closure_mentions {
	struct closure_mention at[MAX_CLOSURES];
	size_t len;
};

/* Finds the lambdas in @name, which is that of @die, and the type of each if that is certain. */
void closures_find(Dwarf_Die *die, const char *name, struct closure_mentions *mentions);
/* False unless @type is a lambda's. @call is its operator() if it has one, or else @type. */
must_check bool is_closure(Dwarf_Die *type, Dwarf_Die *call);
