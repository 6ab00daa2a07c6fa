#include "resolve/kernel.h"

/* Trampolines are in kallsyms alone, which gives no sizes. None is larger than this. */
#define MAX_TRAMPOLINE 4096

/* The nearest symbol at or below a site. */
struct nearest {
	uint64_t address;
	char *name; /* then a NUL, and its owner: a module, "bpf", or "" */
};

struct lookup {
	struct site_run run;
	u64_vec addresses;
	struct nearest *nearest;
	uint64_t shift, text_start, text_end, init_start, init_end;
};

static const char *owner_of(const struct nearest *nearest)
{
	return nearest->name + strlen(nearest->name) + 1;
}

static bool is_better_alias(const char *name, const char *held)
{
	/* A call without arguments has one body for both ABIs. */
	if (starts_with(name, "__x64_") != starts_with(held, "__x64_"))
		return starts_with(name, "__x64_");
	return strspn(name, "_") < strspn(held, "_");
}

/* ADDRESS TYPE NAME, and perhaps a tab and [OWNER]. Keeps it for the first site at or above it. */
static bool offer(struct lookup *lookup, char *line)
{
	uint64_t address = strtoull(line, &line, 16);
	struct nearest *nearest;
	char *name, *owner;
	size_t below;

	if (!address || strnlen(line, 4) < 4)
		return true;
	name = line + 3;
	owner = name + strcspn(name, "\t\r\n");
	if (*owner)
		*owner++ = '\0';
	owner += *owner == '\n';
	/* Another boot has moved the kernel as a whole, and its modules anywhere. */
	if (lookup->shift && *owner)
		return true;
	address -= lookup->shift;
	if (!strcmp(name, "_stext"))
		lookup->text_start = address;
	if (!strcmp(name, "_etext"))
		lookup->text_end = address;
	if (!strcmp(name, "_sinittext"))
		lookup->init_start = address;
	if (!strcmp(name, "_einittext"))
		lookup->init_end = address;
	below = vec_count_up_to(&lookup->addresses, address - 1);
	/* Local labels and mapping symbols lie within functions. */
	if (!strchr("tTwW", line[1]) || below == lookup->run.count || *name == '$' ||
	    starts_with(name, ".L"))
		return true;
	nearest = &lookup->nearest[below];
	if (address < nearest->address ||
	    (address == nearest->address && nearest->name && !is_better_alias(name, nearest->name)))
		return true;
	owner += *owner == '[';
	free(nearest->name);
	nearest->address = address;
	if (asprintf(&nearest->name, "%s%c%.*s", name, '\0', (int)strcspn(owner, "]\n"), owner) >=
	    0)
		return true;
	*nearest = (struct nearest){ 0 };
	return false;
}

/* What the watch knows of an address. */
struct tenancy {
	const struct kernel_extent *gone; /* something that was there earlier in the run */
	size_t gone_count;
	bool owned;  /* the nearest symbol's owner is loaded, and reaches this far */
	bool listed; /* that owner has any extent at all */
};

static struct tenancy tenancy_of(const struct kernel_watch *watch, uint64_t address,
				 const struct nearest *symbol)
{
	struct tenancy tenancy = { 0 };

	for (uint32_t id = 0; id < table_count(&watch->extents); id++) {
		const struct kernel_extent *extent = table_key(&watch->extents, id);
		bool covers = address - extent->start < extent->size;

		if (!kernel_watch_live(watch, id)) {
			tenancy.gone = covers ? extent : tenancy.gone;
			tenancy.gone_count += covers;
		} else if (symbol && !strcmp(extent->owner, owner_of(symbol)) &&
			   symbol->address - extent->start < extent->size) {
			tenancy.listed = true;
			tenancy.owned |= covers;
		}
	}
	return tenancy;
}

static uint32_t locate(struct profile *profile, uint64_t address, const char *owner,
		       const char *name)
{
	char object[96];

	snprintf(object, sizeof(object), "[%.90s]", owner);
	return profile_add_named(
		profile,
		&(struct profile_location){ address, profile_add_object(profile, object, "", false),
					    FRAME_KERNEL },
		*name ? name : object);
}

/* Memory for modules and BPF programs is reused: an address with two tenants gets no name. */
static uint32_t name_site(const struct lookup *lookup, const struct kernel_watch *watch,
			  uint64_t address, const struct nearest *symbol, struct profile *profile)
{
	struct tenancy tenancy;

	/* Start-up code is freed, but the first CPU's idle thread was called from it. */
	if (symbol && ((address >= lookup->text_start && address < lookup->text_end) ||
		       (address >= lookup->init_start && address < lookup->init_end)))
		return locate(profile, address, "kernel", symbol->name);
	tenancy = tenancy_of(watch, address, symbol);
	if (symbol && *owner_of(symbol) && !tenancy.gone_count &&
	    (tenancy.listed ? tenancy.owned : address - symbol->address < MAX_TRAMPOLINE))
		return locate(profile, address, owner_of(symbol), symbol->name);
	if (tenancy.gone_count == 1 && !tenancy.owned)
		return locate(profile, address, tenancy.gone->owner, tenancy.gone->name);
	return locate(profile, address, "kernel", "");
}

static bool read_symbols(struct lookup *lookup, FILE *symbols)
{
	autofree char *line = NULL;
	size_t size = 0;

	for (size_t i = 0; i < lookup->run.count; i++)
		if (!vec_push(&lookup->addresses, lookup->run.at[i].frame.offset))
			return false;
	while (symbols && getline(&line, &size, symbols) > 0)
		if (!offer(lookup, line))
			return false;
	return true;
}

struct error *kernel_resolve_from(FILE *symbols, const struct kernel_source *source,
				  struct site_run run, struct profile *profile)
{
	autofree struct nearest *nearest = calloc(run.count + 1, sizeof(*nearest));
	struct lookup lookup = { .run = run, .nearest = nearest, .shift = source->shift };
	bool done = nearest && read_symbols(&lookup, symbols);
	const struct nearest *symbol = NULL;

	for (size_t i = 0; done && i < run.count; i++) {
		if (nearest[i].name)
			symbol = &nearest[i];
		*run.at[i].location =
			name_site(&lookup, source->watch, run.at[i].frame.offset, symbol, profile);
	}
	for (size_t i = 0; nearest && i < run.count; i++)
		free(nearest[i].name);
	vec_free(&lookup.addresses);
	return done ? NULL : error_nomem();
}

struct error *kernel_resolve(const struct kernel_source *source, struct site_run run,
			     struct profile *profile)
{
	FILE *symbols = source->symbols ? fopen(source->symbols, "re") : NULL;
	struct error *error = kernel_resolve_from(symbols, source, run, profile);

	if (symbols)
		fclose(symbols);
	return error;
}

uint64_t kernel_symbol_address(const char *path, const char *name)
{
	FILE *symbols = fopen(path, "re");
	char line[1024], *at;
	uint64_t found = 0;

	while (symbols && fgets(line, sizeof(line), symbols)) {
		uint64_t address = strtoull(line, &at, 16);

		at[strcspn(at, "\r\n")] = '\0';
		if (strlen(at) > 3 && !strcmp(at + 3, name)) {
			found = address;
			break;
		}
	}
	if (symbols)
		fclose(symbols);
	return found;
}
