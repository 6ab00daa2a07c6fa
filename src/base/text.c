#include "base/text.h"

#include <ctype.h>

/* The length of the UTF-8 character at @at, or 0. */
static size_t decode(const unsigned char *at, uint32_t *code)
{
	static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
	size_t len = *at >= 0xf0 ? 4 : *at >= 0xe0 ? 3 : 2;

	*code = *at;
	if (*at < 0xc0 || *at > 0xf4)
		return *at < 0x80;
	*code &= 0x7fU >> len;
	for (size_t i = 1; i < len; i++) {
		if ((at[i] & 0xc0) != 0x80)
			return 0;
		*code = *code << 6 | (at[i] & 0x3f);
	}
	return *code < smallest[len] || *code > 0x10ffff || (*code >= 0xd800 && *code <= 0xdfff) ?
		       0 :
		       len;
}

/* The length of the printable character at @at, or 0. */
static inline size_t printable_length(const unsigned char *at)
{
	uint32_t code;
	size_t len;

	if (*at < 0x80)
		return *at >= ' ' && *at != 0x7f;
	len = decode(at, &code);
	if (code < 0xa0)
		return 0;
	/* Line separators, the controls that reorder text, the BOM, and what XML forbids. */
	if ((code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069) ||
	    code == 0xfeff || code == 0xfffe || code == 0xffff)
		return 0;
	return len;
}

const char *text_mend(struct buffer *out, const char *text, size_t len)
{
	uint32_t code;

	out->len = 0;
	for (const unsigned char *at = (const void *)text, *end = at + len; at < end;) {
		size_t size = decode(at, &code);

		if (size && size <= (size_t)(end - at)) {
			for (; size; size--)
				buffer_byte(out, (char)*at++);
		} else {
			buffer_byte(out, (char)(0xc0 | *at >> 6));
			buffer_byte(out, (char)(*at++ & 0xbf));
		}
	}
	return buffer_string(out);
}

void text_character(struct buffer *out, uint32_t code)
{
	static const uint8_t leads[] = { 0, 0xc0, 0xe0, 0xf0 };
	int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

	buffer_byte(out, (char)(leads[more] | code >> 6 * more));
	while (more--)
		buffer_byte(out, (char)(0x80 | (code >> 6 * more & 0x3f)));
}

int text_fit(const char *text, size_t characters)
{
	size_t len = 0;

	for (; text[len] && ((text[len] & 0xc0) == 0x80 || characters--); len++)
		continue;
	return (int)len;
}

void text_clean(struct buffer *out, const char *text)
{
	const unsigned char *at = (const unsigned char *)text;

	while (*at) {
		const unsigned char *start = at;

		while (*at >= ' ' && *at < 0x7f)
			at++;
		for (size_t len; (len = printable_length(at));)
			at += len;
		buffer_add(out, start, at - start);
		if (*at)
			buffer_printf(out, "\\x%02x", *at++);
	}
}

void text_json(struct buffer *out, const char *text)
{
	autovec struct buffer clean = { 0 };

	text_clean(&clean, text);
	out->failed |= clean.failed;
	buffer_byte(out, '"');
	vec_each(c, &clean) {
		if (*c == '"' || *c == '\\')
			buffer_byte(out, '\\');
		if (*c == '<') /* it could end the script that the JSON is put into */
			buffer_text(out, "\\u003c");
		else
			buffer_byte(out, *c);
	}
	buffer_byte(out, '"');
}

bool text_lists(const char *list, const char *word, size_t len)
{
	for (const char *at = list; (at = strchr(at, ' ')); at++)
		if (!strncmp(at + 1, word, len) && at[len + 1] == ' ')
			return true;
	return false;
}

void text_hex(char *out, const void *bytes, size_t len)
{
	for (const uint8_t *byte = bytes; len--; byte++) {
		*out++ = "0123456789abcdef"[*byte >> 4];
		*out++ = "0123456789abcdef"[*byte & 15];
	}
	*out = '\0';
}

static bool take_number(const char **text, uint64_t max, uint64_t *value)
{
	const char *start = *text;

	for (*value = 0; isdigit((unsigned char)**text); (*text)++)
		if (__builtin_mul_overflow(*value, 10, value) ||
		    __builtin_add_overflow(*value, **text - '0', value))
			return false;
	return *text != start && *value <= max;
}

bool parse_number(const char *text, uint64_t max, uint64_t *value)
{
	return take_number(&text, max, value) && !*text;
}

bool parse_percent(const char *text, double *share)
{
	size_t len = strspn(text, "0123456789.");
	char *end;

	*share = strtod(text, &end) / 100;
	return len && end == text + len && (!*end || !strcmp(end, "%"));
}

static uint64_t take_unit(const char **text)
{
	static const struct {
		const char *name;
		uint64_t ns;
	} units[] = {
		{ "us", MILLISECOND / 1000 }, { "ms", MILLISECOND },  { "s", SECOND },
		{ "m", 60 * SECOND },	      { "h", 3600 * SECOND }, { "d", 86400 * SECOND }
	};

	for (size_t i = 0; i < COUNT_OF(units); i++) {
		if (starts_with(*text, units[i].name)) {
			*text += strlen(units[i].name);
			return units[i].ns;
		}
	}
	return 0;
}

bool parse_duration(const char *text, uint64_t *ns)
{
	const uint64_t longest = 100ULL * 365 * 86400 * SECOND;
	bool first = true;

	for (*ns = 0; *text; first = false) {
		uint64_t whole, unit;
		const char *fraction = "";

		if (!take_number(&text, UINT64_MAX, &whole))
			return false;
		if (*text == '.' && isdigit((unsigned char)text[1])) {
			fraction = ++text;
			text += strspn(text, "0123456789");
		}
		unit = first && !*text ? SECOND : take_unit(&text);
		if (!unit || whole > (longest - MIN(*ns, longest)) / unit)
			return false;
		*ns += whole * unit;
		for (; isdigit((unsigned char)*fraction); fraction++)
			*ns += (*fraction - '0') * (unit /= 10);
	}
	return *ns > 0;
}

bool parse_size(const char *text, uint64_t *bytes)
{
	static const char units[] = "KMGT";
	const char *fraction = "", *letter;
	uint64_t unit = 1;

	if (!take_number(&text, INT64_MAX, bytes))
		return false;
	if (*text == '.' && isdigit((unsigned char)text[1])) {
		fraction = ++text;
		text += strspn(text, "0123456789");
	}
	letter = *text ? strchr(units, toupper((unsigned char)*text)) : NULL;
	if (letter) {
		unit <<= 10 * (letter - units + 1);
		text += starts_with(text + 1, "iB") ? 2 : 1;
	}
	if (text[*text == 'B'] || *bytes > INT64_MAX / unit)
		return false;
	*bytes *= unit;
	for (uint64_t scale = 10; isdigit((unsigned char)*fraction) && scale <= unit; scale *= 10)
		*bytes += (*fraction++ - '0') * unit / scale;
	return *bytes > 0;
}

bool parse_ranges(const char *text, uint32_t max, u32_vec *values)
{
	do {
		uint64_t first, last;

		if (!take_number(&text, max, &first))
			return false;
		last = first;
		if (*text == '-' && (text++, !take_number(&text, max, &last) || last < first))
			return false;
		for (; first <= last; first++)
			if (!vec_push(values, first))
				return false;
	} while (*text++ == ',');
	return !text[-1];
}

size_t text_length(const char *text)
{
	size_t count = 0;

	for (; *text; text++)
		count += (*text & 0xc0) != 0x80;
	return count;
}
