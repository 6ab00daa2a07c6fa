#include <elf.h>

#include "binary/architecture.h"
#include "unwind/arm64_decode.h"

#define STUB_SIZE 16
#define CAPSTONE_ARM64 1 /* whose name differs between capstone's versions */

static struct instruction_shape shape(struct section code)
{
	struct arm64_instruction is = arm64_decode(&code.bytes);

	return (struct instruction_shape){
		ARM64_INSTRUCTION, arm64_has_target(&is) ? code.address + (uint64_t)is.operand : 0,
		is.op < ARM64_STORE, is.op == ARM64_JUMP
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
};
