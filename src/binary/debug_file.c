#include "binary/debug_file.h"

#include <stdarg.h>
#include <stdio.h>
#include <zlib.h>

#include "base/text.h"

#define DEBUG_ROOT "/usr/lib/debug"

struct search {
	const struct parser *parser;
	const struct debug_link *link;
	struct debug_file *file;
};

struct debug_link debug_link_of(struct image *binary)
{
	struct cursor bytes = image_section(binary, ".gnu_debuglink").bytes;
	struct debug_link link = { binary->build_id, cursor_string(&bytes), 0 };

	cursor_bytes(&bytes, -bytes.pos % 4);
	link.crc = cursor_u32(&bytes);
	if (bytes.overrun || strchr(link.name, '/'))
		link.name = "";
	return link;
}

static bool matches(const struct debug_link *link, struct image *image)
{
	if (!image_has_dwarf(image) && !image_section(image, ".symtab").bytes.size &&
	    !image_section(image, ".debug_str").bytes.size)
		return false; /* the stripped binary itself */
	if (*link->build_id && *image->build_id)
		return !strcmp(link->build_id, image->build_id);
	return *link->name && crc32_z(0, image->bytes.data, image->bytes.size) == link->crc;
}

static printf_like(3, 4) bool try_file(const struct search *search, uint32_t place,
				       const char *format, ...)
{
	struct debug_file *file = search->file;
	va_list args;
	int len;

	file->found_at.place = place;
	va_start(args, format);
	len = vsnprintf(file->found_at.path, sizeof(file->found_at.path), format, args);
	va_end(args);
	if (len < 0 || len >= (int)sizeof(file->found_at.path))
		return false;
	if (image_open(&file->image, search->parser->open(search->parser, &file->found_at)) &&
	    matches(search->link, &file->image))
		return true;
	image_close(&file->image);
	return false;
}

static int folder_length(const char *path)
{
	return (int)(base_name(path) - path);
}

/* The two layouts of a tree of debug files. */
static bool try_tree(const struct search *search, uint32_t place, const char *top)
{
	const char *id = search->link->build_id, *name = search->link->name,
		   *path = search->parser->path;

	return (*id && try_file(search, place, "%s/.build-id/%.2s/%s.debug", top, id, id + 2)) ||
	       (*name && try_file(search, place, "%s%.*s%s", top, folder_length(path), path, name));
}

/* A folder that the user named may also hold the file loose, or be debuginfod's cache or perf's. */
static bool try_debug_dir(const struct search *search, uint32_t place)
{
	const char *id = search->link->build_id, *name = search->link->name;
	const char *binary = base_name(search->parser->path);

	return try_tree(search, place, ".") || (*name && try_file(search, place, "%s", name)) ||
	       (*id &&
		(try_file(search, place, "%s.debug", binary) ||
		 try_file(search, place, "%s", binary) || try_file(search, place, "%s.debug", id) ||
		 try_file(search, place, "%s/debuginfo", id) ||
		 try_file(search, place, ".build-id/%.2s/%s/debug", id, id + 2)));
}

bool debug_file_find(const struct parser *parser, const struct debug_link *link, bool remote,
		     struct debug_file *file)
{
	const struct search search = { parser, link, file };
	const char *path = parser->path;

	for (size_t i = 0; i < parser->options->debug_dirs.len; i++)
		if (try_debug_dir(&search, PLACE_DEBUG_DIR + i))
			return true;
	if (try_tree(&search, PLACE_OUR_ROOT, DEBUG_ROOT) ||
	    try_tree(&search, PLACE_TARGET_ROOT, DEBUG_ROOT))
		return true;
	if (*link->name && (try_file(&search, PLACE_TARGET_ROOT, "%.*s%s", folder_length(path),
				     path, link->name) ||
			    try_file(&search, PLACE_TARGET_ROOT, "%.*s.debug/%s",
				     folder_length(path), path, link->name)))
		return true;
	return remote && *link->build_id &&
	       try_file(&search, PLACE_DEBUGINFOD, "%s", link->build_id);
}

bool debug_file_find_shared(const struct parser *parser, struct debug_file *user,
			    struct debug_file *shared)
{
	struct cursor bytes = image_section(&user->image, ".gnu_debugaltlink").bytes;
	const char *path = cursor_string(&bytes), *beside = user->found_at.path;
	uint32_t place = user->found_at.place;
	size_t id_size = cursor_left(&bytes);
	build_id_text id;
	const struct debug_link link = { id, "", 0 };
	const struct search search = { parser, &link, shared };

	if (id_size < 2 || id_size > MAX_BUILD_ID)
		return false;
	text_hex(id, cursor_bytes(&bytes, id_size), id_size);
	if (place == PLACE_BINARY) {
		place = PLACE_TARGET_ROOT;
		beside = parser->path;
	}
	if (*path == '/' ? try_file(&search, PLACE_OUR_ROOT, "%s", path) ||
				   try_file(&search, PLACE_TARGET_ROOT, "%s", path) :
			   try_file(&search, place, "%.*s%s", folder_length(beside), beside, path))
		return true;
	/* A package of debug files that was unpacked elsewhere. */
	for (size_t i = 0; i < parser->options->debug_dirs.len; i++)
		if ((starts_with(path, DEBUG_ROOT) &&
		     try_file(&search, PLACE_DEBUG_DIR + i, "%s", path + strlen(DEBUG_ROOT))) ||
		    try_file(&search, PLACE_DEBUG_DIR + i, "%s", base_name(path)))
			return true;
	return debug_file_find(parser, &link, true, shared);
}

void debug_file_close(struct debug_file *file)
{
	image_close(&file->image);
}
