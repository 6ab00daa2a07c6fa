#include <elf.h>

#include "binary/architecture.h"
#include "unwind/x86_decode.h"

#define STUB_SIZE 16

static struct instruction_shape shape(struct section code)
{
	struct x86_instruction decoded = x86_decode(code.bytes);
	bool direct = decoded.op == X86_CALL || decoded.op == X86_BRANCH || decoded.op == X86_JUMP;

	return (struct instruction_shape){
		decoded.length, direct ? code.address + decoded.length + decoded.operand : 0,
		decoded.op == X86_PLAIN, decoded.op == X86_JUMP
	};
}

static struct plt_stub stub(struct section plt)
{
	struct x86_instruction is = x86_decode(plt.bytes);
	uint64_t address = plt.address + plt.bytes.pos;
	/* Stubs that are a bare jump may be packed 8 bytes apart. */
	uint64_t start = address % 8 ? address - address % STUB_SIZE : address;

	return (struct plt_stub){ is.op == X86_JUMP_THROUGH ? address + is.length + is.operand : 0,
				  start, STUB_SIZE - start % STUB_SIZE };
}

const struct architecture architecture_x86_64 = {
	.machine = EM_X86_64,
	.irelative = R_X86_64_IRELATIVE,
	.jump_slot = R_X86_64_JUMP_SLOT,
	.glob_dat = R_X86_64_GLOB_DAT,
	.arch = CS_ARCH_X86,
	.mode = CS_MODE_64,
	.syntax = CS_OPT_SYNTAX_INTEL,
	.shape = shape,
	.stub = stub,
};
