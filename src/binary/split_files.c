#include "binary/split_files.h"

#include <stdarg.h>
#include <stdio.h>

#define MAX_PACKAGES 256

/* Opens a file as @files->object. */
static bool open_request(struct split_files *files, const struct file_request *request)
{
	image_close(&files->object);
	return image_open(&files->object, files->parser->open(files->parser, request));
}

static printf_like(3, 4) bool open_path(struct split_files *files, uint32_t place,
					const char *format, ...)
{
	struct file_request request = { .place = place };
	va_list args;
	int len;

	va_start(args, format);
	len = vsnprintf(request.path, sizeof(request.path), format, args);
	va_end(args);
	return len >= 0 && len < (int)sizeof(request.path) && open_request(files, &request);
}

static void keep_if_package(struct split_files *files)
{
	if (!image_is_package(&files->object) || files->packages.len >= MAX_PACKAGES)
		return;
	if (vec_push(&files->packages, files->object))
		files->object = (struct image){ 0 };
	else
		files->failed = true;
}

static void try_package(struct split_files *files, uint32_t place, const char *top,
			const char *path, size_t len)
{
	if (open_path(files, place, "%s%.*s.dwp", top, (int)len, path))
		keep_if_package(files);
}

static void seek_packages(struct split_files *files)
{
	const struct file_request *linked = files->linked;
	const char *path = files->parser->path, *name = base_name(path);
	const char *ending = strrchr(base_name(linked->path), '.');

	files->sought_packages = true;
	for (size_t i = 0; i < files->parser->options->debug_dirs.len; i++)
		try_package(files, PLACE_DEBUG_DIR + i, "", name, strlen(name));
	try_package(files, PLACE_TARGET_ROOT, "", path, strlen(path));
	try_package(files, PLACE_TARGET_ROOT, DEBUG_ROOT, path, strlen(path));
	try_package(files, PLACE_OUR_ROOT, DEBUG_ROOT, path, strlen(path));
	/* A debug file's package may be app.debug.dwp or app.dwp. */
	if (!*linked->path || linked->place == PLACE_DEBUGINFOD)
		return;
	try_package(files, linked->place, "", linked->path, strlen(linked->path));
	if (ending)
		try_package(files, linked->place, "", linked->path, ending - linked->path);
}

static void seek_loose(struct split_files *files)
{
	struct file_request request = { .place = PLACE_LOOSE };
	const struct parser *parser = files->parser;

	files->sought_loose = true;
	files->loose = DICT_OF(uint32_t);
	for (int fd; (fd = parser->open(parser, &request)) >= 0; request.number++) {
		struct split_unit unit;
		uint32_t *number;

		image_close(&files->object);
		if (!image_open(&files->object, fd))
			continue;
		if (image_is_package(&files->object)) {
			keep_if_package(files);
		} else if (split_unit_open(&unit, &files->object, &(struct skeleton){ 0 })) {
			number = dict_put(&files->loose, &unit.id, sizeof(unit.id));
			files->failed |= !number;
			if (number)
				*number = request.number;
			split_unit_close(&unit);
		}
	}
}

static bool find_in_packages(struct split_files *files, const struct skeleton *skeleton,
			     struct split_unit *unit)
{
	vec_each(package, &files->packages)
		if (split_unit_open(unit, package, skeleton))
			return true;
	return false;
}

/*
 * Where the compiler wrote it. A build may have been moved, or have recorded its folder as ".", so
 * next the binary's folder and each above it are taken for that.
 */
static bool find_by_name(struct split_files *files, const struct skeleton *skeleton,
			 struct split_unit *unit)
{
	const char *name = skeleton->name, *path = files->parser->path;
	const char *folder = *name != '/' && skeleton->folder ? skeleton->folder : "";
	int beside = (int)(base_name(path) - path);
	struct image *object = &files->object;

	for (uint32_t place = PLACE_TARGET_ROOT; place <= PLACE_OUR_ROOT; place++)
		if (open_path(files, place, "%s/%s", folder, name) &&
		    split_unit_open(unit, object, skeleton))
			return true;
	for (int len = beside; len; len--)
		if (path[len - 1] == '/' &&
		    open_path(files, PLACE_TARGET_ROOT, "%.*s%s/%s", len, path,
			      *folder && *folder != '/' ? folder : ".", name) &&
		    split_unit_open(unit, object, skeleton))
			return true;
	if (open_path(files, PLACE_TARGET_ROOT, "%.*s%s", beside, path, base_name(name)) &&
	    split_unit_open(unit, object, skeleton))
		return true;
	for (size_t i = 0; i < files->parser->options->debug_dirs.len; i++)
		if (open_path(files, PLACE_DEBUG_DIR + i, "%s", name) &&
		    split_unit_open(unit, object, skeleton))
			return true;
	return false;
}

bool split_files_find(struct split_files *files, const struct skeleton *skeleton,
		      struct split_unit *unit)
{
	const uint32_t *number;

	if (!files->sought_packages)
		seek_packages(files);
	if (find_in_packages(files, skeleton, unit) || find_by_name(files, skeleton, unit))
		return true;
	if (!files->sought_loose) {
		seek_loose(files);
		if (find_in_packages(files, skeleton, unit))
			return true;
	}
	number = dict_get(&files->loose, &skeleton->id, sizeof(skeleton->id));
	return number &&
	       open_request(files,
			    &(struct file_request){ .place = PLACE_LOOSE, .number = *number }) &&
	       split_unit_open(unit, &files->object, skeleton);
}

void split_files_free(struct split_files *files)
{
	vec_each(package, &files->packages)
		image_close(package);
	vec_free(&files->packages);
	dict_free(&files->loose);
	image_close(&files->object);
}
