/* A method's name from its assembly's metadata, as in "Shop.Shelf<T>.Put<U>(T, U[], int)". */
#include "runtime/dotnet/spelling.h"

#define NAME_BYTES 512
#define SIGNATURE_BYTES 512
#define MAX_NESTING 16
#define MAX_PARAMETERS 64 /* generic ones, or the dimensions of an array */
#define GENERIC_SIGNATURE 0x10

/* From section II.23.1.16. */
enum element {
	ELEMENT_POINTER = 0x0f,
	ELEMENT_REFERENCE,
	ELEMENT_STRUCT,
	ELEMENT_CLASS,
	ELEMENT_TYPE_PARAMETER,
	ELEMENT_ARRAY,
	ELEMENT_INSTANCE,
	ELEMENT_FUNCTION = 0x1b,
	ELEMENT_VECTOR = 0x1d,
	ELEMENT_METHOD_PARAMETER,
	ELEMENT_REQUIRED_MODIFIER,
	ELEMENT_OPTIONAL_MODIFIER,
};

static const char *const keywords[] = {
	NULL,
	"void",
	"bool",
	"char",
	"sbyte",
	"byte",
	"short",
	"ushort",
	"int",
	"uint",
	"long",
	"ulong",
	"float",
	"double",
	"string",
	[0x16] = "TypedReference",
	[0x18] = "nint",
	"nuint",
	[0x1c] = "object",
};

struct spelling {
	const struct metadata *metadata;
	struct buffer *out;
	uint32_t type, method;
	struct cursor signature;
	int depth;
};

/* Cuts off a suffix such as "`2", and gives that number of generic parameters. */
static uint32_t take_arity(char *name)
{
	char *mark = strrchr(name, '`');
	uint32_t arity = mark ? strtoul(mark + 1, NULL, 10) : 0;

	if (arity)
		*mark = '\0';
	return MIN(arity, MAX_PARAMETERS);
}

/* An async method or an iterator runs in a class such as "<Serve>d__12", which becomes "Serve". */
static const char *unwrap_state_machine(char *name)
{
	char *end = strrchr(name, '>');

	if (*name != '<' || !end || end == name + 1 || end[1] != 'd' ||
	    (end[2] && !starts_with(end + 2, "__")))
		return name;
	*end = '\0';
	return name + 1;
}

/* The owners of generic parameters. */
static uint32_t of_type(uint32_t type)
{
	return 2 * type;
}

static uint32_t of_method(uint32_t method)
{
	return 2 * method + 1;
}

static uint32_t count_parameters(const struct metadata *metadata, uint32_t owner, uint32_t *before)
{
	*before = metadata_search(metadata, METADATA_GENERIC_PARAMETER, PARAMETER_OWNER, owner - 1);
	return metadata_search(metadata, METADATA_GENERIC_PARAMETER, PARAMETER_OWNER, owner) -
	       *before;
}

static void add_parameter(const struct spelling *spelling, uint32_t row)
{
	const struct metadata *metadata = spelling->metadata;
	uint32_t index = metadata_cell(metadata, METADATA_GENERIC_PARAMETER, row, PARAMETER_NAME);
	char name[NAME_BYTES];

	buffer_text(spelling->out, metadata_string(metadata, index, name, sizeof(name)));
}

/* Only the last @most: a nested class repeats those of the classes around it. */
static void add_parameters(const struct spelling *spelling, uint32_t owner, uint32_t most)
{
	uint32_t before, count = most ? count_parameters(spelling->metadata, owner, &before) : 0;

	for (uint32_t left = MIN(count, most); left; left--) {
		buffer_text(spelling->out, left == MIN(count, most) ? "<" : ", ");
		add_parameter(spelling, before + count + 1 - left);
		buffer_text(spelling->out, left == 1 ? ">" : "");
	}
}

static bool add_class(const struct spelling *spelling, uint32_t type, int depth)
{
	const struct metadata *metadata = spelling->metadata;
	uint32_t row = metadata_search(metadata, METADATA_NESTING, NESTING_INNER, type), arity;
	char name[NAME_BYTES];

	if (depth > MAX_NESTING)
		return false;
	if (row && metadata_cell(metadata, METADATA_NESTING, row, NESTING_INNER) == type &&
	    !add_class(spelling, metadata_cell(metadata, METADATA_NESTING, row, NESTING_OUTER),
		       depth + 1))
		return false;
	if (*metadata_string(metadata, metadata_cell(metadata, METADATA_TYPE, type, TYPE_NAMESPACE),
			     name, sizeof(name)))
		buffer_printf(spelling->out, "%s.", name);
	metadata_string(metadata, metadata_cell(metadata, METADATA_TYPE, type, TYPE_NAME), name,
			sizeof(name));
	arity = take_arity(name);
	buffer_text(spelling->out, unwrap_state_machine(name));
	add_parameters(spelling, of_type(type), arity);
	buffer_byte(spelling->out, '.');
	return *name;
}

/* A parameter's class goes without its namespace, as in .NET's own stack traces. */
static void add_short_class(struct spelling *spelling)
{
	uint32_t coded = blob_unsigned(&spelling->signature);
	enum metadata_table table = coded % 4 ? METADATA_TYPE_REF : METADATA_TYPE;
	uint32_t index = metadata_cell(spelling->metadata, table, coded / 4, TYPE_NAME);
	char name[NAME_BYTES];

	take_arity(metadata_string(spelling->metadata, index, name, sizeof(name)));
	buffer_text(spelling->out, name);
	if (coded % 4 > 1 || !*name)
		cursor_fail(&spelling->signature);
}

static void add_variable(struct spelling *spelling, uint32_t owner)
{
	uint32_t number = blob_unsigned(&spelling->signature), before;

	if (number < count_parameters(spelling->metadata, owner, &before))
		add_parameter(spelling, before + number + 1);
	else
		cursor_fail(&spelling->signature);
}

static void add_dimensions(struct spelling *spelling)
{
	struct cursor *signature = &spelling->signature;
	uint32_t rank = blob_unsigned(signature);

	buffer_byte(spelling->out, '[');
	for (uint32_t i = 1; i < MIN(rank, MAX_PARAMETERS); i++)
		buffer_byte(spelling->out, ',');
	buffer_byte(spelling->out, ']');
	/* Some have sizes, and some lower bounds. */
	for (int list = 0; list < 2; list++)
		for (uint32_t left = blob_unsigned(signature); left && !signature->overrun; left--)
			blob_unsigned(signature);
}

static void add_type(struct spelling *spelling);

static void add_types(struct spelling *spelling, uint32_t count, const char brackets[2])
{
	buffer_byte(spelling->out, brackets[0]);
	for (uint32_t i = 0; i < count && !spelling->signature.overrun; i++) {
		buffer_text(spelling->out, i ? ", " : "");
		add_type(spelling);
	}
	buffer_byte(spelling->out, brackets[1]);
}

/* Without the type of the result. */
static void add_signature(struct spelling *spelling)
{
	size_t before = spelling->out->len;
	uint32_t count;

	if (cursor_u8(&spelling->signature) & GENERIC_SIGNATURE)
		blob_unsigned(&spelling->signature);
	count = blob_unsigned(&spelling->signature);
	add_type(spelling);
	spelling->out->len = before;
	add_types(spelling, count, "()");
}

static void add_compound(struct spelling *spelling, enum element element)
{
	switch (element) {
	case ELEMENT_POINTER:
	case ELEMENT_VECTOR:
		add_type(spelling);
		buffer_text(spelling->out, element == ELEMENT_POINTER ? "*" : "[]");
		break;
	case ELEMENT_REFERENCE:
		buffer_text(spelling->out, "ref ");
		add_type(spelling);
		break;
	case ELEMENT_STRUCT:
	case ELEMENT_CLASS:
		add_short_class(spelling);
		break;
	case ELEMENT_TYPE_PARAMETER:
		add_variable(spelling, of_type(spelling->type));
		break;
	case ELEMENT_METHOD_PARAMETER:
		add_variable(spelling, of_method(spelling->method));
		break;
	case ELEMENT_ARRAY:
		add_type(spelling);
		add_dimensions(spelling);
		break;
	case ELEMENT_INSTANCE:
		add_type(spelling);
		add_types(spelling, blob_unsigned(&spelling->signature), "<>");
		break;
	case ELEMENT_FUNCTION:
		buffer_text(spelling->out, "delegate*");
		add_signature(spelling);
		break;
	case ELEMENT_REQUIRED_MODIFIER:
	case ELEMENT_OPTIONAL_MODIFIER:
		blob_unsigned(&spelling->signature);
		add_type(spelling);
		break;
	default:
		cursor_fail(&spelling->signature);
	}
}

static void add_type(struct spelling *spelling)
{
	uint8_t element = cursor_u8(&spelling->signature);

	if (++spelling->depth > MAX_NESTING)
		cursor_fail(&spelling->signature);
	else if (element < COUNT_OF(keywords) && keywords[element])
		buffer_text(spelling->out, keywords[element]);
	else
		add_compound(spelling, element);
	spelling->depth--;
}

bool dotnet_spell_method(struct buffer *out, const struct metadata *metadata, uint32_t method)
{
	uint32_t index = metadata_cell(metadata, METADATA_METHOD, method, METHOD_NAME);
	uint8_t signature[SIGNATURE_BYTES];
	struct spelling spelling = {
		.metadata = metadata,
		.out = out,
		.type = metadata_search(metadata, METADATA_TYPE, TYPE_METHODS, method),
		.method = method,
		.signature = metadata_blob(
			metadata,
			metadata_cell(metadata, METADATA_METHOD, method, METHOD_SIGNATURE),
			signature, sizeof(signature)),
	};
	char name[NAME_BYTES];
	size_t before;

	if (!*metadata_string(metadata, index, name, sizeof(name)) ||
	    !add_class(&spelling, spelling.type, 0))
		return false;
	buffer_text(out, name);
	add_parameters(&spelling, of_method(method), MAX_PARAMETERS);
	before = out->len;
	add_signature(&spelling);
	if (spelling.signature.overrun) {
		out->len = before;
		buffer_text(out, "(...)");
	}
	return true;
}
