#include "format/format.h"

#include <fnmatch.h>

const struct format formats[] = {
	{ "folded",
	  { "*.folded", "*.collapsed" },
	  folded_write,
	  folded_write_diff,
	  .names_only = true,
	  .in_samples = true },
	{ "callgrind", { "*.callgrind", "callgrind.out*" }, callgrind_write, .in_samples = true },
	{ "pprof", { "*.pb.gz", "*.pprof" }, pprof_write, .binary = true, .has_labels = true },
	{ "json",
	  { "*.json" },
	  json_write,
	  diff_write_json,
	  .names_only = true,
	  .in_samples = true },
	{ "dot", { "*.dot" }, dot_write, .in_samples = true },
	{ "gprof", { "*.gprof" }, gprof_write, .in_samples = true },
	{ "text", { "*.txt" }, text_write, diff_write_text, .has_rows = true },
	{ "tree", { "*.tree" }, tree_write, .has_rows = true },
	{ "svg", { "*.svg" }, svg_write, .write_diff = svg_write_diff },
	{ "html", { "*.html", "*.htm" }, html_write, .write_diff = html_write_diff },
	{ 0 },
};

const char *const page_labels[] = { "container", "host", "service", "state", NULL };

const struct format *format_named(const char *name)
{
	for (const struct format *format = formats; format->name; format++)
		if (!strcmp(format->name, name))
			return format;
	return NULL;
}

const struct format *format_of_path(const char *path)
{
	for (size_t i = 0; i < COUNT_OF(formats->patterns); i++)
		for (const struct format *format = formats; format->name; format++)
			if (format->patterns[i] &&
			    !fnmatch(format->patterns[i], base_name(path), 0))
				return format;
	return NULL;
}
