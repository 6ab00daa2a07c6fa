#include "resolve/system_map.h"

#include <inttypes.h>

#include "base/input.h"
#include "base/io.h"
#include "profile/merge.h"
#include "resolve/kernel.h"

#define TEXT_RELOC "do_no_restart_syscall"
#define DATA_RELOC "init_task"
#define RELOCS_COMMENT "kaslr: "
#define MAX_SYMBOL_BYTES (256 * MIB)

struct symbols {
	struct buffer rests; /* for each, a u64 address and the rest of its line as a string */
	struct kernel_relocs relocs;
};

static struct error *read_symbols(const char *path, struct symbols *symbols)
{
	scoped(input_close) struct input input = { 0 };
	size_t len;

	TRY(input_open(&input, path));
	input_expect_text(&input);
	for (char *line, *rest; (line = input_line(&input, &len));) {
		uint64_t address = strtoull(line, &rest, 16);

		/* nm gives an undefined symbol no address. */
		if (!len || *line == ' ' || *line == '#')
			continue;
		if (rest == line || strnlen(rest, 4) < 4 || rest[0] != ' ' || rest[2] != ' ')
			return input_bad_line(&input,
					      "this is not ADDRESS TYPE NAME; give --kallsyms a "
					      "System.map or a copy of /proc/kallsyms");
		if (symbols->rests.len > MAX_SYMBOL_BYTES)
			return error_new(
				"%s has over 256 MiB of symbols; give --kallsyms one kernel's",
				path);
		if (!strcmp(rest + 3, TEXT_RELOC))
			symbols->relocs.text = address;
		if (!strcmp(rest + 3, DATA_RELOC))
			symbols->relocs.data = address;
		buffer_u64(&symbols->rests, address);
		buffer_cstring(&symbols->rests, rest);
	}
	return symbols->rests.failed ? error_nomem() : input_check(&input);
}

/* Modules and BPF programs lie elsewhere at each boot, and have a tab before their owner. */
static void add_symbols(struct buffer *text, const struct symbols *symbols, uint64_t shift,
			bool core, bool modules)
{
	for (struct cursor all = buffer_cursor(&symbols->rests); cursor_left(&all);) {
		uint64_t address = cursor_u64(&all);
		const char *rest = cursor_string(&all);

		if (address && (strchr(rest, '\t') ? modules : core))
			buffer_printf(text, "%" PRIx64 "%s\n", address - shift, rest);
	}
}

struct error *system_map_open(const char *path, const struct kernel_relocs *relocs, bool running,
			      int *fd)
{
	autovec struct symbols given = { 0 }, live = { 0 };
	autovec struct buffer text = { 0 };
	uint64_t shift;

	TRY(read_symbols(path, &given));
	if (!given.relocs.text)
		return error_new("%s has no address for " TEXT_RELOC
				 "; give --kallsyms a copy of /proc/kallsyms made by root, or a "
				 "whole System.map (Debian's is in the kernel's -dbg package)",
				 path);
	shift = given.relocs.text - relocs->text;
	if (running) /* it may well be hidden or missing, as the user has given a file */
		error_free(read_symbols(KALLSYMS, &live));
	if (!relocs->text || shift % (4 * KIB) ||
	    (given.relocs.data && relocs->data && given.relocs.data - relocs->data != shift))
		return error_new("%s is of another kernel than the sampled one; give --kallsyms "
				 "the file of that very build",
				 path);
	add_symbols(&text, &given, shift, true, !shift && !live.relocs.text);
	add_symbols(&text, &live, 0, false, true);
	*fd = text.failed ? -1 : memory_file(text.at, text.len);
	return *fd < 0 ? error_os(text.failed ? ENOMEM : errno, "keep the symbols of %s", path) :
			 NULL;
}

static bool is_unnamed_kernel(const struct profile *profile, uint32_t id)
{
	size_t lines;
	const struct profile_location *location = profile_location(profile, id, &lines);

	return location->kind == FRAME_KERNEL && location->address &&
	       profile_is_unnamed(profile, id);
}

void system_map_note(struct profile *profile, const struct kernel_relocs *relocs)
{
	char comment[64];
	bool any = false;

	for (uint32_t id = 0; id < dict_count(&profile->locations); id++) {
		size_t lines;

		if (profile_location(profile, id, &lines)->kind != FRAME_KERNEL)
			continue;
		if (!is_unnamed_kernel(profile, id))
			return;
		any = true;
	}
	snprintf(comment, sizeof(comment), RELOCS_COMMENT "%" PRIx64 " %" PRIx64, relocs->text,
		 relocs->data);
	if (any)
		profile_add_comment(profile, comment);
}

/* False unless the profile is of exactly one boot. */
static bool find_relocs(const struct profile *profile, struct kernel_relocs *relocs)
{
	size_t found = 0;

	vec_each(id, &profile->comments) {
		const char *comment = profile_string(profile, *id);
		char *rest;

		if (!starts_with(comment, RELOCS_COMMENT))
			continue;
		relocs->text = strtoull(comment + strlen(RELOCS_COMMENT), &rest, 16);
		relocs->data = strtoull(rest, NULL, 16);
		found++;
	}
	return found == 1;
}

static int compare_sites(const void *left, const void *right)
{
	return COMPARE(((const struct site *)left)->frame.offset,
		       ((const struct site *)right)->frame.offset);
}

struct error *system_map_rename(struct profile *profile, const char *name, const char *path,
				warn_fn *warn)
{
	uint32_t count = dict_count(&profile->locations);
	autofree uint32_t *locations = calloc(count + 1, sizeof(*locations));
	autovec VEC(struct site) sites = { 0 };
	scoped(kernel_symbols_free) struct kernel_symbols read = { 0 };
	static const struct kernel_watch no_modules;
	struct kernel_relocs relocs;
	autoclose int fd = -1;
	char symbols[32];
	size_t lines;

	for (uint32_t id = 0; locations && id < count; id++) {
		locations[id] = id;
		if (is_unnamed_kernel(profile, id) &&
		    !vec_push(&sites,
			      (struct site){ { FILE_KERNEL,
					       profile_location(profile, id, &lines)->address },
					     &locations[id] }))
			return error_nomem();
	}
	if (!locations || !sites.len)
		return locations ? NULL : error_nomem();
	if (!find_relocs(profile, &relocs)) {
		warn_with(warn,
			  "%s does not tell where its kernel lay, or is of several boots, so "
			  "--kallsyms cannot name its frames",
			  name);
		return NULL;
	}
	TRY(system_map_open(path, &relocs, false, &fd));
	snprintf(symbols, sizeof(symbols), "/proc/self/fd/%d", fd);
	vec_sort(&sites, compare_sites);
	TRY(kernel_resolve(
		&(struct kernel_source){ .watch = &no_modules, .symbols = &read, .path = symbols },
		(struct site_run){ sites.at, sites.len }, profile));
	return profile_replace_locations(profile, locations);
}
