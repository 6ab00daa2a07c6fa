#include "binary/debug_file.h"

#include <stdarg.h>
#include <stdio.h>
#include <zlib.h>

#include "base/text.h"

struct search {
	const struct parser *parser;
	const struct debug_link *link;
	struct debug_file *file;
	struct debug_file *spare; /* the first match that has symbols but no DWARF */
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

/* DWARF 5's .debug_sup: the path and checksum of the shared file, which has the checksum too. */
static const char *read_supplement(struct image *image, bool is_shared, char *id)
{
	struct cursor bytes = image_section(image, ".debug_sup").bytes, checksum;
	bool usable = cursor_u16(&bytes) == 5 && cursor_u8(&bytes) == is_shared;
	const char *path = cursor_string(&bytes);

	checksum = cursor_slice(&bytes, cursor_uleb(&bytes));
	if (!usable || checksum.size < 2 || checksum.size > MAX_BUILD_ID)
		return NULL;
	text_hex(id, checksum.data, checksum.size);
	return path;
}

/* The same as GNU had it before, with a build id. */
static const char *read_altlink(struct image *image, char *id)
{
	struct cursor bytes = image_section(image, ".gnu_debugaltlink").bytes;
	const char *path = cursor_string(&bytes);
	size_t size = cursor_left(&bytes);

	if (size < 2 || size > MAX_BUILD_ID)
		return NULL;
	text_hex(id, cursor_bytes(&bytes, size), size);
	return path;
}

static bool matches(const struct debug_link *link, struct image *image)
{
	build_id_text checksum;

	if (read_supplement(image, true, checksum) && !strcmp(link->build_id, checksum))
		return true;
	if (*link->build_id && *image->build_id)
		return !strcmp(link->build_id, image->build_id);
	return *link->name && crc32_z(0, image->bytes.data, image->bytes.size) == link->crc;
}

/* Takes @fd, which is the file at @search->file->found_at. */
static bool try_opened(const struct search *search, int fd)
{
	struct debug_file *file = search->file;
	struct image *image = &file->image;

	if (image_open(image, fd) && matches(search->link, image)) {
		if (image_has_dwarf(image) || image_section(image, ".debug_str").bytes.size)
			return true;
		if (!search->spare->image.elf && image_section(image, ".symtab").bytes.size) {
			*search->spare = *file;
			*image = (struct image){ 0 };
		}
	}
	image_close(image);
	return false;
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
	return try_opened(search, search->parser->open(search->parser, &file->found_at));
}

static bool try_loose(const struct search *search)
{
	/* Without its name the link asks for no checksum, which would read each file whole. */
	const struct debug_link link = { search->link->build_id, "", 0 };
	const struct search by_id = { search->parser, &link, search->file, search->spare };
	struct file_request *request = &search->file->found_at;

	*request = (struct file_request){ .place = PLACE_LOOSE };
	for (int fd; (fd = search->parser->open(search->parser, request)) >= 0; request->number++)
		if (try_opened(&by_id, fd))
			return true;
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

/* What the user named may be the file, hold it loose, or be debuginfod's cache or perf's. */
static bool try_debug_dir(const struct search *search, uint32_t place)
{
	const char *id = search->link->build_id, *name = search->link->name;
	const char *binary = base_name(search->parser->path);

	return try_file(search, place, "%s", "") || try_tree(search, place, ".") ||
	       (*name && try_file(search, place, "%s", name)) ||
	       (*id &&
		(try_file(search, place, "%s.debug", binary) ||
		 try_file(search, place, "%s", binary) || try_file(search, place, "%s.debug", id) ||
		 try_file(search, place, "%s/debuginfo", id) ||
		 try_file(search, place, ".build-id/%.2s/%s/debug", id, id + 2)));
}

static bool try_usual_places(const struct search *search)
{
	const char *path = search->parser->path, *name = search->link->name;

	for (size_t i = 0; i < search->parser->options->debug_dirs.len; i++)
		if (try_debug_dir(search, PLACE_DEBUG_DIR + i))
			return true;
	if (try_tree(search, PLACE_OUR_ROOT, DEBUG_ROOT) ||
	    try_tree(search, PLACE_TARGET_ROOT, DEBUG_ROOT))
		return true;
	return *name &&
	       (try_file(search, PLACE_TARGET_ROOT, "%.*s%s", folder_length(path), path, name) ||
		try_file(search, PLACE_TARGET_ROOT, "%.*s.debug/%s", folder_length(path), path,
			 name));
}

bool debug_file_find(const struct parser *parser, const struct debug_link *link, bool thorough,
		     struct debug_file *file)
{
	scoped(debug_file_close) struct debug_file spare = { 0 };
	const struct search search = { parser, link, file, &spare };
	bool by_id = thorough && *link->build_id;

	if (try_usual_places(&search) || (by_id && try_loose(&search)))
		return true;
	if (!spare.image.elf && by_id && try_file(&search, PLACE_DEBUGINFOD, "%s", link->build_id))
		return true;
	*file = spare;
	spare.image = (struct image){ 0 };
	return file->image.elf;
}

bool debug_file_find_shared(const struct parser *parser, struct debug_file *user,
			    struct debug_file *shared)
{
	scoped(debug_file_close) struct debug_file spare = { 0 };
	build_id_text id;
	const struct debug_link link = { id, "", 0 };
	const struct search search = { parser, &link, shared, &spare };
	const char *path = read_altlink(&user->image, id), *beside = user->found_at.path;
	uint32_t place = user->found_at.place;

	if (!path)
		path = read_supplement(&user->image, false, id);
	if (!path)
		return false;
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
