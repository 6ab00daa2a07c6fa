#include <elf.h>

#include "binary/architecture.h"
#include "unwind/arm64_decode.h"

#define STUB_SIZE 16
#define ADD_REGISTERS 0x8b /* the instruction's highest byte */
#define CAPSTONE_ARM64 1   /* whose name differs between capstone's versions */

static struct instruction_shape shape(struct section code)
{
	static const uint8_t flows[] = {
		[ARM64_PADDING] = FLOW_PADDING, [ARM64_BRANCH] = FLOW_BRANCH,
		[ARM64_CALL] = FLOW_CALL,	[ARM64_CALL_THROUGH] = FLOW_CALL_THROUGH,
		[ARM64_JUMP] = FLOW_JUMP,	[ARM64_JUMP_THROUGH] = FLOW_JUMP_THROUGH,
		[ARM64_RETURN] = FLOW_RETURN,	[ARM64_TRAP] = FLOW_TRAP,
	};
	struct arm64_instruction is = arm64_decode(&code.bytes);

	return (struct instruction_shape){
		ARM64_INSTRUCTION, arm64_has_target(&is) ? code.address + (uint64_t)is.operand : 0,
		is.op < ARM64_STORE, flows[is.op]
	};
}

/* Perhaps bti c, and then adrp, ldr, add and br. */
static struct plt_stub stub(struct section plt)
{
	uint64_t address = plt.address + plt.bytes.pos, lead;
	struct cursor before = cursor_at(&plt.bytes, plt.bytes.pos - ARM64_INSTRUCTION);
	struct arm64_instruction page = arm64_decode(&plt.bytes), load = arm64_decode(&plt.bytes);

	if (page.op != ARM64_PAGE || load.op != ARM64_LOAD || load.base != page.to)
		return (struct plt_stub){ 0 };
	lead = arm64_decode(&before).op == ARM64_LANDING ? ARM64_INSTRUCTION : 0;
	return (struct plt_stub){ arm64_page(&page, address) + (uint64_t)load.operand,
				  address - lead, STUB_SIZE + lead };
}

/* add x1, x2, w1, sxtb #2; br x1 */
static bool is_switch(struct cursor previous, struct cursor jump)
{
	uint32_t sum = cursor_u32(&previous);

	return sum >> 24 == ADD_REGISTERS && (sum & 31) == arm64_decode(&jump).base;
}

/* adrp and then add, with any instructions between them. */
static bool addresses_taken(struct section code, u64_vec *addresses)
{
	uint64_t pages[ARM64_NO_REG + 1] = { 0 };

	while (cursor_left(&code.bytes)) {
		uint64_t address = code.address + code.bytes.pos;
		struct arm64_instruction is = arm64_decode(&code.bytes);

		if (is.op == ARM64_PAGE)
			pages[is.to] = arm64_page(&is, address);
		if (is.op == ARM64_ADD && pages[is.base] &&
		    !vec_push(addresses, pages[is.base] + (uint64_t)is.operand))
			return false;
	}
	return true;
}

const struct architecture architecture_arm64 = {
	.machine = EM_AARCH64,
	.irelative = R_AARCH64_IRELATIVE,
	.jump_slot = R_AARCH64_JUMP_SLOT,
	.glob_dat = R_AARCH64_GLOB_DAT,
	.arch = (cs_arch)CAPSTONE_ARM64,
	.mode = CS_MODE_LITTLE_ENDIAN,
	.syntax = CS_OPT_SYNTAX_DEFAULT,
	.shape = shape,
	.stub = stub,
	.is_switch = is_switch,
	.addresses_taken = addresses_taken,
};
