/* Inline frames, files and lines, from DWARF. */
#pragma once

#include "binary/bounds.h"
#include "binary/image.h"
#include "binary/scope_name.h"
#include "binary/split_files.h"

/* A function whose code an address is in. The strings live as long as the struct source. */
struct scope {
	const char *name;      /* as the linker spells it where that is mangled; NULL if unknown */
	const char *call_file; /* where it was inlined into @outer */
	uint32_t call_line;
	uint32_t first_line; /* of its declaration, which tells functions of one name apart */
	uint32_t outer;	     /* an index into @scopes plus one; 0 if it was not inlined */
};

struct source_place {
	uint64_t address;
	const char *folder, *file; /* a relative path starts at @folder; either may be NULL */
	uint32_t line;
	uint32_t scope; /* the innermost, plus one; 0 if none */
};

struct source {
	Dwarf *dwarf, *shared;
	VEC(struct source_place) places;
	VEC(struct scope) scopes;
	struct scope_names names;
	struct split_files split; /* the caller sets it up */
	bool names_only;	  /* the tables of lines are left unread */
	bool failed;		  /* out of memory */
};

/* Fills in @source->places, which the caller has given ascending addresses. @shared may be NULL. */
void source_locate(struct source *source, struct image *image, struct image *shared);
/* Adds where source_locate() may change its answer. False if the DWARF is split. */
must_check bool source_bounds(struct source *source, struct image *image, struct bounds *bounds);
/* Makes it ready for other places, and frees what the last have taken. */
void source_clear(struct source *source);
void source_free(struct source *source);
