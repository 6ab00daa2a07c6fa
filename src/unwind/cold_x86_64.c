#include "unwind/infer.h"

#define LEAST_JUMPS 16

/* Bytes that only look like a jump lead anywhere, so they give no one function many votes. */
const struct unwind_function *infer_cold_part(const struct unwind_builder *builder,
					      struct section hot)
{
	autofree uint32_t *votes = calloc(builder->sealed + 1, sizeof(*votes));
	size_t best = 0;

	for (uint8_t before = 0; votes && cursor_left(&hot.bytes) > 4;) {
		uint8_t byte = cursor_u8(&hot.bytes);
		struct cursor operand = hot.bytes;
		uint64_t target = hot.address + hot.bytes.pos + 4 + cursor_int(&operand, 4);
		bool jump = byte == 0xe9 || (before == 0x0f && byte >> 4 == 8);
		size_t after = jump ? count_up_to(builder->functions.at, builder->sealed,
						  sizeof(*builder->functions.at), target) :
				      0;

		before = byte;
		/* A jump to a function's start is a tail call. */
		if (after && target - hot.address >= hot.bytes.size &&
		    target > builder->functions.at[after - 1].start &&
		    target < builder->functions.at[after - 1].end && ++votes[after] > votes[best])
			best = after;
	}
	return best && votes[best] >= LEAST_JUMPS ? &builder->functions.at[best - 1] : NULL;
}
