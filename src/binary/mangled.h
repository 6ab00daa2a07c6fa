/* Readers for the mangled names that libiberty refuses or misreads. */
#pragma once

#include "base/text.h"

/* Substitutions let a short symbol stand for a name of any length. */
#define MAX_DEMANGLED (4 * KIB)
#define MAX_MANGLED_DEPTH 4096

/* These spell a name as libiberty would. They stop a little past MAX_DEMANGLED bytes. */
must_check bool demangle_itanium(struct buffer *out, const char *symbol);
/*
 * The same, but only for a symbol with a constructor or destructor that is inherited or whose class
 * is a substitution. libiberty calls that by whichever identifier it has read last.
 */
must_check bool demangle_itanium_misread(struct buffer *out, const char *symbol);
must_check bool demangle_rust_v0(struct buffer *out, const char *symbol);
must_check bool demangle_rust_legacy(struct buffer *out, const char *symbol);

/* The byte @ahead of the next, or NUL. */
static inline char mangled_peek(const struct cursor *in, size_t ahead)
{
	struct cursor there = cursor_at(in, in->pos + ahead);

	return (char)cursor_u8(&there);
}

static inline bool mangled_next_in(const struct cursor *in, size_t ahead, const char *set)
{
	return mangled_peek(in, ahead) && strchr(set, mangled_peek(in, ahead));
}

/* Passes @text if that comes next. */
static inline bool mangled_eat(struct cursor *in, const char *text)
{
	for (size_t i = 0; text[i]; i++)
		if (mangled_peek(in, i) != text[i])
			return false;
	return cursor_bytes(in, strlen(text));
}

/* Whether a list that ends with E has another item. */
static inline bool mangled_more(struct cursor *in)
{
	return !in->overrun && !mangled_eat(in, "E");
}

/* Passes the bytes that are in @set, and gives them. */
static inline struct cursor mangled_span(struct cursor *in, const char *set)
{
	size_t len = 0;

	while (mangled_next_in(in, len, set))
		len++;
	return cursor_slice(in, len);
}

/* Passes a number whose base and digits are those of @digits. */
static inline uint64_t mangled_number(struct cursor *in, const char *digits)
{
	uint64_t value = 0;

	while (mangled_next_in(in, 0, digits))
		value = value * strlen(digits) + (strchr(digits, cursor_u8(in)) - digits);
	return value;
}

/* Whether @code can stand in a name as it is. */
static inline bool mangled_is_printable(uint64_t code)
{
	return (code >= ' ' && code <= '~') || (code >= 0xa0 && code < 0xd800) ||
	       (code >= 0xe000 && code <= 0x10ffff);
}

#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz"
#define UPPER_CASE "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
