#include "host/kernel_code.h"

#include <bpf/bpf.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/text.h"

#define MAX_FUNCTIONS 256

/* A program's extents are added together, so their ids are consecutive. */
struct program_extents {
	uint32_t first, count;
};

static void note(struct kernel_watch *watch, const struct kernel_extent *extent)
{
	uint64_t *seen = dict_put(&watch->extents, extent, sizeof(*extent));

	if (seen)
		*seen = watch->looks;
}

/* A rebuilt module may get its old address and size, but its folder is a new one. */
static uint32_t load_of_module(const char *name)
{
	struct stat status;
	char path[96];

	snprintf(path, sizeof(path), "/sys/module/%s", name);
	return stat(path, &status) ? 0 : (uint32_t)status.st_ino;
}

/* NAME SIZE USERS DEPENDENTS STATE ADDRESS */
static void look_at_modules(struct kernel_watch *watch)
{
	scoped(close_file) FILE *file = fopen("/proc/modules", "re");
	autofree char *line = NULL;
	size_t size = 0;

	while (file && getline(&line, &size, file) > 0) {
		const char *address = strstr(line, " 0x");
		struct kernel_extent extent = { 0 };
		size_t len = strcspn(line, " ");

		extent.start = address ? strtoull(address, NULL, 16) : 0;
		extent.size = strtoull(line + len, NULL, 10);
		memcpy(extent.owner, line, MIN(len, sizeof(extent.owner) - 1));
		extent.load = load_of_module(extent.owner);
		if (extent.start)
			note(watch, &extent);
	}
}

static void add_program(struct kernel_watch *watch, uint32_t id, struct program_extents *program)
{
	uint64_t starts[MAX_FUNCTIONS] = { 0 };
	uint32_t sizes[MAX_FUNCTIONS] = { 0 };
	struct bpf_prog_info info = { .nr_jited_ksyms = MAX_FUNCTIONS,
				      .jited_ksyms = (uintptr_t)starts,
				      .nr_jited_func_lens = MAX_FUNCTIONS,
				      .jited_func_lens = (uintptr_t)sizes };
	autoclose int fd = bpf_prog_get_fd_by_id(id);
	uint32_t size = sizeof(info);
	char tag[2 * sizeof(info.tag) + 1];

	if (fd < 0 || bpf_obj_get_info_by_fd(fd, &info, &size))
		return;
	text_hex(tag, info.tag, sizeof(info.tag));
	program->first = dict_count(&watch->extents);
	for (size_t i = 0; i < MAX_FUNCTIONS && starts[i]; i++) {
		struct kernel_extent extent = {
			.start = starts[i], .size = sizes[i], .owner = "bpf", .load = id
		};

		snprintf(extent.name, sizeof(extent.name), "bpf_prog_%s%s%.16s", tag,
			 *info.name ? "_" : "", info.name);
		note(watch, &extent);
	}
	program->count = dict_count(&watch->extents) - program->first;
}

static void look_at_programs(struct kernel_watch *watch)
{
	for (uint32_t id = 0; !bpf_prog_get_next_id(id, &id);) {
		struct program_extents *program = dict_put(&watch->programs, &id, sizeof(id));

		if (program && !program->count)
			add_program(watch, id, program);
		for (uint32_t i = 0; program && i < program->count; i++)
			note(watch, dict_key(&watch->extents, program->first + i));
	}
}

bool kernel_watch_look(struct kernel_watch *watch)
{
	watch->extents.value_size = sizeof(uint64_t);
	watch->programs.value_size = sizeof(struct program_extents);
	watch->looks++;
	look_at_modules(watch);
	look_at_programs(watch);
	return !watch->extents.failed && !watch->programs.failed;
}

bool kernel_watch_add(struct kernel_watch *watch, const struct kernel_extent *extent, bool live)
{
	watch->extents.value_size = sizeof(uint64_t);
	watch->looks = live;
	note(watch, extent);
	watch->looks = 1;
	return !watch->extents.failed;
}

bool kernel_watch_live(const struct kernel_watch *watch, uint32_t id)
{
	return dict_total(&watch->extents, id) == watch->looks;
}

void kernel_watch_free(struct kernel_watch *watch)
{
	dict_free(&watch->extents);
	dict_free(&watch->programs);
}
