#include <elf.h>

#include "binary/disassembler.h"
#include "unwind/x86_decode.h"

static struct instruction_shape shape(struct section code)
{
	struct x86_instruction decoded = x86_decode(code.bytes);
	bool direct = decoded.op == X86_CALL || decoded.op == X86_BRANCH || decoded.op == X86_JUMP;

	return (struct instruction_shape){
		decoded.length, direct ? code.address + decoded.length + decoded.operand : 0
	};
}

const struct architecture architecture_x86_64 = { EM_X86_64, CS_ARCH_X86, CS_MODE_64,
						  CS_OPT_SYNTAX_INTEL, shape };
