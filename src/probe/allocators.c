/* The functions through which C, C++ and Rust programs get and give back memory. */
#include "probe/plan.h"

#define TYPICAL 3 /* as patterns: the first two, whose cost is told */

static const struct {
	const char *name;
	enum probe_entry entry;
} functions[] = {
	{ "malloc", ENTRY_MALLOC },
	{ "free", ENTRY_FREE },
	{ "calloc", ENTRY_CALLOC },
	{ "realloc", ENTRY_REALLOC },
	{ "free_sized", ENTRY_FREE },
	{ "free_aligned_sized", ENTRY_FREE },
	{ "aligned_alloc", ENTRY_MEMALIGN },
	{ "memalign", ENTRY_MEMALIGN },
	{ "posix_memalign", ENTRY_POSIX_MEMALIGN },
	{ "valloc", ENTRY_MALLOC },
	{ "pvalloc", ENTRY_MALLOC },
	{ "mmap", ENTRY_MMAP },
	{ "mremap", ENTRY_MREMAP },
	{ "munmap", ENTRY_MUNMAP },
	/* jemalloc's own */
	{ "mallocx", ENTRY_MALLOC },
	{ "rallocx", ENTRY_REALLOC },
	{ "dallocx", ENTRY_FREE },
	{ "sdallocx", ENTRY_FREE },
	/* C++, also with a size, an alignment or nothrow, but not with a placement */
	{ "_Zn[wa]m", ENTRY_NEW },
	{ "_Zn[wa]m[RS][Kt][S1]*", ENTRY_NEW },
	{ "_Zd[la]Pv", ENTRY_FREE },
	{ "_Zd[la]Pvm*", ENTRY_FREE },
	{ "_Zd[la]Pv[RS][Kt][S1]*", ENTRY_FREE },
	/* Beyond this mark they are known only after a prefix. */
	{ NULL, ENTRY_COUNT },
	{ "zalloc", ENTRY_MALLOC },
	{ "malloc_small", ENTRY_MALLOC },
	{ "zalloc_small", ENTRY_MALLOC },
	{ "malloc_aligned", ENTRY_MALLOC },
	{ "zalloc_aligned", ENTRY_MALLOC },
	{ "mallocn", ENTRY_CALLOC },
	{ "calloc_aligned", ENTRY_CALLOC },
	{ "rezalloc", ENTRY_REALLOC },
	{ "realloc_aligned", ENTRY_REALLOC },
	{ "free_size", ENTRY_FREE },
	{ "free_aligned", ENTRY_FREE },
	{ "free_size_aligned", ENTRY_FREE },
};

/* Of jemalloc, of that in Rust, of tcmalloc and of mimalloc, where they do not replace malloc. */
static const char *const prefixed[] = { "je_*", "_rjem_*", "tc_*", "mi_*" };

static const uint8_t arguments_read[ENTRY_COUNT] = {
	[ENTRY_FREE] = 1,   [ENTRY_MUNMAP] = 2, [ENTRY_REALLOC] = 2,  [ENTRY_MREMAP] = 3,
	[ENTRY_MALLOC] = 1, [ENTRY_CALLOC] = 2, [ENTRY_MEMALIGN] = 2, [ENTRY_POSIX_MEMALIGN] = 3,
	[ENTRY_NEW] = 1,    [ENTRY_MMAP] = 4,
};

/* ENTRY_COUNT if it is none of ours. @plain is how many patterns are no prefixes. */
static enum probe_entry entry_of(const struct point *point, size_t plain)
{
	size_t first = __builtin_ctz(point->patterns), len;

	if (first < plain)
		return functions[first].entry;
	len = strlen(prefixed[first - plain]) - 1;
	for (size_t i = 0; i < COUNT_OF(functions); i++)
		if (functions[i].name && !strncmp(point->name, prefixed[first - plain], len) &&
		    !strcmp(point->name + len, functions[i].name))
			return functions[i].entry;
	return ENTRY_COUNT;
}

struct error *plan_allocators(const struct planner *planner, const struct probed_binary *binary,
			      struct plan *plan)
{
	const char *patterns[COUNT_OF(functions) + COUNT_OF(prefixed)];
	struct point_query query = {
		.patterns = patterns, .returns = true, .exact = true, .most = 4096
	};
	scoped(points_free) struct points points = { 0 };
	bool has_malloc = false;
	size_t plain = 0;

	for (; functions[plain].name; plain++)
		patterns[plain] = functions[plain].name;
	memcpy(patterns + plain, prefixed, sizeof(prefixed));
	query.pattern_count = plain + COUNT_OF(prefixed);
	TRY(points_find(planner->jobs, binary->fd, binary->path, binary->pid, &query, &points));
	vec_each(point, &points.all)
		has_malloc |= entry_of(point, plain) == ENTRY_MALLOC;
	/* Without one, as in libstdc++, operator new only calls another binary's. */
	for (size_t i = 0; has_malloc && i < points.all.len; i++) {
		const struct point *point = &points.all.at[i];
		enum probe_entry entry = entry_of(point, plain);
		bool frees = entry == ENTRY_FREE || entry == ENTRY_MUNMAP;
		/* An exception must not meet a return probe. */
		enum return_way way = frees		 ? RETURN_UNSEEN :
				      entry == ENTRY_NEW ? RETURN_BY_INSTRUCTIONS :
							   RETURN_BY_PROBE;
		uint64_t ns = 0;

		if (entry == ENTRY_COUNT || (frees && planner->spec->weight != WEIGH_HELD))
			continue;
		if (!plan_call(planner,
			       (struct probed_call){ point, entry, 0, arguments_read[entry], way },
			       &plan->uprobes, &ns))
			return error_nomem();
		plan->hit_ns += point->patterns & TYPICAL ? ns : 0;
	}
	return NULL;
}
