/* A view's functions with their source text and instructions, as far as those could be had. */
#pragma once

#include "base/cursor.h"
#include "profile/view.h"

/* Every string is clean text that lives as long as the listing. */
struct listed_instruction {
	uint64_t address, target; /* @target is where it jumps to within its function, or 0 */
	uint32_t size, line;
	const char *text, *file;
};

/* A run of machine code that a function has samples in. */
struct listed_code {
	uint32_t frame;
	uint64_t start, size;
	size_t first, count; /* of the instructions; a long function may have gaps */
};

struct listed_file {
	const char *found;   /* where it was read from */
	const char *trouble; /* why it has no lines, and the remedy; or NULL */
	size_t first, count; /* of the lines */
	bool is_checked;     /* against the functions that it should declare */
};

/* Part of a listing's @places. */
struct place_slice {
	const struct view_place **at;
	size_t len;
};

struct listed_function {
	uint32_t object; /* the profile's */
	struct cost cost;
	uint64_t own;	/* self, with the functions that are inlined into it */
	bool has_code;	/* somewhere it is native code and not inlined */
	bool has_lines; /* some of its places have a file and a line */
	bool wants_source, wants_code;
	struct place_slice places;
	VEC(struct listed_code) codes;
	const char *no_code; /* why it has no instructions, and the remedy; or NULL */
};

struct listing {
	const struct profile *profile;
	struct view view;		       /* with VIEW_PLACES */
	struct listed_function *functions;     /* for each frame */
	VEC(const struct view_place *) places; /* by frame, then file, then line */

	struct dict texts;
	struct dict files; /* an object and its path's id in @texts, to struct listed_file */
	string_vec lines;
	VEC(struct listed_instruction) instructions;
	bool has_binaries; /* unlike folded stacks */
	bool failed;
};

/* With no source or code yet. Borrows @profile. Call listing_free() in any case. */
struct error *listing_build(struct listing *listing, const struct profile *profile,
			    const struct view_options *options);
void listing_free(struct listing *listing);

/* A clean copy of @text. When memory runs out it is "", and @failed is set. */
const char *listing_keep(struct listing *listing, const char *text);
/* @path is clean. The first gives NULL for a file not looked for, the second without memory. */
const struct listed_file *listing_file(const struct listing *listing, uint32_t object,
				       const char *path);
struct listed_file *listing_add_file(struct listing *listing, uint32_t object, const char *path);
void listing_set_text(struct listing *listing, struct listed_file *file, struct cursor text);

static inline const struct profile_location *listing_location(const struct listing *listing,
							      const struct view_place *place)
{
	return profile_location(listing->profile, place->location, NULL);
}

/* The index within @code of the instruction that covers @address, or -1. */
int64_t listing_instruction_at(const struct listing *listing, const struct listed_code *code,
			       uint64_t address);
/* The same for a place. A function's instructions are numbered through all of its codes. */
int64_t listing_instruction_of(const struct listing *listing, const struct view_place *place);

/* Why a function has no lines, or no instructions, and the remedy. NULL if it may have them. */
const char *listing_why_no_lines(const struct listing *listing, uint32_t frame);
const char *listing_why_no_code(const struct listing *listing, uint32_t frame);

/* The places of one function in one file. */
struct file_run {
	struct place_slice places;
	const char *path;
};

/* Steps @run, which starts zeroed, through the files in which @frame has samples on known lines. */
bool listing_next_file(const struct listing *listing, uint32_t frame, struct file_run *run);
/* The numbers of the lines worth showing for @run, ascending. */
must_check bool listing_excerpt(const struct listing *listing, const struct file_run *run,
				u32_vec *numbers);
/* The index of the first step of @path that belongs to its last location. */
size_t listing_leaf(const struct listing *listing, const struct view_step *path, size_t depth);
