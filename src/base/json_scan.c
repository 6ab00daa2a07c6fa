#include "base/json_scan.h"

#include <ctype.h>
#include <math.h>

#include "base/text.h"

#define MAX_JSON (1024 * MIB)
#define MAX_NESTING 256
#define MAX_WHOLE 9007199254740992.0
#define REPLACEMENT 0xfffd

static void fail(struct json_scan *scan)
{
	if (!scan->from.overrun)
		scan->bad_at = scan->from.pos;
	cursor_fail(&scan->from);
}

static char next_byte(struct cursor from)
{
	return (char)cursor_u8(&from);
}

static bool take_word(struct cursor *from, const char *word)
{
	struct cursor ahead = *from;
	const char *bytes = cursor_bytes(&ahead, strlen(word));

	if (!bytes || memcmp(bytes, word, strlen(word)) != 0)
		return false;
	*from = ahead;
	return true;
}

char json_peek(struct json_scan *scan)
{
	while (isspace((unsigned char)next_byte(scan->from)))
		cursor_u8(&scan->from);
	return next_byte(scan->from);
}

static bool take_mark(struct json_scan *scan, char mark)
{
	return json_peek(scan) == mark && cursor_u8(&scan->from);
}

static void expect(struct json_scan *scan, char mark)
{
	if (!take_mark(scan, mark))
		fail(scan);
}

struct json_scan json_scan_of(struct cursor text)
{
	take_word(&text, UTF8_BOM);
	return (struct json_scan){ .from = text, .bad_at = text.size };
}

struct error *json_scan_init(struct json_scan *scan, struct input *input)
{
	*scan = json_scan_of(input_peek(input, MAX_JSON + 1));
	TRY(input_check(input));
	if (scan->from.size > MAX_JSON)
		return error_new(
			"%s is larger than the limit of 1 GiB for JSON; record for less long",
			input->name);
	return NULL;
}

void json_scan_free(struct json_scan *scan)
{
	vec_free(&scan->raw);
	vec_free(&scan->text);
}

struct error *json_check(const struct json_scan *scan, const struct input *input)
{
	if (scan->raw.failed || scan->text.failed)
		return error_nomem();
	if (!scan->from.overrun)
		return NULL;
	return error_new(
		"%s: at byte %zu: its JSON is %s; get the profile again from what wrote it",
		input->name, scan->bad_at,
		scan->bad_at == scan->from.size ? "cut short" :
						  "malformed, or has a value that cannot be there");
}

bool json_detect(struct cursor head)
{
	struct json_scan scan = json_scan_of(head);

	take_mark(&scan, '[');
	return take_mark(&scan, '{') && take_mark(&scan, '"');
}

void json_open(struct json_scan *scan, char bracket)
{
	expect(scan, bracket);
	scan->first = true;
}

static bool goes_on(struct json_scan *scan, char closing)
{
	bool first = scan->first;

	scan->first = false;
	if (take_mark(scan, closing))
		return false;
	if (!first)
		expect(scan, ',');
	return !scan->from.overrun;
}

const char *json_key(struct json_scan *scan)
{
	const char *key;

	if (!goes_on(scan, '}'))
		return NULL;
	key = json_string(scan);
	expect(scan, ':');
	return scan->from.overrun ? NULL : key;
}

bool json_item(struct json_scan *scan)
{
	return goes_on(scan, ']');
}

static uint32_t take_hex(struct json_scan *scan)
{
	char digits[5] = "";

	cursor_read(&scan->from, digits, 4);
	if (strspn(digits, "0123456789abcdefABCDEF") != 4)
		fail(scan);
	return strtoul(digits, NULL, 16);
}

/* JavaScript's strings may hold a NUL, or half of a surrogate pair. */
static uint32_t take_code(struct json_scan *scan)
{
	uint32_t code = take_hex(scan), low;
	struct cursor after = scan->from;

	if (code >> 10 == 0xd800 >> 10 && take_word(&scan->from, "\\u")) {
		low = take_hex(scan);
		if (low >> 10 == 0xdc00 >> 10)
			return 0x10000 + ((code & 0x3ff) << 10) + (low & 0x3ff);
		if (!scan->from.overrun)
			scan->from = after;
	}
	return !code || code >> 11 == 0xd800 >> 11 ? REPLACEMENT : code;
}

static void take_escape(struct json_scan *scan)
{
	static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
	char letter = (char)cursor_u8(&scan->from);
	const char *known = letter ? strchr(letters, letter) : NULL;

	if (known)
		buffer_byte(&scan->raw, meanings[known - letters]);
	else if (letter == 'u')
		text_character(&scan->raw, take_code(scan));
	else
		fail(scan);
}

const char *json_string(struct json_scan *scan)
{
	const char *raw;

	scan->raw.len = 0;
	expect(scan, '"');
	for (char byte; !scan->from.overrun && (byte = (char)cursor_u8(&scan->from)) != '"';) {
		if (byte == '\\')
			take_escape(scan);
		else if (byte && scan->raw.len < MAX_LINE)
			buffer_byte(&scan->raw, byte);
		else
			fail(scan);
	}
	raw = buffer_string(&scan->raw);
	return scan->from.overrun ? "" : text_mend(&scan->text, raw, strlen(raw));
}

/* By hand, since strtod() would follow the locale of a program that uses the library. */
static double take_digits(struct json_scan *scan, double value, int *count)
{
	if (!isdigit((unsigned char)next_byte(scan->from)))
		fail(scan);
	for (*count = 0; isdigit((unsigned char)next_byte(scan->from)); ++*count)
		value = 10 * value + (cursor_u8(&scan->from) - '0');
	return value;
}

double json_number(struct json_scan *scan)
{
	bool negative = take_mark(scan, '-'), small = false;
	double value, exponent = 0;
	int digits, decimals = 0;

	value = take_digits(scan, 0, &digits);
	if (take_word(&scan->from, "."))
		value = take_digits(scan, value, &decimals);
	if (take_word(&scan->from, "e") || take_word(&scan->from, "E")) {
		small = !take_word(&scan->from, "+") && take_word(&scan->from, "-");
		exponent = take_digits(scan, 0, &digits);
	}
	exponent = (small ? -exponent : exponent) - decimals;
	value = exponent < 0 ? value / exp10(-exponent) : value * exp10(exponent);
	return negative ? -value : value;
}

uint64_t json_whole(struct json_scan *scan)
{
	double value = json_number(scan);

	if (value >= 0 && value <= MAX_WHOLE && value == floor(value))
		return (uint64_t)value;
	fail(scan);
	return 0;
}

static void skip_value(struct json_scan *scan, int depth)
{
	char first = json_peek(scan);

	if (depth == MAX_NESTING) {
		fail(scan);
	} else if (first == '{' || first == '[') {
		json_open(scan, first);
		while (first == '{' ? json_key(scan) != NULL : json_item(scan))
			skip_value(scan, depth + 1);
	} else if (first == '"') {
		json_string(scan);
	} else if (!take_word(&scan->from, "true") && !take_word(&scan->from, "false") &&
		   !take_word(&scan->from, "null")) {
		json_number(scan);
	}
}

void json_skip(struct json_scan *scan)
{
	skip_value(scan, 0);
}
