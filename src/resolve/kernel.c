#include "resolve/kernel.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

/* Trampolines are in kallsyms alone, which gives no sizes. None is larger than this. */
#define MAX_TRAMPOLINE 4096

/* The nearest symbol at or below a site. */
struct nearest {
	uint64_t address;
	const char *name, *owner;
};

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

	for (uint32_t id = 0; id < dict_count(&watch->extents); id++) {
		const struct kernel_extent *extent = dict_key(&watch->extents, id);
		bool covers = address - extent->start < extent->size;

		if (!kernel_watch_live(watch, id)) {
			tenancy.gone = covers ? extent : tenancy.gone;
			tenancy.gone_count += covers;
		} else if (symbol && !strcmp(extent->owner, symbol->owner) &&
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
static uint32_t name_site(const struct kernel_source *source, uint64_t address,
			  struct profile *profile)
{
	const struct kernel_symbols *symbols = source->symbols;
	/* Another boot has moved the kernel as a whole, and its modules anywhere. */
	const struct kernel_symbol *found =
		kernel_symbols_find(symbols, address + source->shift, source->shift);
	const struct kernel_watch *watch = source->watch;
	struct nearest nearest, *symbol = found ? &nearest : NULL;
	struct tenancy tenancy;

	if (found)
		nearest = (struct nearest){ found->address - source->shift,
					    symbols->names.at + found->name,
					    symbols->names.at + found->owner };
	if (symbol && kernel_symbols_in_text(symbols, address + source->shift))
		return locate(profile, address, "kernel", symbol->name);
	tenancy = tenancy_of(watch, address, symbol);
	if (symbol && *symbol->owner && !tenancy.gone_count &&
	    (tenancy.listed ? tenancy.owned : address - symbol->address < MAX_TRAMPOLINE))
		return locate(profile, address, symbol->owner, symbol->name);
	if (tenancy.gone_count == 1 && !tenancy.owned)
		return locate(profile, address, tenancy.gone->owner, tenancy.gone->name);
	return locate(profile, address, "kernel", "");
}

static uint64_t hash_tenants(const struct kernel_watch *watch)
{
	uint64_t sum = 0;

	for (uint32_t id = 0; id < dict_count(&watch->extents); id++)
		if (kernel_watch_live(watch, id))
			sum += XXH3_64bits(dict_key(&watch->extents, id),
					   sizeof(struct kernel_extent));
	return sum;
}

static bool is_in_live_extent(const struct kernel_watch *watch, uint64_t address)
{
	for (uint32_t id = 0; id < dict_count(&watch->extents); id++) {
		const struct kernel_extent *extent = dict_key(&watch->extents, id);

		if (address - extent->start < extent->size && kernel_watch_live(watch, id))
			return true;
	}
	return false;
}

/* Trampolines come and go unwatched, so a site that may be in one is always looked up anew. */
static bool are_stale(const struct kernel_source *source, struct site_run run)
{
	bool same_tenants = source->symbols->tenants == hash_tenants(source->watch);

	for (const struct site *site = run.at; site < run.at + run.count; site++)
		if (!kernel_symbols_in_text(source->symbols, site->frame.offset + source->shift) &&
		    !(same_tenants && is_in_live_extent(source->watch, site->frame.offset)))
			return true;
	return false;
}

static bool continues_function(const struct kernel_source *source, const struct site *site)
{
	uint64_t address = site->frame.offset + source->shift,
		 before = site[-1].frame.offset + source->shift;
	const struct kernel_symbol *symbol =
		kernel_symbols_find(source->symbols, address, source->shift);

	return symbol && symbol->address <= before &&
	       kernel_symbols_in_text(source->symbols, before) &&
	       kernel_symbols_in_text(source->symbols, address);
}

struct error *kernel_resolve(const struct kernel_source *source, struct site_run run,
			     struct profile *profile)
{
	struct kernel_symbols *symbols = source->symbols;

	kernel_symbols_wait(symbols);
	if (!symbols->read || (source->changing && are_stale(source, run))) {
		if (!kernel_symbols_open(symbols, source->path))
			return error_nomem();
		symbols->tenants = hash_tenants(source->watch);
	}
	for (const struct site *site = run.at; site < run.at + run.count; site++)
		*site->location =
			source->names_only && site != run.at && continues_function(source, site) ?
				*site[-1].location :
				name_site(source, site->frame.offset, profile);
	return NULL;
}
