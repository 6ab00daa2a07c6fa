#include "runtime/hotspot/counters.h"

#include "runtime/memory.h"

#define MAX_BYTES (256 * 1024) /* they take 32 KiB by default */
#define PROLOGUE_FIRST_ENTRY 24
#define ENTRY_DATA 16 /* an entry begins with its size and the offset of its name */

uint64_t jvm_counter(int memory, uint64_t prologue, const char *name)
{
	autofree uint8_t *bytes = malloc(MAX_BYTES);
	struct cursor all = memory_cursor(memory, prologue, bytes, bytes ? MAX_BYTES : 0);
	struct cursor head = cursor_at(&all, PROLOGUE_FIRST_ENTRY);
	uint64_t at = cursor_u32(&head);

	for (uint32_t left = cursor_u32(&head); left; left--) {
		struct cursor entry = cursor_at(&all, at), data = cursor_at(&all, at + ENTRY_DATA);
		uint32_t size = cursor_u32(&entry);
		struct cursor text = cursor_at(&all, at + cursor_u32(&entry));

		if (entry.overrun || size < ENTRY_DATA)
			break;
		if (!strcmp(cursor_string(&text), name))
			return prologue + at + cursor_u32(&data);
		at += size;
	}
	return 0;
}
