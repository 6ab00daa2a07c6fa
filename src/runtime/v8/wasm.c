/*
 * A module's code belongs to C++ objects that V8 does not describe. So their members are found by
 * what they point to, and each piece of code proves the search by pointing back to its module.
 */
#include "runtime/v8/wasm.h"

#include "runtime/v8/function.h"

#define INSTANCE_WORDS 48
#define MODULE_OBJECT_WORDS 8
#define NATIVE_MODULE_WORDS 128
#define FOREIGN_ADDRESS 8
#define OWNER_POINTER 24 /* where that has a pointer to the shared_ptr */
#define CODE_INSTRUCTIONS 8
#define MAX_NEW_CODE 65536
#define MAX_MODULES 16

/* A node of libstdc++'s std::map. The root's parent is the map's header, which is laid out alike.
 */
#define NODE_PARENT 8
#define NODE_LEFT 16
#define NODE_RIGHT 24
#define NODE_KEY 32
#define NODE_VALUE 40
#define MAP_BYTES 40
#define MAX_TREE_DEPTH 48

#define MAGIC 0x16d736100 /* "\0asm", and version 1 */
#define MAX_SECTIONS 64
#define MAX_NAME_SECTION (4 * MIB)
#define FUNCTION_NAMES 1
#define MAX_NAME 1024

struct module {
	uint64_t native, script, script_id;
};

static uint64_t word(const struct heap *heap, uint64_t address)
{
	return heap_uint(heap, address, 8);
}

static uint64_t field_of_type(const struct heap *heap, uint64_t object, size_t words,
			      enum v8_type type)
{
	for (size_t i = 1; i < words; i++)
		if (heap_is(heap, heap_field(heap, object, 8 * i), type))
			return heap_field(heap, object, 8 * i);
	return 0;
}

static uint64_t native_module_of(const struct heap *heap, uint64_t script)
{
	uint64_t owner =
		heap_field(heap, heap_field(heap, script, V8_SCRIPT_WASM), FOREIGN_ADDRESS);

	return heap_is(heap, script, V8_SCRIPT) ? word(heap, word(heap, owner + OWNER_POINTER)) : 0;
}

/* In later versions a frame has the instance's trusted data, which points to the instance. */
static struct module module_of(const struct heap *heap, uint64_t instance)
{
	uint64_t inner = field_of_type(heap, instance, INSTANCE_WORDS, V8_WASM_INSTANCE);
	uint64_t object = field_of_type(
		heap, inner && !heap_is(heap, instance, V8_WASM_INSTANCE) ? inner : instance,
		INSTANCE_WORDS, V8_WASM_MODULE);
	uint64_t script = field_of_type(heap, object, MODULE_OBJECT_WORDS, V8_SCRIPT);

	return (struct module){ native_module_of(heap, script), script,
				heap_field(heap, script, V8_SCRIPT_ID) };
}

static bool code_holds(const struct heap *heap, uint64_t code, uint64_t native, uint64_t address)
{
	return word(heap, code) == native &&
	       address - word(heap, code + CODE_INSTRUCTIONS) <
		       heap_uint(heap, code + heap->layout->wasm_size, 4);
}

static uint64_t search_map(const struct heap *heap, uint64_t node, uint64_t address)
{
	uint64_t found = 0;

	for (int depth = 0; node && depth < MAX_TREE_DEPTH; depth++) {
		bool before = word(heap, node + NODE_KEY) <= address;

		found = before ? word(heap, node + NODE_VALUE) : found;
		node = word(heap, node + (before ? NODE_RIGHT : NODE_LEFT));
	}
	return found;
}

static uint64_t search_vector(const struct heap *heap, uint64_t vector, uint64_t native,
			      uint64_t address)
{
	uint64_t first = word(heap, vector), count = (word(heap, vector + 8) - first) / 8;

	if (count > MAX_NEW_CODE || word(heap, word(heap, first)) != native)
		return 0;
	while (count--)
		if (code_holds(heap, word(heap, first + 8 * count), native, address))
			return word(heap, first + 8 * count);
	return 0;
}

/* A module has its code in a map by address, and the newest in the vector that follows that. */
static uint64_t find_code(const struct heap *heap, uint64_t native, uint64_t address)
{
	for (uint64_t map = native; native && map < native + 8ULL * NATIVE_MODULE_WORDS; map += 8) {
		uint64_t root = word(heap, map + NODE_PARENT), code;

		if (word(heap, root ? root + NODE_PARENT : map + NODE_LEFT) != map)
			continue;
		code = search_map(heap, root, address);
		if (!code_holds(heap, code, native, address))
			code = search_vector(heap, map + MAP_BYTES, native, address);
		if (code)
			return code;
	}
	return 0;
}

/* Appends the contents of the section "name" of the module that lies in these bytes. */
static void copy_names(const struct heap *heap, uint64_t at, uint64_t end, struct buffer *names)
{
	for (int i = 0; i < MAX_SECTIONS && at < end; i++) {
		uint8_t bytes[16];
		struct cursor head = memory_cached(heap->cache, at, bytes, sizeof(bytes));
		uint8_t id = cursor_u8(&head);
		uint64_t size = cursor_uleb(&head);

		at += head.pos;
		if (!id && size <= MAX_NAME_SECTION && cursor_left(&head) >= 5 &&
		    !memcmp(cursor_bytes(&head, 5), "\4name", 5)) {
			if (vec_reserve(names, size))
				names->len = memory_cursor(heap->cache->memory, at, names->at, size)
						     .size;
			return;
		}
		at += size;
	}
}

static struct cursor name_section(const struct heap *heap, const struct module *module)
{
	const struct kept_key key = { KEPT_WASM_NAMES, module->native, module->script_id };
	struct cursor kept = heap_recall(heap, key);
	autovec struct buffer names = { 0 };

	for (size_t i = 0; kept.overrun && i < NATIVE_MODULE_WORDS; i++) {
		uint64_t vector = word(heap, module->native + 8 * i), bytes = word(heap, vector);

		if (word(heap, bytes) == MAGIC) {
			copy_names(heap, bytes + 8, bytes + word(heap, vector + 8), &names);
			break;
		}
	}
	return kept.overrun ? heap_keep(heap, key, &names) : kept;
}

static struct cursor sized(struct cursor *bytes)
{
	return cursor_slice(bytes, cursor_uleb(bytes));
}

static struct cursor find_name(struct cursor section, uint32_t index)
{
	sized(&section);
	while (cursor_left(&section)) {
		uint8_t id = cursor_u8(&section);
		struct cursor names = sized(&section);

		for (cursor_uleb(&names); id == FUNCTION_NAMES && cursor_left(&names);) {
			uint64_t number = cursor_uleb(&names);
			struct cursor name = sized(&names);

			if (number == index)
				return name;
		}
	}
	return cursor_over(NULL, 0);
}

static bool write_in(const struct heap *heap, const struct module *module, uint64_t address,
		     struct buffer *frames)
{
	autovec struct buffer name = { 0 }, file = { 0 };
	uint64_t code = find_code(heap, module->native, address);
	int32_t index = (int32_t)heap_uint(heap, code + heap->layout->wasm_index, 4);
	struct cursor given;

	if (!code || !heap_text(heap, heap_field(heap, module->script, V8_SCRIPT_NAME), &file))
		return false;
	given = find_name(name_section(heap, module), index);
	if (index < 0)
		buffer_text(&name, "wasm-stub");
	else if (given.size)
		buffer_add(&name, given.data, MIN(given.size, MAX_NAME));
	else
		buffer_printf(&name, "wasm-function[%d]", index);
	code_frame_write(frames,
			 &(struct code_frame){ buffer_string(&name), buffer_string(&file), 0, 0 });
	return !name.failed && !file.failed;
}

static void remember(const struct heap *heap, const struct module *module, struct cursor known)
{
	autovec struct buffer all = { 0 };

	if (memmem(known.data, known.size, module, sizeof(*module)))
		return;
	buffer_add(&all, module, sizeof(*module));
	buffer_add(&all, known.data, MIN(known.size, (MAX_MODULES - 1) * sizeof(*module)));
	heap_keep(heap, (struct kept_key){ .what = KEPT_WASM_MODULES }, &all);
}

bool v8_write_wasm(const struct heap *heap, uint64_t instance, uint64_t address,
		   struct buffer *frames)
{
	struct cursor known = heap_recall(heap, (struct kept_key){ .what = KEPT_WASM_MODULES });
	struct module module = module_of(heap, instance);

	if (write_in(heap, &module, address, frames)) {
		remember(heap, &module, known);
		return true;
	}
	while (cursor_left(&known)) {
		cursor_read(&known, &module, sizeof(module));
		if (native_module_of(heap, module.script) == module.native &&
		    write_in(heap, &module, address, frames))
			return true;
	}
	return false;
}
