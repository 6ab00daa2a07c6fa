#include "binary/symbols.h"

#include <lzma.h>

#define MAX_NAME (256 * KIB)
#define MAX_DEBUGDATA (256 * MIB)
#define MAX_NESTING 16

static uint32_t add_name(struct symbols *symbols, const char *name, size_t len)
{
	size_t at;

	if (!symbols->names.len)
		buffer_byte(&symbols->names, '\0');
	if (!len || len >= MAX_NAME || symbols->names.len > UINT32_MAX - MAX_NAME)
		return 0;
	at = symbols->names.len;
	buffer_add(&symbols->names, name, len);
	buffer_byte(&symbols->names, '\0');
	return symbols->names.failed ? 0 : at;
}

void symbols_add(struct symbols *symbols, uint64_t start, uint64_t size, const char *name,
		 enum symbol_rank rank)
{
	struct symbol symbol = { start, MIN(size, UINT32_MAX),
				 add_name(symbols, name, strlen(name)) };

	symbols->names.failed |=
		!vec_push(&symbols->candidates, (struct candidate){ symbol, start, .rank = rank });
}

static bool is_code(const struct image *image, const GElf_Sym *entry, GElf_Shdr *section)
{
	int type = GELF_ST_TYPE(entry->st_info);

	return (type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_NOTYPE) &&
	       entry->st_name && entry->st_shndx != SHN_UNDEF && entry->st_shndx < SHN_LORESERVE &&
	       gelf_getshdr(elf_getscn(image->elf, entry->st_shndx), section) &&
	       (section->sh_flags & SHF_EXECINSTR) &&
	       entry->st_value - section->sh_addr < section->sh_size;
}

static enum symbol_rank rank_of(const GElf_Sym *entry)
{
	if (GELF_ST_TYPE(entry->st_info) == STT_NOTYPE)
		return RANK_LABEL;
	return GELF_ST_BIND(entry->st_info) == STB_LOCAL ? RANK_LOCAL : RANK_EXPORTED;
}

static bool is_table(const GElf_Shdr *header)
{
	return header->sh_type == SHT_SYMTAB || header->sh_type == SHT_DYNSYM;
}

static void visit_tables(struct image *image, symbol_fn *visit, void *context)
{
	struct cursor versions = image_section(image, ".gnu.version").bytes;
	GElf_Shdr header, home;

	for (Elf_Scn *section = NULL; (section = image_next_section(image, section, &header));) {
		struct cursor names;
		Elf_Data *data;
		GElf_Sym entry;

		if (!is_table(&header))
			continue;
		names = image_contents(image, elf_getscn(image->elf, header.sh_link)).bytes;
		data = elf_getdata(section, NULL);
		image->damaged |= !data || !names.size;
		for (int i = 1; data && i < INT32_MAX && gelf_getsym(data, i, &entry); i++) {
			struct candidate candidate = {
				{ entry.st_value, MIN(entry.st_size, UINT32_MAX), 0 },
				.rank = rank_of(&entry),
				.indirect = GELF_ST_TYPE(entry.st_info) == STT_GNU_IFUNC
			};
			struct cursor version = cursor_at(&versions, i * sizeof(GElf_Versym));

			image->damaged |= entry.st_name >= names.size;
			if (!is_code(image, &entry, &home))
				continue;
			/* In .dynsym, an unexported function may follow a symbol. */
			if (header.sh_type == SHT_SYMTAB)
				candidate.limit = home.sh_addr + home.sh_size;
			else
				candidate.version = cursor_u16(&version) & INT16_MAX;
			visit(context, candidate, cursor_at(&names, entry.st_name));
		}
	}
}

const char *symbols_version(struct image *image, uint16_t version)
{
	struct cursor all = image_section(image, ".gnu.version_d").bytes, at;
	struct cursor names = image_section(image, ".dynstr").bytes;
	GElf_Verdef definition = { .vd_next = 1 };

	for (uint64_t pos = 0; version > VER_NDX_GLOBAL && definition.vd_next;
	     pos += definition.vd_next) {
		at = cursor_at(&all, pos);
		cursor_read(&at, &definition, sizeof(definition));
		if (definition.vd_ndx == version) {
			at = cursor_at(&all, pos + definition.vd_aux);
			at = cursor_at(&names, cursor_u32(&at));
			return cursor_string(&at);
		}
	}
	return "";
}

uint64_t symbols_weight(const struct image *image)
{
	GElf_Shdr header, names;
	uint64_t weight = 0;

	for (Elf_Scn *section = NULL; (section = image_next_section(image, section, &header));)
		if (is_table(&header) &&
		    gelf_getshdr(elf_getscn(image->elf, header.sh_link), &names))
			weight += MIN(header.sh_size, UINT32_MAX) + MIN(names.sh_size, UINT32_MAX);
	return weight;
}

static bool inflate_xz(struct cursor packed, struct buffer *plain)
{
	lzma_stream stream = { .next_in = packed.data, .avail_in = packed.size };
	lzma_ret status = lzma_stream_decoder(&stream, MAX_DEBUGDATA, 0);
	size_t limit = MIN(expansion_limit(packed.size), MAX_DEBUGDATA);

	while (status == LZMA_OK && plain->len < limit && vec_reserve(plain, 64 * KIB)) {
		stream.next_out = (uint8_t *)plain->at + plain->len;
		stream.avail_out = plain->cap - plain->len;
		status = lzma_code(&stream, LZMA_FINISH);
		plain->len = stream.total_out;
	}
	lzma_end(&stream);
	return status == LZMA_STREAM_END;
}

void symbols_visit(struct image *image, symbol_fn *visit, void *context)
{
	struct cursor packed = image_section(image, ".gnu_debugdata").bytes;
	autovec struct buffer plain = { 0 };
	scoped(image_close) struct image inner = { 0 };

	visit_tables(image, visit, context);
	if (!packed.size)
		return;
	if (inflate_xz(packed, &plain) && image_open_memory(&inner, plain.at, plain.len))
		visit_tables(&inner, visit, context);
	else
		image->damaged = true;
}

static bool is_wanted(const struct symbols *symbols, struct symbol symbol)
{
	return !symbols->wanted || !symbol.size ||
	       any_between(symbols->wanted, symbol.start, symbol.start + symbol.size - 1);
}

/* One whose name is not wanted still bounds its neighbours. */
static void add_entry(void *context, struct candidate candidate, struct cursor bytes)
{
	struct symbols *symbols = context;
	const char *name = is_wanted(symbols, candidate.symbol) ? cursor_string(&bytes) : "";

	/* glibc's mark for an internal alias, and a version, are no part of a name. */
	if (starts_with(name, "__GI_"))
		name += strlen("__GI_");
	candidate.symbol.name = add_name(symbols, name, strcspn(name, "@"));
	symbols->names.failed |= !vec_push(&symbols->candidates, candidate);
}

void symbols_add_image(struct symbols *symbols, struct image *image)
{
	symbols_visit(image, add_entry, symbols);
}

struct start_search {
	const struct unwind_builder *builder;
	u64_vec *starts;
	bool failed;
};

/* The cold part of a function has a symbol of its own, but runs in that function's frame. */
static void add_start(void *context, struct candidate candidate, struct cursor name)
{
	struct start_search *search = context;
	uint64_t start = candidate.symbol.start;

	if (candidate.rank != RANK_LABEL && !builder_covers(search->builder, start, start + 1) &&
	    !strstr(cursor_string(&name), ".cold"))
		search->failed |= !vec_push(search->starts, start);
}

bool symbols_uncovered(struct image *image, const struct unwind_builder *builder, u64_vec *starts)
{
	struct start_search search = { builder, starts, false };

	symbols_visit(image, add_start, &search);
	return !search.failed;
}

const char *symbol_name(const struct symbols *symbols, const struct symbol *symbol)
{
	return symbol->name < symbols->names.len ? symbols->names.at + symbol->name : "";
}

/* Whether a programmer would sooner write @a than @b: clock_gettime, not __clock_gettime. */
static bool is_better(const struct symbols *symbols, const struct candidate *a,
		      const struct candidate *b)
{
	const char *name_a = symbol_name(symbols, &a->symbol),
		   *name_b = symbol_name(symbols, &b->symbol);
	int order = COMPARE(!*name_a, !*name_b);

	if (!order)
		order = COMPARE(a->rank != RANK_RUNTIME, b->rank != RANK_RUNTIME);
	if (!order)
		order = COMPARE(a->rank == RANK_LABEL, b->rank == RANK_LABEL);
	if (!order)
		order = COMPARE(strspn(name_a, "_"), strspn(name_b, "_"));
	if (!order)
		order = COMPARE(a->rank, b->rank);
	if (!order)
		order = COMPARE(strlen(name_a), strlen(name_b));
	return order ? order < 0 : strcmp(name_a, name_b) < 0;
}

/* Merges the candidates at one address, and returns the one after them. */
static const struct candidate *merge_aliases(const struct symbols *symbols,
					     const struct candidate *first, struct candidate *best)
{
	const struct candidate *end = symbols->candidates.at + symbols->candidates.len, *at;
	uint64_t named_size = 0, nameless_size = 0, limit = 0;

	*best = *first;
	for (at = first; at < end && at->symbol.start == first->symbol.start; at++) {
		uint64_t *size = at->symbol.name ? &named_size : &nameless_size;

		*size = MAX(*size, at->symbol.size);
		limit = MAX(limit, at->limit);
		if (at != first && is_better(symbols, at, best))
			*best = *at;
	}
	best->symbol.size = named_size ? named_size : nameless_size;
	if (!best->symbol.size && limit > best->symbol.start)
		best->symbol.size =
			MIN(MIN(limit, at < end ? at->symbol.start : limit) - best->symbol.start,
			    UINT32_MAX);
	if (named_size && best->rank == RANK_LABEL)
		best->rank = RANK_LOCAL;
	return at;
}

void symbols_settle(struct symbols *symbols)
{
	uint64_t named_until = 0;
	struct candidate best;

	vec_each(symbol, &symbols->sorted)
		symbols->names.failed |= !vec_push(
			&symbols->candidates, (struct candidate){ *symbol, .rank = RANK_EXPORTED });
	symbols->sorted.len = 0;
	vec_sort_by_key(&symbols->candidates);
	for (const struct candidate *at = symbols->candidates.at;
	     at && at <= vec_last(&symbols->candidates);) {
		uint64_t end;

		at = merge_aliases(symbols, at, &best);
		end = best.symbol.start + best.symbol.size;
		/* A label within a function does not rename it. */
		if (!best.symbol.size ||
		    (best.symbol.start < named_until && best.rank == RANK_LABEL) ||
		    (end <= named_until && !best.symbol.name))
			continue;
		if (best.symbol.name)
			named_until = MAX(named_until, end);
		symbols->names.failed |= !vec_push(&symbols->sorted, best.symbol);
	}
	vec_free(&symbols->candidates);
}

const struct symbol *symbols_find(const struct symbols *symbols, uint64_t address)
{
	size_t count = vec_count_up_to(&symbols->sorted, address);
	const struct symbol *nameless = NULL;

	for (size_t back = 1; back <= MIN(count, MAX_NESTING); back++) {
		const struct symbol *symbol = &symbols->sorted.at[count - back];

		if (address - symbol->start >= symbol->size)
			continue;
		if (symbol->name)
			return symbol;
		if (!nameless)
			nameless = symbol;
	}
	return nameless;
}

void symbols_write(const struct symbols *symbols, struct buffer *out)
{
	autovec struct buffer names = { 0 };

	/* Leaves out the names of the aliases that lost. */
	buffer_byte(&names, '\0');
	buffer_u64(out, symbols->sorted.len * sizeof(struct symbol));
	vec_each(symbol, &symbols->sorted) {
		struct symbol moved = { symbol->start, symbol->size, symbol->name ? names.len : 0 };

		if (symbol->name)
			buffer_cstring(&names, symbol_name(symbols, symbol));
		buffer_add(out, &moved, sizeof(moved));
	}
	buffer_block(out, names.at, names.len);
	out->failed |= names.failed || symbols->names.failed;
}

void symbols_read(struct symbols *symbols, struct cursor *in)
{
	struct cursor sorted = cursor_block(in), names = cursor_block(in);
	size_t count = sorted.size / sizeof(struct symbol);

	buffer_add(&symbols->names, names.data, names.size);
	buffer_byte(&symbols->names, '\0');
	if (!vec_reserve(&symbols->sorted, count + 1)) {
		symbols->names.failed = true;
		return;
	}
	cursor_read(&sorted, symbols->sorted.at, count * sizeof(struct symbol));
	symbols->sorted.len = count;
}

void symbols_free(struct symbols *symbols)
{
	vec_free(&symbols->candidates);
	vec_free(&symbols->sorted);
	vec_free(&symbols->names);
}
