/* The USDT probes of a binary, which SystemTap's notes describe. */
#include "binary/finder.h"

#define NT_STAPSDT 3

/* A probe's place is a nop. Anything else is a stale note, such as that of discarded code. */
static bool is_nop(const struct finder *finder, uint64_t address)
{
	struct section code = image_loaded_at(&finder->binary, address);

	return !finder->flow.architecture || flow_next(&finder->flow, &code).flow == FLOW_PADDING;
}

static void read_note(struct finder *finder, struct cursor note, uint64_t base)
{
	size_t width = finder->binary.header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4;
	uint64_t address = cursor_uint(&note, width), linked_base = cursor_uint(&note, width);
	uint64_t semaphore = cursor_uint(&note, width);
	/* Prelinking moves the sections, and leaves the notes as they are. */
	uint64_t moved = base && linked_base ? base - linked_base : 0;
	const char *provider = cursor_string(&note), *name = cursor_string(&note);
	struct finding probe = { .address = address + moved, .arguments = cursor_string(&note) };
	autovec struct buffer both = { 0 };

	if (note.overrun || !is_nop(finder, probe.address) ||
	    (semaphore && !(probe.semaphore = image_offset(&finder->binary, semaphore + moved))))
		return;
	buffer_printf(&both, "%s:%s", provider, name);
	probe.match = matcher_name(&finder->matcher, buffer_string(&both));
	finder->failed |= both.failed;
	finder_add(finder, probe);
}

void finder_seek_usdt(struct finder *finder)
{
	struct cursor notes = image_section(&finder->binary, ".note.stapsdt").bytes;
	uint64_t base = image_section(&finder->binary, ".stapsdt.base").address;

	while (cursor_left(&notes)) {
		uint64_t name_size = cursor_u32(&notes), size = cursor_u32(&notes);
		uint32_t type = cursor_u32(&notes);
		struct cursor owner = cursor_slice(&notes, roundup(name_size, 4));
		struct cursor note = cursor_slice(&notes, size);

		cursor_bytes(&notes, -notes.pos % 4);
		if (type == NT_STAPSDT && !strcmp(cursor_string(&owner), "stapsdt"))
			read_note(finder, note, base);
	}
}
