#include "perfdata/code.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/utsname.h>

#include "base/io.h"
#include "catalogue/recorded.h"
#include "host/event.h"
#include "resolve/kernel.h"

#define DRIFT 10000 /* one part in so many */

struct code_file {
	struct unwind_table table;
	bool begun, finished;
	bool one_of_several, had_build_id; /* when it was begun */
};

static struct code_file *file_of(const struct code *code, uint64_t id)
{
	return dict_value(&code->files, (uint32_t)id);
}

struct error *code_init(struct code *code, const struct perf_header *header,
			const struct naming_options *options, warn_fn *warn)
{
	const char *named = getenv("PERF_BUILDID_DIR"), *home = getenv("HOME");

	*code = (struct code){ .header = header,
			       .options = *options,
			       .files = DICT_OF(struct code_file),
			       .paths = DICT_OF(uint64_t) };
	code->options.debug_dirs = (string_vec){ 0 };
	/* Through a pipe the events are not known yet. */
	code->options.no_unwinding = header->events.len;
	vec_each(event, &header->events)
		code->options.no_unwinding &= !(event->attr.sample_type & PERF_SAMPLE_STACK_USER);
	if (named || home)
		snprintf(code->cache, sizeof(code->cache), "%s%s", named ? named : home,
			 named ? "" : "/.debug");
	vec_each(folder, &options->debug_dirs)
		if (!vec_push(&code->options.debug_dirs, *folder))
			return error_nomem();
	if ((named || home) && !vec_push(&code->options.debug_dirs, code->cache))
		return error_nomem();
	return binaries_init(&code->binaries, &code->options, warn);
}

void code_free(struct code *code)
{
	binaries_free(&code->binaries);
	vec_free(&code->options.debug_dirs);
	dict_free(&code->files);
	dict_free(&code->paths);
	vec_free(&code->extents);
	kernel_watch_free(&code->watch);
	kernel_symbols_free(&code->symbols);
}

uint64_t code_add_file(struct code *code, const struct file_key *key)
{
	uint32_t known = dict_count(&code->files);
	uint32_t id =
		dict_add(&code->files, key, offsetof(struct file_key, path) + strlen(key->path));
	uint64_t *last = id == known && key->inode ?
				 dict_put(&code->paths, key->path, strlen(key->path)) :
				 NULL;

	/* Mappings that perf found in /proc have no generation, and so cannot differ by it. */
	if (last) {
		const struct file_key *other =
			*last && *last != UINT64_MAX ? dict_key(&code->files, *last - 1) : NULL;

		if (*last == UINT64_MAX || (other && (other->inode != key->inode ||
						      (other->generation && key->generation))))
			*last = UINT64_MAX;
		else
			*last = id + 1;
	}
	return id == DICT_NONE || code->paths.failed ? FILE_NONE : FILE_REAL | id;
}

bool code_add_kernel(struct code *code, const struct file_key *key, uint64_t start, uint64_t size,
		     uint64_t offset)
{
	struct kernel_extent extent = { .start = start, .size = MIN(size, UINT32_MAX) };
	const char *name = base_name(key->path);

	if (starts_with(key->path, KERNEL_PATH)) {
		snprintf(code->reloc, sizeof(code->reloc), "%.31s",
			 key->path + strlen(KERNEL_PATH));
		memcpy(code->kernel_id, key->build_id, sizeof(code->kernel_id));
		code->reloc_address = offset;
		return true;
	}
	name += *name == '[';
	for (size_t i = 0; i + 1 < sizeof(extent.owner) && name[i] && !strchr(".]", name[i]); i++)
		extent.owner[i] = (char)(name[i] == '-' ? '_' : name[i]);
	return vec_push(&code->extents, extent);
}

bool code_add_kernel_symbol(struct code *code, const char *name, uint64_t start, uint32_t size)
{
	struct kernel_extent extent = { .start = start, .size = size };

	snprintf(extent.owner, sizeof(extent.owner), starts_with(name, "bpf_") ? "bpf" : "kernel");
	snprintf(extent.name, sizeof(extent.name), "%s", name);
	return vec_push(&code->extents, extent);
}

static bool is_our_release(const struct code *code)
{
	struct utsname host;

	return !uname(&host) &&
	       (!*code->header->release || !strcmp(host.release, code->header->release));
}

static const char *listed_build_id(const struct code *code, const char *path)
{
	const char *id = dict_get(&code->header->build_ids, path, strlen(path));

	return id ? id : "";
}

/* Asking the kernel takes a millisecond, and this is wanted for each mapping. */
static uint64_t perf_clock(struct code *code)
{
	if (!code->clock_lag)
		code->clock_lag = now_ns() - event_clock_now();
	return now_ns() - code->clock_lag;
}

/*
 * The latest that the present record can have been made. perf's clock starts at boot and drifts a
 * little from ours; if it was another boot's, the result is only later than it need be.
 */
static uint64_t latest_wall_time(struct code *code)
{
	const struct perf_header *header = code->header;
	uint64_t uptime = perf_clock(code),
		 at = header->last_time + header->last_time / DRIFT + SECOND;
	uint64_t by_clock = header->last_time && at < uptime ?
				    clock_ns(CLOCK_REALTIME) - (uptime - at) :
				    UINT64_MAX;

	return header->written ? MIN(header->written, by_clock) : by_clock;
}

/* The header has one build id for a path, which tells nothing if several files were there. */
static struct error *load(struct code *code, uint64_t id, bool wait)
{
	const struct file_key *key = dict_key(&code->files, (uint32_t)id);
	const uint64_t *last = dict_get(&code->paths, key->path, strlen(key->path));
	bool several = last && *last == UINT64_MAX;
	struct code_file *file = file_of(code, id);
	const struct recorded_file recorded = {
		id,
		key->path,
		*key->build_id || several ? key->build_id : listed_build_id(code, key->path),
		key->inode,
		key->generation,
		latest_wall_time(code),
		*code->header->release && is_our_release(code),
	};

	if (!file->begun || file->one_of_several != several ||
	    file->had_build_id != !!*recorded.build_id) {
		TRY(recorded_begin(&code->binaries, &recorded));
		*file = (struct code_file){ .begun = true,
					    .one_of_several = several,
					    .had_build_id = *recorded.build_id };
	}
	if (!wait || file->finished)
		return NULL;
	file->finished = true;
	TRY(recorded_finish(&code->binaries, &recorded));
	file->table = binaries_table(&code->binaries, id);
	if (binaries_find(&code->binaries, id)->state == BINARY_LOADED)
		code->unverified += !*recorded.build_id && *key->path == '/';
	else if (file->table.state != TABLE_NOT_ELF)
		file->table = (struct unwind_table){ .state = TABLE_PENDING };
	return NULL;
}

struct error *code_table(struct code *code, uint64_t file, struct unwind_table *table)
{
	if (!file_of(code, file)->finished)
		TRY(load(code, file, true));
	*table = file_of(code, file)->table;
	return NULL;
}

struct error *code_read_ahead(struct code *code, const struct dict *frames)
{
	for (; code->frames_seen < dict_count(frames); code->frames_seen++) {
		uint64_t file = ((const struct frame *)dict_key(frames, code->frames_seen))->file;

		if ((file & FILE_REAL) && !file_of(code, file)->begun)
			TRY(load(code, file, false));
		if (file == FILE_KERNEL && !code->in_kernel && !code->options.kallsyms &&
		    is_our_release(code))
			kernel_symbols_read_ahead(&code->symbols);
		code->in_kernel |= file == FILE_KERNEL;
	}
	return jobs_step(&code->binaries.jobs, NULL, 0, 0);
}

static bool is_running_kernel(const char *id)
{
	autoclose int fd = open("/sys/kernel/notes", O_RDONLY | O_CLOEXEC);
	autovec struct buffer notes = { 0 };
	build_id_text running = "";

	if (fd >= 0 && read_all(fd, MIB, &notes))
		notes_build_id(buffer_cursor(&notes), 4, running);
	return build_id_matches(id, running);
}

static bool try_symbols(const struct code *code, const char *path, bool may_have_moved,
			struct kernel_source *kernel)
{
	uint64_t address = code->reloc_address ? kernel_symbol_address(path, code->reloc) : 0;

	if (!address || (address != code->reloc_address && !may_have_moved))
		return false;
	kernel->path = path;
	kernel->shift = address - code->reloc_address;
	return true;
}

/* Without a build id, only the very boot that was recorded is trusted. */
static bool find_symbols(struct code *code, struct kernel_source *kernel)
{
	const char *id = *code->kernel_id ? code->kernel_id : listed_build_id(code, KERNEL_PATH);

	if (code->options.kallsyms)
		return try_symbols(code, code->options.kallsyms, true, kernel);
	snprintf(code->kallsyms, sizeof(code->kallsyms), "%skcore_dir/kallsyms",
		 code->header->folder);
	if (*code->header->folder && try_symbols(code, code->kallsyms, false, kernel))
		return true;
	if (!*id)
		return is_our_release(code) && try_symbols(code, KALLSYMS, false, kernel);
	if (is_running_kernel(id) && try_symbols(code, KALLSYMS, true, kernel))
		return true;
	vec_each(folder, &code->options.debug_dirs) {
		snprintf(code->kallsyms, sizeof(code->kallsyms),
			 "%.4000s/" KERNEL_PATH "/%.48s/kallsyms", *folder, id);
		if (try_symbols(code, code->kallsyms, true, kernel))
			return true;
	}
	return false;
}

struct error *code_prepare_names(struct code *code, const struct dict *frames,
				 struct kernel_source *kernel)
{
	bool found;

	*kernel = (struct kernel_source){ .watch = &code->watch,
					  .symbols = &code->symbols,
					  .names_only = code->options.names_only };
	TRY(code_read_ahead(code, frames));
	for (uint32_t id = 0; id < dict_count(&code->files); id++)
		if (file_of(code, id)->begun)
			TRY(load(code, FILE_REAL | id, true));
	if (code->unverified)
		warn_with(code->binaries.warn,
			  "the recording has no build id for %zu binaries, so they are trusted by "
			  "inode and age; perf record --buildid-mmap makes sure",
			  code->unverified);
	found = !code->in_kernel || find_symbols(code, kernel);
	if (!kernel->path || strcmp(kernel->path, KALLSYMS) != 0)
		kernel_symbols_free(&code->symbols);
	if (!found && code->options.kallsyms)
		return error_new("%s does not have the symbol by which the recording places its "
				 "kernel; give --kallsyms a whole System.map, or a copy of "
				 "/proc/kallsyms made by root",
				 code->options.kallsyms);
	if (!found)
		warn_with(code->binaries.warn,
			  "the recorded kernel's symbols are not here or are hidden, so its frames "
			  "have no names; report as root on that host, or bring perf's cache (perf "
			  "archive)");
	/* What the recording itself names is never looked up, and so counts as gone. */
	vec_each(extent, &code->extents)
		if (!kernel_watch_add(&code->watch, extent,
				      !*extent->name && kernel->path && !kernel->shift))
			return error_nomem();
	return NULL;
}
