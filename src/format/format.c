#include "format/format.h"

#include <fnmatch.h>

const struct format formats[] = {
	{ "folded",
	  { "*.folded", "*.collapsed" },
	  folded_write,
	  folded_write_diff,
	  false,
	  true,
	  true },
	{ "callgrind",
	  { "*.callgrind", "callgrind.out*" },
	  callgrind_write,
	  NULL,
	  false,
	  false,
	  true },
	{ "pprof", { "*.pb.gz", "*.pprof" }, pprof_write, NULL, true, false, false },
	{ "json", { "*.json" }, json_write, diff_write_json, false, true, true },
	{ "dot", { "*.dot" }, dot_write, NULL, false, false, true },
	{ "gprof", { "*.gprof" }, gprof_write, NULL, false, false, true },
	{ "text", { "*.txt" }, text_write, diff_write_text, false, false, false },
	{ "svg", { "*.svg" }, svg_write, svg_write_diff, false, false, false },
	{ "html", { "*.html", "*.htm" }, html_write, html_write_diff, false, false, false },
	{ 0 },
};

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
