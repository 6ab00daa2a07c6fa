/* Rust's older scheme: a nested C++ name that ends in a hash, with escapes in its parts. */
#include "base/text.h"
#include "binary/mangled.h"

#define HASH_DIGITS 16

/* Passes an escape and gives its character, or else gives 0. */
static uint32_t read_escape(struct cursor *part)
{
	static const char *const escapes[] = { "$SP$", "$BP$", "$RF$", "$LT$",
					       "$GT$", "$LP$", "$RP$", "$C$" };
	struct cursor ahead = *part;
	uint64_t code;

	for (size_t i = 0; i < COUNT_OF(escapes); i++)
		if (mangled_eat(part, escapes[i]))
			return (uint8_t) "@*&<>(),"[i];
	if (!mangled_eat(&ahead, "$u"))
		return 0;
	code = mangled_number(&ahead, HEX_DIGITS);
	if (!mangled_eat(&ahead, "$") || !mangled_is_printable(code))
		return 0;
	*part = ahead;
	return code;
}

static void put_part(struct buffer *out, struct cursor part)
{
	if (mangled_peek(&part, 1) == '$') /* an identifier could not begin with that */
		mangled_eat(&part, "_");
	while (cursor_left(&part) && out->len <= MAX_DEMANGLED) {
		uint32_t code = read_escape(&part);

		if (code)
			text_character(out, code);
		else if (mangled_eat(&part, ".."))
			buffer_text(out, "::");
		else
			buffer_byte(out, (char)cursor_u8(&part));
	}
}

/* After it only the linker's suffixes may follow; a C++ function would have its parameters. */
static bool is_hash(struct cursor rest)
{
	return mangled_eat(&rest, "17h") && mangled_span(&rest, HEX_DIGITS).size == HASH_DIGITS &&
	       mangled_eat(&rest, "E") && (!cursor_left(&rest) || mangled_eat(&rest, "."));
}

bool demangle_rust_legacy(struct buffer *out, const char *symbol)
{
	struct cursor in = cursor_over(symbol, strlen(symbol));

	if (!mangled_eat(&in, "_ZN"))
		return false;
	while (mangled_next_in(&in, 0, DIGITS)) {
		uint64_t len = mangled_number(&in, DIGITS);

		put_part(out, cursor_slice(&in, len));
		if (is_hash(in))
			return true;
		buffer_text(out, out->len <= MAX_DEMANGLED ? "::" : "");
	}
	return false;
}
