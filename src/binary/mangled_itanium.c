/*
 * The Itanium C++ ABI's scheme. A frame's name has no parameters, so template parameters occur only
 * in the signatures of enclosing functions, in constraints and in generic lambdas. They are never
 * resolved here: a signature that has one is spelled "(...)", and so is an expression that is not
 * a plain value. All of it is still parsed, because substitutions count through it.
 */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/dict.h"
#include "binary/mangled.h"

#define MAX_TEXTS (256 * MIB)
#define ELIDED "(...)"

/* A declarator goes between the halves of a function's or an array's type. */
struct type {
	const char *left, *right;
	const char *last; /* the last identifier, which names a class's constructors */
	bool dependent;
};

struct name {
	const char *text, *last;
	const char *qualifiers; /* a member function's */
	bool is_template, lacks_result;
	bool last_is_earlier; /* @last came from a substitution */
};

struct reader {
	struct cursor in;
	struct dict texts;
	VEC(struct type) substitutions;
	size_t parameters; /* how many template parameters have been met */
	int depth;
	bool misleads_library;
	char line[MAX_DEMANGLED + 2];
};

/*
 * What follows an operator's code in an expression: e an expression, t a type,
 * o an operator's code, a template arguments and * expressions up to an E, d a number.
 */
static const struct operator_kind {
	const char *code, *operands, *spelling;
} operators[] = {
	/* clang-format off */
	{ "aa", "ee", "&&" }, { "ad", "e", "&" }, { "an", "ee", "&" }, { "aN", "ee", "&=" },
	{ "aS", "ee", "=" }, { "at", "t", " alignof" }, { "aw", "e", " co_await" },
	{ "az", "e", " alignof" }, { "cc", "te", NULL }, { "cl", "*", "()" }, { "cm", "ee", "," },
	{ "co", "e", "~" }, { "cp", "*", NULL }, { "da", "e", " delete[]" }, { "dc", "te", NULL },
	{ "de", "e", "*" }, { "dl", "e", " delete" }, { "ds", "ee", ".*" }, { "dt", "ee", "." },
	{ "dv", "ee", "/" }, { "dV", "ee", "/=" }, { "dx", "ee", NULL }, { "dX", "eee", NULL },
	{ "eo", "ee", "^" }, { "eO", "ee", "^=" }, { "eq", "ee", "==" }, { "fl", "oe", NULL },
	{ "fL", "oee", NULL }, { "fr", "oe", NULL }, { "fR", "oee", NULL }, { "ge", "ee", ">=" },
	{ "gs", "e", NULL }, { "gt", "ee", ">" }, { "il", "*", NULL }, { "ix", "ee", "[]" },
	{ "le", "ee", "<=" }, { "ls", "ee", "<<" }, { "lS", "ee", "<<=" }, { "lt", "ee", "<" },
	{ "mc", "ted*", NULL }, { "mi", "ee", "-" }, { "mI", "ee", "-=" }, { "ml", "ee", "*" },
	{ "mL", "ee", "*=" }, { "mm", "de", "--" }, { "na", "", " new[]" }, { "ne", "ee", "!=" },
	{ "ng", "e", "-" }, { "nt", "e", "!" }, { "nw", "", " new" }, { "nx", "e", NULL },
	{ "oo", "ee", "||" }, { "or", "ee", "|" }, { "oR", "ee", "|=" }, { "pl", "ee", "+" },
	{ "pL", "ee", "+=" }, { "pm", "ee", "->*" }, { "pp", "de", "++" }, { "ps", "e", "+" },
	{ "pt", "ee", "->" }, { "qu", "eee", "?" }, { "rc", "te", NULL }, { "rm", "ee", "%" },
	{ "rM", "ee", "%=" }, { "rs", "ee", ">>" }, { "rS", "ee", ">>=" }, { "sc", "te", NULL },
	{ "so", "ted*", NULL }, { "sp", "e", NULL }, { "sP", "a", NULL }, { "ss", "ee", "<=>" },
	{ "st", "t", " sizeof" }, { "sz", "e", " sizeof" }, { "sZ", "e", NULL }, { "te", "e", NULL },
	{ "ti", "t", NULL }, { "tr", "", NULL }, { "tw", "e", NULL },
	/* clang-format on */
};

static struct type read_type(struct reader *reader);
static struct name read_name(struct reader *reader);
static const char *read_expression(struct reader *reader);
static const char *read_encoding(struct reader *reader, bool with_parameters);
static const char *read_arguments(struct reader *reader);

static const char *fail(struct reader *reader)
{
	cursor_fail(&reader->in);
	return "";
}

static bool eat(struct reader *reader, const char *text)
{
	return mangled_eat(&reader->in, text);
}

static bool next_in(const struct reader *reader, const char *set)
{
	return mangled_next_in(&reader->in, 0, set);
}

static bool next_pair(const struct reader *reader, const char *first, const char *second)
{
	return next_in(reader, first) && mangled_next_in(&reader->in, 1, second);
}

static void expect(struct reader *reader, const char *text)
{
	if (!eat(reader, text))
		fail(reader);
}

/* Lower @reader->depth again in any case. */
static bool enter(struct reader *reader)
{
	if (++reader->depth > MAX_MANGLED_DEPTH)
		fail(reader);
	return !reader->in.overrun;
}

static printf_like(2, 3) const char *text(struct reader *reader, const char *format, ...)
{
	uint32_t id = DICT_NONE;
	va_list args;
	int len;

	va_start(args, format);
	len = vsnprintf(reader->line, sizeof(reader->line), format, args);
	va_end(args);
	if (len >= 0 && dict_bytes(&reader->texts) < MAX_TEXTS)
		id = dict_add(&reader->texts, reader->line, strlen(reader->line));
	return id == DICT_NONE ? fail(reader) : dict_key(&reader->texts, id);
}

static const char *text_of(struct reader *reader, struct cursor bytes)
{
	return text(reader, "%.*s", (int)MIN(bytes.size, sizeof(reader->line)), bytes.data);
}

static char last_of(const char *string)
{
	return *(*string ? string + strlen(string) - 1 : string);
}

static const char *joined(struct reader *reader, const char *list, const char *item)
{
	if (!*item || strlen(list) > MAX_DEMANGLED)
		return list;
	return *list ? text(reader, "%s, %s", list, item) : item;
}

static struct type plain(const char *name)
{
	return (struct type){ name, "", "", false };
}

static const char *read_type_text(struct reader *reader)
{
	struct type type = read_type(reader);

	return *type.right ? text(reader, "%s%s%s", type.left, *type.right == ')' ? "" : " ",
				  type.right) :
			     type.left;
}

/* @mark is what @reader->parameters was where the type began. */
static struct type remember(struct reader *reader, struct type type, size_t mark)
{
	type.dependent = reader->parameters != mark;
	if (!vec_push(&reader->substitutions, type))
		fail(reader);
	return type;
}

/* "_" is 0, and "0_" is 1. */
static uint64_t read_index(struct reader *reader, const char *digits)
{
	uint64_t index = next_in(reader, digits) ? mangled_number(&reader->in, digits) + 1 : 0;

	expect(reader, "_");
	return index;
}

static const char *read_identifier(struct reader *reader)
{
	uint64_t len = mangled_number(&reader->in, DIGITS);
	const char *name = len ? text_of(reader, cursor_slice(&reader->in, len)) : fail(reader);

	return starts_with(name, "_GLOBAL__N") ? "(anonymous namespace)" : name;
}

static struct type read_substitution(struct reader *reader)
{
	static const char codes[] = "absiod";
	static const char *const standard[][2] = {
		{ "std::allocator", "allocator" },   { "std::basic_string", "basic_string" },
		{ "std::string", "basic_string" },   { "std::istream", "basic_istream" },
		{ "std::ostream", "basic_ostream" }, { "std::iostream", "basic_iostream" },
	};
	uint64_t index;

	expect(reader, "S");
	if (next_in(reader, codes)) {
		index = strchr(codes, cursor_u8(&reader->in)) - codes;
		return (struct type){ standard[index][0], "", standard[index][1], false };
	}
	index = read_index(reader, DIGITS UPPER_CASE);
	if (index >= reader->substitutions.len)
		return plain(fail(reader));
	reader->parameters += reader->substitutions.at[index].dependent;
	return reader->substitutions.at[index];
}

static const char *read_template_parameter(struct reader *reader)
{
	expect(reader, "T");
	if (eat(reader, "L"))
		read_index(reader, DIGITS);
	reader->parameters++;
	return text(reader, "auto:%" PRIu64, read_index(reader, DIGITS) + 1);
}

/* Constraints and the declarations of template parameters are no part of what is shown. */
static void skip_constraint(struct reader *reader)
{
	size_t mark = reader->parameters;

	if (eat(reader, "Q"))
		read_expression(reader);
	reader->parameters = mark;
}

static void skip_declarations(struct reader *reader)
{
	size_t mark = reader->parameters;

	for (bool deep = !enter(reader); !deep && next_pair(reader, "T", "yknpt");) {
		cursor_u8(&reader->in);
		if (eat(reader, "k")) {
			read_name(reader);
		} else if (eat(reader, "n")) {
			read_type(reader);
		} else if (cursor_u8(&reader->in) == 't') {
			skip_declarations(reader);
			skip_constraint(reader);
			expect(reader, "E");
		}
	}
	reader->depth--;
	reader->parameters = mark;
}

static const char *read_argument(struct reader *reader)
{
	const char *argument;

	skip_declarations(reader);
	if (eat(reader, "J") || eat(reader, "I"))
		return read_arguments(reader);
	if (next_in(reader, "L"))
		return read_expression(reader);
	if (!eat(reader, "X"))
		return read_type_text(reader);
	argument = read_expression(reader);
	expect(reader, "E");
	return argument;
}

static const char *read_arguments(struct reader *reader)
{
	const char *list = "";

	for (enter(reader); mangled_more(&reader->in); skip_constraint(reader))
		list = joined(reader, list, read_argument(reader));
	reader->depth--;
	return list;
}

/* @name, with the template arguments that may come next. */
static const char *instance_of(struct reader *reader, const char *name)
{
	const char *list;

	if (!eat(reader, "I"))
		return name;
	list = read_arguments(reader);
	return text(reader, "%s%s<%s%s>", name, last_of(name) == '<' ? " " : "", list,
		    last_of(list) == '>' ? " " : "");
}

/* Up to what can end a function's type or a whole symbol. */
static const char *read_parameters(struct reader *reader)
{
	const char *list = "";

	while (cursor_left(&reader->in) && !next_in(reader, "EQ._") &&
	       !next_pair(reader, "RO", "E"))
		list = joined(reader, list, read_type_text(reader));
	skip_constraint(reader);
	return text(reader, "(%s)", strcmp(list, "void") ? list : "");
}

static const struct operator_kind *read_operator_code(struct reader *reader)
{
	for (size_t i = 0; i < COUNT_OF(operators); i++)
		if (eat(reader, operators[i].code))
			return &operators[i];
	return NULL;
}

static const char *read_operator(struct reader *reader)
{
	size_t mark = reader->parameters;
	const struct operator_kind *kind;

	if (eat(reader, "cv")) {
		/* Template arguments after the type are the operator's own. */
		if (!next_in(reader, "T"))
			return text(reader, "operator %s", read_type_text(reader));
		remember(reader, plain(read_template_parameter(reader)), mark);
		return "operator auto";
	}
	if (eat(reader, "li"))
		return text(reader, "operator\"\" %s", read_identifier(reader));
	if (next_pair(reader, "v", DIGITS) && cursor_bytes(&reader->in, 2))
		return text(reader, "operator %s", read_identifier(reader));
	kind = read_operator_code(reader);
	return kind && kind->spelling ? text(reader, "operator%s", kind->spelling) : fail(reader);
}

static const char *read_unnamed(struct reader *reader)
{
	size_t mark = reader->parameters;
	const char *what = "unnamed type";

	if (eat(reader, "Ul")) {
		skip_declarations(reader);
		skip_constraint(reader);
		what = text(reader, "lambda%s", read_parameters(reader));
		expect(reader, "E");
		reader->parameters = mark;
	} else if (eat(reader, "Ub")) {
		what = "block";
	} else {
		expect(reader, "Ut");
	}
	return text(reader, "{%s#%" PRIu64 "}", what, read_index(reader, DIGITS) + 1);
}

static const char *read_structor(struct reader *reader, const struct name *owner)
{
	bool destroys = cursor_u8(&reader->in) == 'D', inherits = eat(reader, "I");

	if (!next_in(reader, DIGITS))
		return fail(reader);
	cursor_u8(&reader->in);
	if (inherits)
		read_type(reader);
	reader->misleads_library |= inherits || owner->last_is_earlier;
	return text(reader, "%s%s", destroys ? "~" : "", owner->last);
}

/* @module, with the parts of its name that come next. It begins with an @. */
static const char *read_module(struct reader *reader, const char *module)
{
	while (eat(reader, "W")) {
		const char *separator = eat(reader, "P") ? ":" : *module ? "." : "@";

		module = text(reader, "%s%s%s", module, separator, read_identifier(reader));
		remember(reader, plain(module), reader->parameters);
	}
	return module;
}

/* Appends one component to @name. It belongs to @module, or to one that is named before it. */
static void read_unqualified(struct reader *reader, struct name *name, const char *module)
{
	const char *part = "";

	module = read_module(reader, module);
	eat(reader, "F"); /* a constrained friend */
	eat(reader, "L"); /* internal linkage */
	name->is_template = false;
	name->lacks_result = next_in(reader, "CD") || next_pair(reader, "c", "v");
	if (next_in(reader, DIGITS)) {
		part = name->last = read_identifier(reader);
		name->last_is_earlier = false;
	} else if (next_in(reader, "U")) {
		part = read_unnamed(reader);
	} else if (eat(reader, "DC")) {
		while (mangled_more(&reader->in))
			part = joined(reader, part, read_identifier(reader));
		part = text(reader, "[%s]", part);
	} else {
		part = next_in(reader, "CD") ? read_structor(reader, name) : read_operator(reader);
	}
	part = text(reader, "%s%s%s%s", name->text, *name->text ? "::" : "", part, module);
	while (eat(reader, "B"))
		part = text(reader, "%s[abi:%s]", part, read_identifier(reader));
	name->text = part;
}

static const char *read_qualifiers(struct reader *reader)
{
	bool restricted = eat(reader, "r"), is_volatile = eat(reader, "V"),
	     constant = eat(reader, "K");

	return text(reader, "%s%s%s", constant ? " const" : "", is_volatile ? " volatile" : "",
		    restricted ? " restrict" : "");
}

static const char *read_reference_qualifier(struct reader *reader)
{
	return eat(reader, "R") ? " &" : eat(reader, "O") ? " &&" : "";
}

/* Reads one step of a name. False if what it has become is a substitution already. */
static bool read_component(struct reader *reader, struct name *name)
{
	struct type earlier;

	if (next_in(reader, "I") && *name->text) {
		name->text = instance_of(reader, name->text);
		name->is_template = true;
	} else if (eat(reader, "St")) {
		name->text = "std";
		return false;
	} else if (next_in(reader, "S")) {
		name->last_is_earlier = !next_pair(reader, "S", LOWER_CASE);
		earlier = read_substitution(reader);
		if (*earlier.left == '@') {
			read_unqualified(reader, name, earlier.left);
			return true;
		}
		name->text = earlier.left;
		name->last = earlier.last;
		return false;
	} else if (next_in(reader, "T")) {
		name->text = read_template_parameter(reader);
	} else if (next_pair(reader, "D", "tT")) {
		name->text = read_type_text(reader);
		return false;
	} else {
		read_unqualified(reader, name, "");
	}
	return true;
}

static void remember_name(struct reader *reader, const struct name *name, size_t mark)
{
	remember(reader, (struct type){ name->text, "", name->last, false }, mark);
}

static void read_nested(struct reader *reader, struct name *name)
{
	size_t mark = reader->parameters;

	eat(reader, "H"); /* an explicit object parameter */
	name->qualifiers = read_qualifiers(reader);
	name->qualifiers = text(reader, "%s%s", name->qualifiers, read_reference_qualifier(reader));
	while (mangled_more(&reader->in)) {
		if (read_component(reader, name) && !next_in(reader, "E"))
			remember_name(reader, name, mark);
		eat(reader, "M"); /* a lambda in a member's initializer follows */
	}
}

static void read_local(struct reader *reader, struct name *name)
{
	size_t mark = reader->parameters;
	const char *function = read_encoding(reader, true);
	size_t first;

	reader->parameters = mark;
	expect(reader, "E");
	if (eat(reader, "d"))
		function = text(reader, "%s::{default arg#%" PRIu64 "}", function,
				read_index(reader, DIGITS) + 1);
	first = reader->substitutions.len;
	if (eat(reader, "s"))
		name->text = "string literal";
	else
		*name = read_name(reader);
	/* The entity's own prefixes stand within the function too. */
	for (size_t i = first; i < reader->substitutions.len; i++) {
		struct type *prefix = &reader->substitutions.at[i];

		if (starts_with(name->text, prefix->left))
			prefix->left = text(reader, "%s::%s", function, prefix->left);
	}
	name->text = text(reader, "%s::%s", function, name->text);
	if (next_pair(reader, "_", DIGITS))
		cursor_bytes(&reader->in, 2);
	else if (next_pair(reader, "_", "_") && mangled_next_in(&reader->in, 2, DIGITS) &&
		 eat(reader, "__"))
		read_index(reader, DIGITS);
}

static void read_unscoped(struct reader *reader, struct name *name)
{
	size_t mark = reader->parameters;
	bool is_new;

	if (eat(reader, "St"))
		name->text = "std";
	is_new = read_component(reader, name);
	if (!next_in(reader, "I"))
		return;
	if (is_new)
		remember_name(reader, name, mark);
	read_component(reader, name);
}

static struct name read_name(struct reader *reader)
{
	struct name name = { .text = "", .last = "", .qualifiers = "" };

	if (!enter(reader))
		fail(reader);
	else if (eat(reader, "N"))
		read_nested(reader, &name);
	else if (eat(reader, "Z"))
		read_local(reader, &name);
	else
		read_unscoped(reader, &name);
	reader->depth--;
	return name;
}

/* NULL if none comes next. */
static const char *read_builtin(struct reader *reader)
{
	static const char *const builtins[][2] = {
		/* clang-format off */
		{ "a", "signed char" }, { "b", "bool" }, { "c", "char" }, { "d", "double" },
		{ "e", "long double" }, { "f", "float" }, { "g", "__float128" },
		{ "h", "unsigned char" }, { "i", "int" }, { "j", "unsigned int" }, { "l", "long" },
		{ "m", "unsigned long" }, { "n", "__int128" }, { "o", "unsigned __int128" },
		{ "s", "short" }, { "t", "unsigned short" }, { "v", "void" }, { "w", "wchar_t" },
		{ "x", "long long" }, { "y", "unsigned long long" }, { "z", "..." }, { "Da", "auto" },
		{ "Dc", "decltype(auto)" }, { "Dd", "decimal64" }, { "De", "decimal128" },
		{ "Df", "decimal32" }, { "Dh", "half" }, { "Di", "char32_t" }, { "Ds", "char16_t" },
		{ "Dn", "decltype(nullptr)" }, { "Du", "char8_t" }, { "DF16b", "std::bfloat16_t" },
		/* clang-format on */
	};
	const char *width;

	for (size_t i = 0; i < COUNT_OF(builtins); i++)
		if (eat(reader, builtins[i][0]))
			return builtins[i][1];
	if (!eat(reader, "DF"))
		return NULL;
	width = text_of(reader, mangled_span(&reader->in, DIGITS));
	return text(reader, "_Float%s%s", width, cursor_u8(&reader->in) == 'x' ? "x" : "");
}

/* Of an array, a vector or an integer. */
static const char *read_size(struct reader *reader)
{
	const char *size = next_in(reader, DIGITS "_") ?
				   text_of(reader, mangled_span(&reader->in, DIGITS)) :
				   read_expression(reader);

	expect(reader, "_");
	return size;
}

static bool is_function_next(const struct reader *reader)
{
	return next_in(reader, "F") || next_pair(reader, "D", "oOwx");
}

static struct type read_function_type(struct reader *reader, const char *qualifiers)
{
	bool never_throws = eat(reader, "Do");
	const char *parameters;
	struct type type;

	if (eat(reader, "DO") || eat(reader, "Dw"))
		while (mangled_more(&reader->in))
			next_in(reader, "L" LOWER_CASE) ? read_expression(reader) :
							  read_type_text(reader);
	eat(reader, "Dx");
	expect(reader, "F");
	eat(reader, "Y");
	type = read_type(reader);
	parameters = read_parameters(reader);
	type.right = text(reader, "%s%s%s%s%s", parameters, never_throws ? " noexcept" : "",
			  qualifiers, read_reference_qualifier(reader), type.right);
	expect(reader, "E");
	return type;
}

static struct type point_to(struct reader *reader, struct type type, const char *mark)
{
	if (!*type.right || *type.right == ')') {
		type.left = text(reader, "%s%s%s", type.left, strchr(mark, ':') ? " " : "", mark);
		return type;
	}
	type.left = text(reader, "%s (%s", type.left, mark);
	type.right = text(reader, ")%s%s", *type.right == '[' ? " " : "", type.right);
	return type;
}

static struct type read_qualified(struct reader *reader)
{
	const char *qualifiers = "";
	struct type type;

	while (eat(reader, "U"))
		qualifiers = text(reader, " %s%s", instance_of(reader, read_identifier(reader)),
				  qualifiers);
	qualifiers = text(reader, "%s%s", read_qualifiers(reader), qualifiers);
	if (is_function_next(reader))
		return read_function_type(reader, qualifiers);
	type = read_type(reader);
	type.left = text(reader, "%s%s", type.left, qualifiers);
	return type;
}

/* The types whose code begins with a D. */
static const char *read_extended(struct reader *reader)
{
	char tag = (char)cursor_u8(&reader->in);
	const char *part;

	switch (tag) {
	case 'p':
		return text(reader, "%s...", read_type_text(reader));
	case 't':
	case 'T':
		part = read_expression(reader);
		expect(reader, "E");
		return text(reader, "decltype (%s)", part);
	case 'v':
		eat(reader, "_");
		part = read_size(reader);
		return text(reader, "%s __vector(%s)", read_type_text(reader), part);
	case 'B':
	case 'U':
		return text(reader, "%s_BitInt(%s)", tag == 'U' ? "unsigned " : "",
			    read_size(reader));
	case 'k':
	case 'K':
		return text(reader, "%s %s", read_name(reader).text,
			    tag == 'k' ? "auto" : "decltype(auto)");
	default:
		return fail(reader);
	}
}

/* Any type that becomes a new substitution. */
static struct type read_compound(struct reader *reader)
{
	size_t mark = reader->parameters;
	const char *part;
	struct name name;
	struct type type;

	if (next_in(reader, "rVK") || next_pair(reader, "U", DIGITS))
		return read_qualified(reader);
	if (is_function_next(reader))
		return read_function_type(reader, "");
	if (next_in(reader, "PROCG")) {
		part = eat(reader, "P")		     ? "*" :
		       eat(reader, "R")		     ? "&" :
		       eat(reader, "O")		     ? "&&" :
		       cursor_u8(&reader->in) == 'C' ? " _Complex" :
						       " _Imaginary";
		return point_to(reader, read_type(reader), part);
	}
	if (eat(reader, "M")) {
		part = text(reader, "%s::*", read_type_text(reader));
		return point_to(reader, read_type(reader), part);
	}
	if (eat(reader, "A")) {
		part = read_size(reader);
		type = read_type(reader);
		type.right = text(reader, "[%s]%s", part, type.right);
		return type;
	}
	if (eat(reader, "D"))
		return plain(read_extended(reader));
	if (eat(reader, "u"))
		return plain(instance_of(reader, read_identifier(reader)));
	if (next_pair(reader, "T", "sue")) {
		cursor_bytes(&reader->in, 2);
	} else if (next_in(reader, "T")) {
		part = read_template_parameter(reader);
		if (next_in(reader, "I"))
			remember(reader, plain(part), mark);
		return plain(instance_of(reader, part));
	}
	name = read_name(reader);
	return (struct type){ name.text, "", name.last, false };
}

static struct type read_type(struct reader *reader)
{
	const char *builtin = read_builtin(reader);
	size_t mark = reader->parameters;
	struct cursor start = reader->in;
	struct type type = plain("");

	if (builtin)
		return plain(builtin);
	if (next_in(reader, "S") && !next_pair(reader, "S", "t")) {
		type = read_substitution(reader);
		if (reader->in.overrun || (!next_in(reader, "I") && *type.left != '@'))
			return type;
		reader->in = start;
	}
	if (enter(reader))
		type = remember(reader, read_compound(reader), mark);
	reader->depth--;
	return type;
}

static const char *read_literal(struct reader *reader)
{
	static const char codes[] = "ijlmxy";
	static const char *const suffixes[] = { "", "u", "l", "ul", "ll", "ull" };
	const char *suffix = NULL, *type, *value, *sign;

	if (eat(reader, "_Z") || eat(reader, "Z"))
		return read_encoding(reader, false);
	if (next_in(reader, codes))
		suffix = suffixes[strchr(codes, mangled_peek(&reader->in, 0)) - codes];
	type = read_type_text(reader);
	sign = eat(reader, "n") ? "-" : "";
	value = text_of(reader, mangled_span(&reader->in, DIGITS "abcdef_"));
	if (suffix)
		return text(reader, "%s%s%s", sign, value, suffix);
	if (!strcmp(type, "bool"))
		return *value == '0' ? "false" : "true";
	if (!strcmp(type, "float") || !strcmp(type, "double")) /* its bits, in hex */
		return text(reader, "(%s)[%s]", type, value);
	return *value ? text(reader, "(%s)%s%s", type, sign, value) : type;
}

static void skip_simple_name(struct reader *reader)
{
	if (eat(reader, "dn") && !next_in(reader, DIGITS))
		read_type(reader);
	else if (eat(reader, "on") || !next_in(reader, DIGITS))
		instance_of(reader, read_operator(reader));
	else
		instance_of(reader, read_identifier(reader));
}

static void skip_scoped_name(struct reader *reader)
{
	bool nested = eat(reader, "N"), has_type = nested || !next_in(reader, DIGITS);

	if (has_type)
		instance_of(reader, read_type_text(reader));
	while ((nested || !has_type) && mangled_more(&reader->in))
		skip_simple_name(reader);
	skip_simple_name(reader);
}

static const char *read_expressions(struct reader *reader)
{
	const char *list = "";

	while (mangled_more(&reader->in))
		list = joined(reader, list, read_expression(reader));
	return list;
}

static void skip_requirements(struct reader *reader)
{
	while (mangled_more(&reader->in)) {
		if (eat(reader, "T")) {
			read_type(reader);
		} else if (next_in(reader, "Q")) {
			skip_constraint(reader);
		} else {
			expect(reader, "X");
			read_expression(reader);
			eat(reader, "N");
			if (eat(reader, "R"))
				read_name(reader);
		}
	}
}

static void skip_operands(struct reader *reader, const char *operands)
{
	for (; *operands; operands++) {
		if (*operands == 'e')
			read_expression(reader);
		else if (*operands == 't')
			read_type(reader);
		else if (*operands == 'o')
			cursor_bytes(&reader->in, 2);
		else if (*operands == 'a')
			read_arguments(reader);
		else if (*operands == '*')
			read_expressions(reader);
		else /* an offset before the end of a subobject, or the mark of a prefix ++ */
			mangled_span(&reader->in, operands[1] == '*' ? DIGITS "np_" : "_");
	}
}

static void skip_new(struct reader *reader)
{
	while (!reader->in.overrun && !eat(reader, "_"))
		read_expression(reader);
	read_type(reader);
	if (next_pair(reader, "i", "l"))
		read_expression(reader);
	else if (eat(reader, "pi") || next_in(reader, "E"))
		read_expressions(reader);
	else
		fail(reader);
}

static void skip_operation(struct reader *reader)
{
	const struct operator_kind *kind;

	if (eat(reader, "fpT"))
		return;
	if (eat(reader, "fp") ||
	    (next_pair(reader, "f", "L") && mangled_next_in(&reader->in, 2, DIGITS))) {
		mangled_span(&reader->in, "fLprVK" DIGITS); /* a function's parameter */
		expect(reader, "_");
	} else if (eat(reader, "sr")) {
		skip_scoped_name(reader);
	} else if (next_in(reader, DIGITS) || next_pair(reader, "od", "n")) {
		skip_simple_name(reader);
	} else if (eat(reader, "cv")) {
		read_type(reader);
		skip_operands(reader, eat(reader, "_") ? "*" : "e");
	} else if (eat(reader, "nw") || eat(reader, "na")) {
		skip_new(reader);
	} else if (eat(reader, "rQ")) {
		read_parameters(reader);
		expect(reader, "_");
		skip_requirements(reader);
	} else if (eat(reader, "rq")) {
		skip_requirements(reader);
	} else if (eat(reader, "u")) {
		read_identifier(reader);
		read_arguments(reader);
	} else {
		kind = read_operator_code(reader);
		skip_operands(reader, kind ? kind->operands : fail(reader));
	}
}

static const char *read_expression(struct reader *reader)
{
	const char *value = ELIDED;

	if (!enter(reader)) {
		value = "";
	} else if (eat(reader, "L")) {
		value = read_literal(reader);
		expect(reader, "E");
	} else if (next_in(reader, "T")) {
		value = instance_of(reader, read_template_parameter(reader));
	} else if (eat(reader, "ad")) {
		value = text(reader, "&%s", read_expression(reader));
	} else if (eat(reader, "tl")) {
		value = read_type_text(reader);
		value = text(reader, "%s{%s}", value, read_expressions(reader));
	} else if (eat(reader, "di")) {
		value = read_identifier(reader);
		value = text(reader, ".%s=%s", value, read_expression(reader));
	} else {
		skip_operation(reader);
	}
	reader->depth--;
	return value;
}

static void skip_call_offset(struct reader *reader)
{
	for (int count = cursor_u8(&reader->in) == 'v' ? 2 : 1; count; count--) {
		mangled_span(&reader->in, "n" DIGITS);
		expect(reader, "_");
	}
}

/* Those of the special names that are code. */
static const char *read_special(struct reader *reader)
{
	const char *kind;

	if (eat(reader, "TH"))
		return text(reader, "TLS init function for %s", read_name(reader).text);
	if (eat(reader, "TW"))
		return text(reader, "TLS wrapper function for %s", read_name(reader).text);
	if (eat(reader, "TA"))
		return text(reader, "template parameter object for %s", read_argument(reader));
	if (eat(reader, "GI")) {
		kind = read_module(reader, "");
		return *kind ? text(reader, "initializer for module %s", kind + 1) : fail(reader);
	}
	if (eat(reader, "GTt")) {
		kind = "transaction clone for";
	} else if (eat(reader, "Tc")) {
		kind = "covariant return thunk to";
		skip_call_offset(reader);
		skip_call_offset(reader);
	} else if (next_pair(reader, "T", "hv") && eat(reader, "T")) {
		kind = next_in(reader, "h") ? "non-virtual thunk to" : "virtual thunk to";
		skip_call_offset(reader);
	} else {
		return fail(reader);
	}
	return text(reader, "%s %s", kind, read_encoding(reader, true));
}

static const char *read_function(struct reader *reader, bool with_parameters)
{
	struct name name = read_name(reader);
	const char *parameters;
	size_t mark;

	/* What follows the outermost name changes nothing in it. */
	if (reader->depth == 1 || !cursor_left(&reader->in) || next_in(reader, "E."))
		return name.text;
	if (eat(reader, "Ua9enable_ifI"))
		read_arguments(reader);
	if (name.is_template && !name.lacks_result)
		read_type(reader);
	mark = reader->parameters;
	parameters = read_parameters(reader);
	return with_parameters ?
		       text(reader, "%s%s%s", name.text,
			    reader->parameters == mark ? parameters : ELIDED, name.qualifiers) :
		       name.text;
}

static const char *read_encoding(struct reader *reader, bool with_parameters)
{
	const char *encoding = "";

	if (enter(reader))
		encoding = next_in(reader, "TG") ? read_special(reader) :
						   read_function(reader, with_parameters);
	reader->depth--;
	return encoding;
}

static bool read_symbol(struct buffer *out, const char *symbol, bool only_misleading)
{
	struct reader reader = { .in = cursor_over(symbol, strlen(symbol)) };

	if (eat(&reader, "___Z") && strstr(symbol, "_block_invoke"))
		buffer_text(out, "invocation function for block in ");
	else
		expect(&reader, "_Z");
	buffer_text(out, read_encoding(&reader, false));
	dict_free(&reader.texts);
	vec_free(&reader.substitutions);
	return !reader.in.overrun && (reader.misleads_library || !only_misleading);
}

bool demangle_itanium(struct buffer *out, const char *symbol)
{
	return read_symbol(out, symbol, false);
}

bool demangle_itanium_misread(struct buffer *out, const char *symbol)
{
	static const char *const codes[] = { "C1", "C2", "C4", "CI", "D0", "D1", "D2", "D4" };

	for (size_t i = 0; i < COUNT_OF(codes); i++)
		if (strstr(symbol, codes[i]))
			return read_symbol(out, symbol, true);
	return false;
}
