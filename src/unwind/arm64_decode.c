#include "unwind/arm64_decode.h"

#define SP 31

static uint32_t bits(uint32_t word, unsigned int low, unsigned int count)
{
	return word >> low & ((1U << count) - 1);
}

static int64_t signed_bits(uint32_t word, unsigned int low, unsigned int count)
{
	int64_t sign = 1LL << (count - 1);

	return (bits(word, low, count) ^ sign) - sign;
}

static struct arm64_instruction with(enum arm64_op op, uint32_t word, int64_t operand)
{
	return (struct arm64_instruction){ .op = op,
					   .operand = operand,
					   .to = bits(word, 0, 5),
					   .second = ARM64_NO_REG,
					   .base = bits(word, 5, 5) };
}

static struct arm64_instruction decode_system(uint32_t word)
{
	if (word == 0xd503201f)
		return with(ARM64_PADDING, word, 0);
	if (word == 0xd503245f || word == 0xd503233f || word == 0xd503237f)
		return with(ARM64_LANDING, word, 0);
	if ((word & 0xffe0001f) == 0xd4000001)
		return with(ARM64_SYSCALL, word, 0);
	return with(word >> 24 == 0xd4 ? ARM64_TRAP : ARM64_PLAIN, word, 0);
}

static struct arm64_instruction decode_control(uint32_t word)
{
	static const uint8_t through[8] = { ARM64_JUMP_THROUGH, ARM64_CALL_THROUGH, ARM64_RETURN,
					    ARM64_TRAP,		ARM64_TRAP,	    ARM64_TRAP,
					    ARM64_TRAP,		ARM64_TRAP };

	if ((word & 0x7c000000) == 0x14000000)
		return with(word >> 31 ? ARM64_CALL : ARM64_JUMP, word,
			    4 * signed_bits(word, 0, 26));
	if (word >> 24 == 0x54 || (word & 0x7e000000) == 0x34000000)
		return with(ARM64_BRANCH, word, 4 * signed_bits(word, 5, 19));
	if ((word & 0x7e000000) == 0x36000000)
		return with(ARM64_BRANCH, word, 4 * signed_bits(word, 5, 14));
	if ((word & 0xfe000000) == 0xd6000000) /* with or without authentication */
		return with(through[bits(word, 21, 3)], word, 0);
	return decode_system(word);
}

/* @indexing is 1 to move the base after the access, and 3 before it. */
static struct arm64_instruction access_of(uint32_t word, bool loads, int64_t offset,
					  uint32_t indexing, bool whole_register)
{
	struct arm64_instruction is =
		with(loads ? ARM64_LOAD : ARM64_STORE, word, indexing == 1 ? 0 : offset);

	is.shift = (int16_t)(indexing & 1 ? offset : 0);
	if (!whole_register || is.to == SP)
		is.to = ARM64_NO_REG;
	return is;
}

static struct arm64_instruction decode_access(uint32_t word)
{
	bool vector = bits(word, 26, 1), loads = bits(word, 22, 1);
	uint32_t size = word >> 30;
	struct arm64_instruction is;

	if ((word & 0x3a000000) == 0x28000000) {
		bool whole = !vector && size == 2;
		int64_t scale = vector ? 4 << size : size == 2 ? 8 : 4;

		is = access_of(word, loads, scale * signed_bits(word, 15, 7), bits(word, 23, 2),
			       whole);
		if (whole && bits(word, 10, 5) != SP)
			is.second = bits(word, 10, 5);
		return is;
	}
	if ((word & 0x3b200000) == 0x38000000)
		return access_of(word, loads, signed_bits(word, 12, 9), bits(word, 10, 2),
				 !vector && size == 3 && !bits(word, 23, 1));
	if ((word & 0xff800000) == 0xf9000000)
		return access_of(word, loads, 8LL * bits(word, 10, 12), 0, true);
	return with(ARM64_PLAIN, word, 0);
}

static struct arm64_instruction decode_arithmetic(uint32_t word)
{
	if ((word & 0xbf800000) == 0x91000000) {
		int64_t value = (int64_t)bits(word, 10, 12) << (12 * bits(word, 22, 1));

		return with(ARM64_ADD, word, bits(word, 30, 1) ? -value : value);
	}
	if ((word & 0x7f800000) == 0x52800000 && bits(word, 0, 5) != SP)
		return with(ARM64_SET, word,
			    (int64_t)((uint64_t)bits(word, 5, 16) << (16 * bits(word, 21, 2))));
	if ((word & 0x9f000000) == 0x90000000)
		return with(ARM64_PAGE, word,
			    4096 * (4 * signed_bits(word, 5, 19) + bits(word, 29, 2)));
	/* Adding a register, masking, and SVE's addvl. */
	if (bits(word, 0, 5) == SP &&
	    ((word & 0xbfe00000) == 0x8b200000 || (word & 0xff800000) == 0x92000000 ||
	     (word & 0xffe0f800) == 0x04205000))
		return with(ARM64_RESIZE, word, 0);
	return with(ARM64_PLAIN, word, 0);
}

struct arm64_instruction arm64_decode(struct cursor *code)
{
	uint32_t word = cursor_u32(code);

	if (word >> 16 == 0)
		return with(ARM64_TRAP, word, 0);
	if ((word & 0x1c000000) == 0x14000000)
		return decode_control(word);
	return (word & 0x0a000000) == 0x08000000 ? decode_access(word) : decode_arithmetic(word);
}
