#include "resolve/kernel_symbols.h"

#include <ctype.h>
#include <stdio_ext.h>
#include <sys/mman.h>

#include "base/io.h"

static bool is_better_alias(const char *name, const char *held)
{
	/* A call without arguments has one body for both ABIs. */
	if (starts_with(name, "__x64_") != starts_with(held, "__x64_"))
		return starts_with(name, "__x64_");
	return strspn(name, "_") < strspn(held, "_");
}

static void note_bound(struct kernel_symbols *symbols, const char *name, uint64_t address)
{
	if (!strcmp(name, "_stext"))
		symbols->text_start = address;
	else if (!strcmp(name, "_etext"))
		symbols->text_end = address;
	else if (!strcmp(name, "_sinittext"))
		symbols->init_start = address;
	else if (!strcmp(name, "_einittext"))
		symbols->init_end = address;
}

/* Local labels and mapping symbols lie within functions, and the padding before one never runs. */
static bool is_function(char type, const char *name)
{
	return strchr("tTwW", type) && *name != '$' && !starts_with(name, ".L") &&
	       !starts_with(name, "__pfx_");
}

/* strtoull() takes a third of the time of a line. */
static uint64_t take_address(char **line)
{
	uint64_t address = 0;
	char *at = *line + strspn(*line, " \t");

	for (; isxdigit((unsigned char)*at); at++)
		address = address << 4 | ((*at & 15) + 9 * (*at >> 6));
	*line = at;
	return address;
}

/* ADDRESS TYPE NAME, and perhaps a tab and [OWNER]. */
static bool take_line(struct kernel_symbols *symbols, char *line)
{
	struct kernel_symbol symbol = { .address = take_address(&line) };
	struct buffer *names = &symbols->names;
	char *name, *owner;

	if (!symbol.address || strnlen(line, 4) < 4)
		return true;
	name = line + 3;
	owner = name + strcspn(name, "\t\r\n");
	if (*owner)
		*owner++ = '\0';
	owner += *owner == '[';
	owner[strcspn(owner, "]\r\n")] = '\0';
	if (name[0] == '_' && name[1] != '_' && !*owner)
		note_bound(symbols, name, symbol.address);
	if (!is_function(line[1], name))
		return true;
	if (*owner) {
		symbol.owner = symbols->sorted.len ? vec_last(&symbols->sorted)->owner : 0;
		if (strcmp(names->at + symbol.owner, owner) != 0) {
			symbol.owner = names->len;
			buffer_cstring(names, owner);
		}
	}
	symbol.name = names->len;
	buffer_cstring(names, name);
	return !names->failed && names->len < UINT32_MAX && vec_push(&symbols->sorted, symbol);
}

static void drop_aliases(struct kernel_symbols *symbols)
{
	struct kernel_symbol *all = symbols->sorted.at;
	size_t kept = 0;

	vec_each(symbol, &symbols->sorted) {
		if (!kept || all[kept - 1].address != symbol->address)
			all[kept++] = *symbol;
		else if (is_better_alias(symbols->names.at + symbol->name,
					 symbols->names.at + all[kept - 1].name))
			all[kept - 1] = *symbol;
	}
	symbols->sorted.len = kept;
}

static void drop_all(struct kernel_symbols *symbols)
{
	if (symbols->parked.size) {
		munmap((void *)symbols->parked.data, symbols->parked.size);
		symbols->parked = cursor_over(NULL, 0);
		symbols->sorted.at = NULL;
		symbols->names.at = NULL;
	}
	vec_free(&symbols->sorted);
	vec_free(&symbols->names);
}

bool kernel_symbols_read(struct kernel_symbols *symbols, FILE *file)
{
	autofree char *line = NULL;
	size_t size = 0;

	drop_all(symbols);
	symbols->text_start = symbols->text_end = symbols->init_start = symbols->init_end = 0;
	buffer_cstring(&symbols->names, "");
	symbols->read = !symbols->names.failed;
	while (file && symbols->read && getline(&line, &size, file) > 0)
		symbols->read = take_line(symbols, line);
	vec_sort_by_key(&symbols->sorted);
	drop_aliases(symbols);
	return symbols->read;
}

bool kernel_symbols_open(struct kernel_symbols *symbols, const char *path)
{
	char space[16 * KIB];
	scoped(close_file) FILE *file = path ? fopen(path, "re") : NULL;

	/* procfs asks for reads of 1 KiB. */
	if (file) {
		setvbuf(file, space, _IOFBF, sizeof(space));
		__fsetlocking(file, FSETLOCKING_BYCALLER);
	}
	return kernel_symbols_read(symbols, file);
}

static void *read_running(void *symbols)
{
	thread_work_begin();
	symbols = kernel_symbols_open(symbols, KALLSYMS) ? symbols : NULL;
	thread_work_end();
	return symbols;
}

void kernel_symbols_read_ahead(struct kernel_symbols *symbols)
{
	if (!symbols->reading && !symbols->read)
		symbols->reading = !thread_start(&symbols->thread, read_running, symbols);
}

void kernel_symbols_wait(struct kernel_symbols *symbols)
{
	if (symbols->reading)
		pthread_join(symbols->thread, NULL);
	symbols->reading = false;
}

static void move_to_file(struct kernel_symbols *symbols, const char *folder)
{
	size_t count = symbols->sorted.len, names = symbols->names.len;
	size_t table = count * sizeof(*symbols->sorted.at);
	autoclose int fd = disk_file(folder);
	struct cursor file;

	if (fd < 0 || !write_all(fd, symbols->sorted.at, table) ||
	    !write_all(fd, symbols->names.at, names))
		return;
	file = disk_map(fd, table + names);
	if (!file.size)
		return;
	drop_all(symbols);
	symbols->parked = file;
	symbols->sorted.at = (void *)file.data;
	symbols->sorted.len = count;
	symbols->names.at = (char *)file.data + table;
	symbols->names.len = names;
}

void kernel_symbols_park(struct kernel_symbols *symbols, const char *folder)
{
	if (symbols->sorted.len && !symbols->parked.size)
		move_to_file(symbols, folder);
	disk_release(symbols->parked);
}

void kernel_symbols_free(struct kernel_symbols *symbols)
{
	kernel_symbols_wait(symbols);
	drop_all(symbols);
	*symbols = (struct kernel_symbols){ 0 };
}

const struct kernel_symbol *kernel_symbols_find(const struct kernel_symbols *symbols,
						uint64_t address, bool unowned)
{
	size_t count = vec_count_up_to(&symbols->sorted, address);
	const struct kernel_symbol *symbol = count ? &symbols->sorted.at[count - 1] : NULL;

	return symbol && unowned && symbol->owner ? NULL : symbol;
}

bool kernel_symbols_in_text(const struct kernel_symbols *symbols, uint64_t address)
{
	/* Start-up code is freed, but the first CPU's idle thread was called from it. */
	return (address >= symbols->text_start && address < symbols->text_end) ||
	       (address >= symbols->init_start && address < symbols->init_end);
}

uint64_t kernel_symbol_address(const char *path, const char *name)
{
	scoped(close_file) FILE *symbols = fopen(path, "re");
	char line[1024], *at;

	while (symbols && fgets(line, sizeof(line), symbols)) {
		uint64_t address = strtoull(line, &at, 16);

		at[strcspn(at, "\r\n")] = '\0';
		if (strlen(at) > 3 && !strcmp(at + 3, name))
			return address;
	}
	return 0;
}
