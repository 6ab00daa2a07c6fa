#include "binary/punycode.h"

#include "base/text.h"
#include "binary/mangled.h"

#define MAX_CHARACTERS 1024
#define ALPHABET LOWER_CASE DIGITS

/* The parameters that the RFC gives. */
enum {
	BASE = 36,
	LOWEST = 1,
	HIGHEST = 26,
	SKEW = 38,
	FIRST_DAMPING = 700,
	FIRST_BIAS = 72,
	FIRST_CODE = 128
};

/* A digit that is below its threshold is the last. */
static bool read_step(struct cursor *in, int bias, uint64_t *step)
{
	uint64_t weight = 1;

	*step = 0;
	for (int place = BASE; weight <= UINT32_MAX && mangled_next_in(in, 0, ALPHABET);
	     place += BASE) {
		int threshold = MIN(MAX(place - bias, LOWEST), HIGHEST);
		uint64_t digit = strcspn(ALPHABET, (char[]){ (char)cursor_u8(in), 0 });

		*step += digit * weight;
		if (digit < (uint64_t)threshold)
			return true;
		weight *= BASE - threshold;
	}
	return false;
}

static int next_bias(uint64_t step, size_t characters)
{
	int bias = 0;

	for (step += step / characters; step > (BASE - LOWEST) * HIGHEST / 2; bias += BASE)
		step /= BASE - LOWEST;
	return bias + (int)((BASE - LOWEST + 1) * step / (step + SKEW));
}

bool punycode_decode(struct buffer *out, struct cursor in)
{
	const uint8_t *mark = in.size ? memrchr(in.data, '_', in.size) : NULL;
	size_t len = mark ? mark - in.data : 0;
	uint64_t code = FIRST_CODE, at = 0, step;
	uint32_t text[MAX_CHARACTERS];

	if (len > MAX_CHARACTERS)
		return false;
	for (size_t i = 0; i < len; i++)
		text[i] = cursor_u8(&in);
	mangled_eat(&in, "_");
	/* Each step moves on through all places for one code, and then those for the next. */
	for (int bias = FIRST_BIAS, damping = FIRST_DAMPING; cursor_left(&in); damping = 2) {
		if (len == MAX_CHARACTERS || !read_step(&in, bias, &step))
			return false;
		code += (at + step) / (len + 1);
		at = (at + step) % (len + 1);
		if (!mangled_is_printable(code))
			return false;
		memmove(text + at + 1, text + at, (len - at) * sizeof(*text));
		text[at++] = code;
		bias = next_bias(step / damping, ++len);
	}
	for (size_t i = 0; i < len; i++)
		text_character(out, text[i]);
	return true;
}
