/* Function symbols from any number of sources, with one name chosen for each address. */
#pragma once

#include "binary/image.h"

struct symbol {
	uint64_t start;
	uint32_t size; /* 0 if the source gave none */
	uint32_t name; /* into @names; 0 for a function known only from unwind data */
};

/* Among aliases, after their spelling has been weighed, the lower wins. */
enum symbol_rank {
	RANK_RUNTIME, /* the language's own table */
	RANK_EXPORTED,
	RANK_LOCAL,
	RANK_LABEL,
};

struct candidate {
	struct symbol symbol;
	uint64_t limit; /* how far it may reach if it has no size */
	enum symbol_rank rank;
	uint16_t version; /* its number, of a dynamic symbol */
	bool indirect;	  /* an IFUNC */
};

/* @candidate has no name yet. */
typedef void symbol_fn(void *context, struct candidate candidate, struct cursor name);

/* All zeroes is an empty set. Memory running out shows in @names.failed. */
struct symbols {
	VEC(struct candidate) candidates; /* added, and not yet settled */
	VEC(struct symbol) sorted;
	struct buffer names;
	const u64_vec *wanted; /* if set, only the names of these sorted addresses are needed */
};

void symbols_add(struct symbols *symbols, uint64_t start, uint64_t size, const char *name,
		 enum symbol_rank rank);
/* Visits the code's symbols in .symtab, .dynsym, and the table in .gnu_debugdata. */
void symbols_visit(struct image *image, symbol_fn *visit, void *context);
/* The name of a candidate's @version, or "". */
const char *symbols_version(struct image *image, uint16_t version);
/* Adds those that symbols_visit() finds. */
void symbols_add_image(struct symbols *symbols, struct image *image);
/* The size of those tables, with their names. */
uint64_t symbols_weight(const struct image *image);
/* Appends where they say that a function starts, for those that @builder does not cover. */
must_check bool symbols_uncovered(struct image *image, const struct unwind_builder *builder,
				  u64_vec *starts);
/* Chooses among the candidates. Nameless ones give sizes, and stay where no name covers them. */
void symbols_settle(struct symbols *symbols);
/* The symbol that covers @address, or NULL. Borrowed until the next change. */
const struct symbol *symbols_find(const struct symbols *symbols, uint64_t address);
const char *symbol_name(const struct symbols *symbols, const struct symbol *symbol);

void symbols_write(const struct symbols *symbols, struct buffer *out);
void symbols_read(struct symbols *symbols, struct cursor *in);
void symbols_free(struct symbols *symbols);
