#include "runtime/hotspot/spelling.h"

#include <ctype.h>

#include "base/text.h"

/* What follows these, to the end of a class's name, is a counter, an address or a random word. */
static const char *const generated_tails[] = {
	"$$Lambda",	     "$$InjectedInvoker",  "$$TypeSwitch",    "$$StringConcat",
	"CGLIB$$",	     "$ByteBuddy",	   "$HibernateProxy", "$MockitoMock",
	"$$EnhancerByGuice", "$$FastClassByGuice", "_$$_jvst",	      "$auxiliary",
};

/* And the digits after these. */
static const char *const counted[] = {
	"/$Proxy",
	"jdk/proxy",
	"reflect/GeneratedMethodAccessor",
	"reflect/GeneratedConstructorAccessor",
	"reflect/GeneratedSerializationConstructorAccessor",
};

/* A class file has a character above U+FFFF as two surrogates, of three bytes each. */
static size_t add_character(struct buffer *out, const char *text, size_t len, char separator)
{
	const uint8_t *bytes = (const uint8_t *)text;
	uint32_t code;

	if (len < 6 || bytes[0] != 0xed || bytes[1] >> 4 != 0xa || bytes[3] != 0xed) {
		buffer_byte(out, (char)(*text == '/' ? separator : *text));
		return 1;
	}
	code = 0x10000 + ((bytes[1] & 15) << 16 | (bytes[2] & 63) << 10 | (bytes[4] & 15) << 6 |
			  (bytes[5] & 63));
	text_character(out, code);
	return 6;
}

static void add_text(struct buffer *out, const char *text, size_t len, char separator)
{
	for (size_t i = 0; i < len;)
		i += add_character(out, text + i, len - i, separator);
}

static size_t stable_length(const char *class, size_t len)
{
	/* A hidden class has its address after a plus sign. */
	const char *found = memmem(class, len, "+0x", 3);
	size_t end;

	len = found ? (size_t)(found - class) : len;
	/* Each of the tails has one. */
	if (!memchr(class, '$', len))
		return len;
	for (size_t i = 0; i < COUNT_OF(generated_tails); i++) {
		found = memmem(class, len, generated_tails[i], strlen(generated_tails[i]));
		end = found ? found - class + strlen(generated_tails[i]) : len;
		/* A word of the programmer's may begin the same way. */
		if (end < len && (!isalpha((uint8_t) class[end]) || class[end - 1] == '$'))
			len = end;
	}
	return len;
}

static bool follows_counted(const char *class, size_t at)
{
	for (size_t i = 0; i < COUNT_OF(counted); i++)
		if (at >= strlen(counted[i]) &&
		    starts_with(class + at - strlen(counted[i]), counted[i]))
			return true;
	return false;
}

static void add_class(struct buffer *out, const char *class, size_t len)
{
	len = stable_length(class, len);
	for (size_t i = 0; i < len;) {
		size_t digits = strspn(class + i, DIGITS);

		i += digits && follows_counted(class, i) ?
			     digits :
			     add_character(out, class + i, len - i, '.');
	}
}

/* Gives what follows the type, or NULL. */
static const char *add_type(struct buffer *out, const char *type)
{
	static const char codes[] = "BCDFIJSVZ";
	static const char *const names[] = { "byte", "char",  "double", "float",  "int",
					     "long", "short", "void",	"boolean" };
	size_t dimensions = strspn(type, "[");
	const char *end = type += dimensions;

	if (*type == 'L' && (end = strchr(type, ';')))
		add_class(out, type + 1, end - type - 1);
	else if (*type && strchr(codes, *type))
		buffer_text(out, names[strchr(codes, *type) - codes]);
	else
		return NULL;
	while (dimensions--)
		buffer_text(out, "[]");
	return end + 1;
}

bool java_spell_method(struct buffer *out, const char *class, const char *name,
		       const char *signature)
{
	const char *end = strrchr(signature, ')'), *type = signature + 1;

	if (*signature != '(' || !end || !add_type(out, end + 1))
		return false;
	buffer_byte(out, ' ');
	add_class(out, class, strlen(class));
	buffer_byte(out, '.');
	add_text(out, name, strlen(name), '/');
	buffer_byte(out, '(');
	while (type && type < end) {
		buffer_text(out, type == signature + 1 ? "" : ", ");
		type = add_type(out, type);
	}
	buffer_byte(out, ')');
	return type == end;
}

void java_spell_file(struct buffer *out, const char *class, const char *source)
{
	add_text(out, class, strchr(source, '/') ? 0 : base_name(class) - class, '/');
	add_text(out, source, strlen(source), '/');
}
