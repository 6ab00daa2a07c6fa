/* Rust's v0 scheme, as the rustc book's "Symbol Mangling" chapter gives it. */
#include <inttypes.h>

#include "base/text.h"
#include "binary/mangled.h"
#include "binary/punycode.h"

#define MAX_STEPS (1 << 20)

struct reader {
	struct cursor in;
	struct buffer *out;
	uint64_t lifetimes; /* how many are bound */
	int depth, steps;
	bool silent;
};

typedef void part_fn(struct reader *reader);

static part_fn type, type_path, value_path, constant, pattern;

static bool is_printing(const struct reader *reader)
{
	return !reader->silent && reader->out->len <= MAX_DEMANGLED;
}

static void put_bytes(struct reader *reader, struct cursor bytes)
{
	if (is_printing(reader))
		buffer_add(reader->out, bytes.data, bytes.size);
}

static void put(struct reader *reader, const char *text)
{
	put_bytes(reader, cursor_over(text, strlen(text)));
}

static void put_number(struct reader *reader, uint64_t number)
{
	if (is_printing(reader))
		buffer_printf(reader->out, "%" PRIu64, number);
}

static void expect(struct reader *reader, const char *text)
{
	if (!mangled_eat(&reader->in, text))
		cursor_fail(&reader->in);
}

static uint64_t base_62(struct reader *reader)
{
	uint64_t value = mangled_peek(&reader->in, 0) == '_' ?
				 0 :
				 mangled_number(&reader->in, DIGITS LOWER_CASE UPPER_CASE) + 1;

	expect(reader, "_");
	return value;
}

static uint64_t tagged_number(struct reader *reader, const char *tag)
{
	return mangled_eat(&reader->in, tag) ? base_62(reader) + 1 : 0;
}

/* Reads a part, or the earlier one that a back reference stands for. */
static void descend(struct reader *reader, part_fn *read)
{
	struct cursor *in = &reader->in;
	size_t here = in->pos;

	if (++reader->depth > MAX_MANGLED_DEPTH || ++reader->steps > MAX_STEPS || in->overrun) {
		cursor_fail(in);
	} else if (!mangled_eat(in, "B")) {
		read(reader);
	} else {
		uint64_t target = base_62(reader);
		struct cursor after = *in;

		if (target >= here || in->overrun) {
			cursor_fail(in);
		} else if (is_printing(reader)) {
			*in = cursor_at(in, target);
			descend(reader, read);
			*in = in->overrun ? *in : after;
		}
	}
	reader->depth--;
}

static size_t list(struct reader *reader, part_fn *read, const char *separator)
{
	size_t count = 0;

	while (mangled_more(&reader->in)) {
		put(reader, count++ ? separator : "");
		descend(reader, read);
	}
	return count;
}

static void identifier(struct reader *reader)
{
	struct cursor *in = &reader->in;
	bool encoded = mangled_eat(in, "u");
	uint64_t len;

	if (!mangled_next_in(in, 0, DIGITS))
		cursor_fail(in);
	len = mangled_eat(in, "0") ? 0 : mangled_number(in, DIGITS);
	mangled_eat(in, "_");
	if (!encoded || !is_printing(reader))
		put_bytes(reader, cursor_slice(in, len));
	else if (!punycode_decode(reader->out, cursor_slice(in, len)))
		cursor_fail(in);
}

static void lifetime(struct reader *reader, uint64_t index)
{
	uint64_t order = reader->lifetimes - index;

	if (index > reader->lifetimes)
		cursor_fail(&reader->in);
	put(reader, !index || order >= 26 ? "'_" : (char[]){ '\'', (char)('a' + order), 0 });
	if (index && order >= 26)
		put_number(reader, order);
}

static void argument(struct reader *reader)
{
	if (mangled_eat(&reader->in, "L"))
		lifetime(reader, base_62(reader));
	else
		descend(reader, mangled_eat(&reader->in, "K") ? constant : type);
}

static void nested_path(struct reader *reader, part_fn *outer)
{
	char space = (char)cursor_u8(&reader->in);
	uint64_t number;
	bool named;

	descend(reader, outer);
	number = tagged_number(reader, "s");
	named = mangled_peek(&reader->in, 0) != '0';
	if (space >= 'a') {
		put(reader, named ? "::" : "");
		identifier(reader);
		return;
	}
	put(reader, "::{");
	put(reader, space == 'C' ? "closure" : space == 'S' ? "shim" : (char[]){ space, 0 });
	put(reader, named ? ":" : "");
	identifier(reader);
	put(reader, "#");
	put_number(reader, number);
	put(reader, "}");
}

static void path(struct reader *reader, part_fn *self)
{
	char tag = (char)cursor_u8(&reader->in);
	bool silent = reader->silent;

	if (tag == 'C') {
		tagged_number(reader, "s");
		identifier(reader);
	} else if (tag == 'N') {
		nested_path(reader, self);
	} else if (tag == 'I') {
		descend(reader, self);
		put(reader, self == value_path ? "::<" : "<");
		list(reader, argument, ", ");
		put(reader, ">");
	} else if (tag == 'M' || tag == 'X' || tag == 'Y') {
		if (tag != 'Y') { /* where the impl stands is not shown */
			tagged_number(reader, "s");
			reader->silent = true;
			descend(reader, type_path);
			reader->silent = silent;
		}
		put(reader, "<");
		descend(reader, type);
		if (tag != 'M') {
			put(reader, " as ");
			descend(reader, type_path);
		}
		put(reader, ">");
	} else {
		cursor_fail(&reader->in);
	}
}

static void type_path(struct reader *reader)
{
	path(reader, type_path);
}

static void value_path(struct reader *reader)
{
	path(reader, value_path);
}

static void bind_lifetimes(struct reader *reader)
{
	uint64_t count = tagged_number(reader, "G");

	if (count > MAX_MANGLED_DEPTH)
		cursor_fail(&reader->in);
	for (uint64_t i = 0; i < count && !reader->in.overrun; i++) {
		put(reader, i ? ", " : "for<");
		reader->lifetimes++;
		lifetime(reader, 1);
	}
	put(reader, count ? "> " : "");
}

static void function_type(struct reader *reader)
{
	put(reader, mangled_eat(&reader->in, "U") ? "unsafe " : "");
	if (mangled_eat(&reader->in, "K")) {
		size_t start;

		put(reader, "extern \"");
		start = reader->out->len;
		if (mangled_eat(&reader->in, "C"))
			put(reader, "C");
		else
			identifier(reader);
		for (; start < reader->out->len; start++)
			if (reader->out->at[start] == '_')
				reader->out->at[start] = '-';
		put(reader, "\" ");
	}
	put(reader, "fn(");
	list(reader, type, ", ");
	put(reader, ")");
	if (mangled_eat(&reader->in, "u"))
		return;
	put(reader, " -> ");
	descend(reader, type);
}

/* Associated types go within the brackets of the trait's own arguments. */
static void dyn_trait(struct reader *reader)
{
	struct buffer *out = reader->out;

	descend(reader, type_path);
	while (mangled_eat(&reader->in, "p")) {
		bool reopens = is_printing(reader) && out->len && *vec_last(out) == '>';

		out->len -= reopens;
		put(reader, reopens ? ", " : "<");
		identifier(reader);
		put(reader, " = ");
		descend(reader, argument);
		put(reader, ">");
	}
}

static void dyn_type(struct reader *reader)
{
	uint64_t outside = reader->lifetimes, bound;

	put(reader, "dyn ");
	bind_lifetimes(reader);
	for (const char *separator = ""; mangled_more(&reader->in); separator = " + ") {
		put(reader, separator);
		dyn_trait(reader);
	}
	reader->lifetimes = outside;
	expect(reader, "L");
	bound = base_62(reader);
	if (!bound)
		return;
	put(reader, " + ");
	lifetime(reader, bound);
}

static void tuple(struct reader *reader, part_fn *read)
{
	put(reader, "(");
	put(reader, list(reader, read, ", ") == 1 ? ",)" : ")");
}

static void type(struct reader *reader)
{
	static const char *const basic[26] = { "i8",  "bool", "char",  "f64",	"str", "f32",
					       NULL,  "u8",   "isize", "usize", NULL,  "i32",
					       "u32", "i128", "u128",  "_",	NULL,  NULL,
					       "i16", "u16",  "()",    "...",	NULL,  "i64",
					       "u64", "!" };
	struct cursor *in = &reader->in;
	uint64_t outside = reader->lifetimes, bound;
	char tag;

	if (mangled_next_in(in, 0, "CNIMXY")) {
		type_path(reader);
		return;
	}
	tag = (char)cursor_u8(in);
	switch (tag) {
	case 'R':
	case 'Q':
		put(reader, "&");
		bound = mangled_eat(in, "L") ? base_62(reader) : 0;
		if (bound) {
			lifetime(reader, bound);
			put(reader, " ");
		}
		put(reader, tag == 'Q' ? "mut " : "");
		descend(reader, type);
		break;
	case 'P':
	case 'O':
		put(reader, tag == 'P' ? "*const " : "*mut ");
		descend(reader, type);
		break;
	case 'A':
	case 'S':
		put(reader, "[");
		descend(reader, type);
		if (tag == 'A') {
			put(reader, "; ");
			descend(reader, constant);
		}
		put(reader, "]");
		break;
	case 'T':
		tuple(reader, type);
		break;
	case 'F':
		bind_lifetimes(reader);
		function_type(reader);
		reader->lifetimes = outside;
		break;
	case 'D':
		dyn_type(reader);
		break;
	case 'W':
		descend(reader, type);
		put(reader, " is ");
		descend(reader, pattern);
		break;
	default:
		if (tag >= 'a' && tag <= 'z' && basic[tag - 'a'])
			put(reader, basic[tag - 'a']);
		else
			cursor_fail(in);
	}
}

static void pattern(struct reader *reader)
{
	if (mangled_eat(&reader->in, "R")) {
		descend(reader, constant);
		put(reader, "..=");
		descend(reader, constant);
	} else if (mangled_eat(&reader->in, "O")) {
		list(reader, pattern, " | ");
	} else {
		expect(reader, "N");
		put(reader, "!null");
	}
}

/* As Rust writes it between two of @quote. */
static void put_quoted(struct reader *reader, uint64_t code, char quote)
{
	static const char special[] = "\0\t\n\r\\", letters[] = "0tnr\\";
	const char *known = code <= '~' ? strchr(special + !!code, (int)code) : NULL;

	if (!is_printing(reader))
		return;
	if (known || code == (uint8_t)quote)
		buffer_printf(reader->out, "\\%c", known ? letters[known - special] : quote);
	else if (mangled_is_printable(code))
		text_character(reader->out, code);
	else
		buffer_printf(reader->out, "\\u{%" PRIx64 "}", code);
}

static void string(struct reader *reader)
{
	struct cursor digits = mangled_span(&reader->in, HEX_DIGITS);

	put(reader, "\"");
	while (cursor_left(&digits)) {
		struct cursor pair = cursor_slice(&digits, 2);
		uint8_t byte = mangled_number(&pair, HEX_DIGITS);

		if (byte > 0x7f) /* a part of a character, which is UTF-8 already */
			put_bytes(reader, cursor_over(&byte, 1));
		else
			put_quoted(reader, byte, '"');
	}
	put(reader, "\"");
	expect(reader, "_");
}

static void scalar(struct reader *reader, char tag)
{
	bool negative = mangled_eat(&reader->in, "n");
	struct cursor digits = mangled_span(&reader->in, HEX_DIGITS);
	uint64_t value = mangled_number(&digits, HEX_DIGITS);

	expect(reader, "_");
	put(reader, negative ? "-" : "");
	if (tag == 'b') {
		put(reader, value ? "true" : "false");
	} else if (tag == 'c') {
		put(reader, "'");
		put_quoted(reader, value, '\'');
		put(reader, "'");
	} else if (digits.size > 16) {
		put(reader, "0x");
		put_bytes(reader, digits);
	} else {
		put_number(reader, value);
	}
}

static void field(struct reader *reader)
{
	tagged_number(reader, "s");
	identifier(reader);
	put(reader, ": ");
	descend(reader, constant);
}

static void variant(struct reader *reader)
{
	descend(reader, value_path);
	if (mangled_eat(&reader->in, "T")) {
		put(reader, "(");
		list(reader, constant, ", ");
		put(reader, ")");
	} else if (mangled_eat(&reader->in, "S")) {
		put(reader, " { ");
		list(reader, field, ", ");
		put(reader, " }");
	} else {
		expect(reader, "U");
	}
}

static void constant(struct reader *reader)
{
	char tag = (char)cursor_u8(&reader->in);

	if (tag == 'p') {
		put(reader, "_");
	} else if (tag == 'e' || (tag == 'R' && mangled_eat(&reader->in, "e"))) {
		put(reader, tag == 'e' ? "*" : "");
		string(reader);
	} else if (tag == 'R' || tag == 'Q') {
		put(reader, tag == 'R' ? "&" : "&mut ");
		descend(reader, constant);
	} else if (tag == 'A') {
		put(reader, "[");
		list(reader, constant, ", ");
		put(reader, "]");
	} else if (tag == 'T') {
		tuple(reader, constant);
	} else if (tag == 'V') {
		variant(reader);
	} else if (tag && strchr("abchijlmnostxy", tag)) {
		scalar(reader, tag);
	} else {
		cursor_fail(&reader->in);
	}
}

bool demangle_rust_v0(struct buffer *out, const char *symbol)
{
	struct reader reader = { .out = out };

	if (!starts_with(symbol, "_R"))
		return false;
	reader.in = cursor_over(symbol + 2, strcspn(symbol + 2, ".$"));
	descend(&reader, value_path);
	reader.silent = true;
	if (cursor_left(&reader.in)) /* the crate that made the instance */
		descend(&reader, value_path);
	return !reader.in.overrun && !cursor_left(&reader.in);
}
