/* The formats that a profile can be read from and written in. docs/formats.md describes them. */
#pragma once

#include <stdio.h>

#include "base/json_scan.h"
#include "profile/diff.h"
#include "profile/listing.h"

/* Which functions to show line by line. Each is a regular expression, or NULL. */
struct listing_options {
	const char *source, *disasm;
	string_vec source_dirs;
};

struct write_options {
	struct view_options view;
	double node_threshold, edge_threshold; /* the shares below which dot leaves them out */
	uint64_t rows;			       /* of a diff, or of a format that has rows; or 0 */
	size_t columns;			       /* of the terminal that is written to, or 0 */
	const struct verdict *verdict;	       /* of a diff, or NULL */
	struct listing_options listing;
	const struct listing *listed; /* of the profile, with source and code; or NULL */
};

#define DEFAULT_NODE_THRESHOLD 0.005
#define DEFAULT_EDGE_THRESHOLD 0.001

/* A writer leaves errors of @out itself to the caller, who finds them in ferror(). */
typedef struct error *write_fn(FILE *out, const struct profile *profile,
			       const struct write_options *options);
typedef struct error *write_diff_fn(FILE *out, const struct diff *diff,
				    const struct write_options *options);

struct format {
	const char *name;
	const char *patterns[3]; /* of file names; the first is "*" and the usual ending */
	write_fn *write;
	write_diff_fn *write_diff; /* or NULL */
	bool binary;
	bool has_rows;	 /* --top limits those, and drops no stacks */
	bool has_labels; /* it holds all of them */
	bool names_only; /* it shows no lines or addresses */
	bool in_samples; /* it counts samples even where their periods differ */
};

extern const struct format formats[]; /* ends with a NULL name */
/* Those that the page reads, beside the process, the service and the slice. Ends with NULL. */
extern const char *const page_labels[];

/* Both give NULL if there is none. */
const struct format *format_named(const char *name);
const struct format *format_of_path(const char *path);

write_fn folded_write, callgrind_write, pprof_write, json_write, dot_write, gprof_write, text_write;
write_fn tree_write, svg_write, html_write;
write_diff_fn folded_write_diff, diff_write_json, diff_write_text, svg_write_diff, html_write_diff;

/* The functions that want source or code, the heaviest first. */
struct error *listing_write_text(FILE *out, const struct listing *listing);

/* What the first frame of a folded stack is. */
enum root_kind {
	ROOT_UNSAID,
	ROOT_PROCESS,
	ROOT_FUNCTION
};

struct read_options {
	const char *event; /* or pprof's sample type; NULL for the input's first choice */
	warn_fn *warn;
	enum root_kind root;
};

/* A reader adds to a profile that has just been initialised. */
struct error *pprof_read(struct input *input, const struct read_options *options,
			 struct profile *profile);
/* Whether an input that begins with @head is pprof's protobuf, and no text. */
bool pprof_detect(struct cursor head);

/* The text readers go on from @line, the first that is neither blank nor a comment. */
struct error *folded_read(struct input *input, char *line, const struct read_options *options,
			  struct profile *profile);
struct error *perf_script_read(struct input *input, char *line, const struct read_options *options,
			       struct profile *profile);
/* Whether @line begins a sample. @ahead is the text after it. */
bool perf_script_detect(const char *line, struct cursor ahead);
struct error *bpftrace_read(struct input *input, char *line, const struct read_options *options,
			    struct profile *profile);
bool bpftrace_detect(const char *line, struct cursor ahead);

/* @scan is at the start of all of @input. */
typedef struct error *json_read_fn(struct json_scan *scan, const struct input *input,
				   const struct read_options *options, struct profile *profile);

json_read_fn cpuprofile_read, bpftrace_read_json;
