#include "resolve/kernel.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "binary/mangled.h"

/* Trampolines are in kallsyms alone, which gives no sizes. None is larger than this. */
#define MAX_TRAMPOLINE 4096

/* The modules and BPF programs that cover an address. */
struct coverage {
	const struct kernel_extent *gone; /* one that was there earlier in the run */
	size_t gone_count;
	bool live;   /* one is there now */
	bool owned;  /* the nearest symbol's owner is loaded, and reaches this far */
	bool listed; /* that owner has any extent at all */
};

/* The nearest symbol is at @start and belongs to @owner, which is NULL if there is none. */
static struct coverage coverage_of(const struct kernel_watch *watch, uint64_t address,
				   const char *owner, uint64_t start)
{
	struct coverage coverage = { 0 };

	for (uint32_t id = 0; id < dict_count(&watch->extents); id++) {
		const struct kernel_extent *extent = dict_key(&watch->extents, id);
		bool covers = address - extent->start < extent->size;

		if (!kernel_watch_live(watch, id)) {
			coverage.gone = covers ? extent : coverage.gone;
			coverage.gone_count += covers;
			continue;
		}
		coverage.live |= covers;
		if (owner && start - extent->start < extent->size &&
		    !strcmp(extent->owner, owner)) {
			coverage.listed = true;
			coverage.owned |= covers;
		}
	}
	return coverage;
}

static uint32_t locate(struct profile *profile, uint64_t address, const char *owner,
		       const char *name)
{
	autovec struct buffer rust = { 0 };
	char object[96];

	if (demangle_rust_v0(&rust, name))
		name = buffer_string(&rust);
	profile->failed |= rust.failed;
	snprintf(object, sizeof(object), "[%.90s]", owner);
	return profile_add_named(
		profile,
		&(struct profile_location){ address, profile_add_object(profile, object, "", false),
					    FRAME_KERNEL },
		*name ? name : object);
}

/* Memory for modules and BPF programs is reused: an address with two owners gets no name. */
static uint32_t name_site(const struct kernel_source *source, uint64_t address,
			  struct profile *profile)
{
	const struct kernel_symbols *symbols = source->symbols;
	/* Another boot has moved the kernel as a whole, and its modules anywhere. */
	const struct kernel_symbol *symbol =
		kernel_symbols_find(symbols, address + source->shift, source->shift);
	const char *owner = symbol ? symbols->names.at + symbol->owner : NULL;
	uint64_t start = symbol ? symbol->address - source->shift : 0;
	struct coverage coverage;

	if (source->probes && address < source->probes->len)
		return locate(profile, address, "kernel", source->probes->at[address]);
	if (symbol && kernel_symbols_in_text(symbols, address + source->shift))
		return locate(profile, address, "kernel", symbols->names.at + symbol->name);
	coverage = coverage_of(source->watch, address, owner, start);
	if (symbol && *owner && !coverage.gone_count &&
	    (coverage.listed ? coverage.owned : address - start < MAX_TRAMPOLINE))
		return locate(profile, address, owner, symbols->names.at + symbol->name);
	if (coverage.gone_count == 1 && !coverage.owned)
		return locate(profile, address, coverage.gone->owner, coverage.gone->name);
	return locate(profile, address, "kernel", "");
}

static uint64_t hash_extents(const struct kernel_watch *watch)
{
	uint64_t sum = 0;

	for (uint32_t id = 0; id < dict_count(&watch->extents); id++)
		if (kernel_watch_live(watch, id))
			sum += XXH3_64bits(dict_key(&watch->extents, id),
					   sizeof(struct kernel_extent));
	return sum;
}

/* Trampolines come and go unwatched, so a site that may be in one is always looked up anew. */
static bool are_stale(const struct kernel_source *source, struct site_run run)
{
	bool same_extents = source->symbols->extents_hash == hash_extents(source->watch);

	for (const struct site *site = run.at; site < run.at + run.count; site++)
		if (!(source->probes && site->frame.offset < source->probes->len) &&
		    !kernel_symbols_in_text(source->symbols, site->frame.offset + source->shift) &&
		    !(same_extents && coverage_of(source->watch, site->frame.offset, NULL, 0).live))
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
		symbols->extents_hash = hash_extents(source->watch);
	}
	for (const struct site *site = run.at; site < run.at + run.count; site++)
		*site->location =
			source->names_only && site != run.at && continues_function(source, site) ?
				*site[-1].location :
				name_site(source, site->frame.offset, profile);
	return NULL;
}
