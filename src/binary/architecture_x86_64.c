#include <elf.h>

#include "binary/architecture.h"
#include "unwind/x86_decode.h"

#define STUB_SIZE 16
#define INT3 0xcc
#define HLT 0xf4
#define NOTRACK 0x3e

static struct instruction_shape shape(struct section code)
{
	static const uint8_t flows[] = {
		[X86_PADDING] = FLOW_PADDING,
		[X86_BRANCH] = FLOW_BRANCH,
		[X86_CALL] = FLOW_CALL,
		[X86_CALL_INDIRECT] = FLOW_CALL_THROUGH,
		[X86_JUMP] = FLOW_JUMP,
		[X86_JUMP_THROUGH] = FLOW_JUMP_THROUGH,
		[X86_JUMP_INDIRECT] = FLOW_JUMP_THROUGH,
		[X86_RETURN] = FLOW_RETURN,
		[X86_TRAP] = FLOW_TRAP,
	};
	struct x86_instruction decoded = x86_decode(code.bytes);
	uint8_t first = cursor_u8(&code.bytes);
	bool invalid =
		decoded.op == X86_TRAP && decoded.length == 1 && first != INT3 && first != HLT;
	bool direct = decoded.op == X86_CALL || decoded.op == X86_BRANCH || decoded.op == X86_JUMP;

	return (struct instruction_shape){
		decoded.length, direct ? code.address + decoded.length + decoded.operand : 0,
		decoded.op == X86_PLAIN, invalid ? FLOW_INVALID : flows[decoded.op]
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

/* add %rdx, %rax; jmp *%rax. With CET the compiler marks such a jump. */
static bool is_switch(struct cursor previous, struct cursor jump)
{
	uint8_t rex = cursor_u8(&previous), opcode = cursor_u8(&previous),
		sum = cursor_u8(&previous);
	uint8_t first = cursor_u8(&jump);
	bool high = first == 0x41;

	if (high)
		cursor_u8(&jump);
	return first == NOTRACK || ((rex & 0xf9) == (0x48 | high) && opcode == 0x01 &&
				    sum >= 0xc0 && cursor_u8(&jump) == (0xe0 | (sum & 7)));
}

static bool addresses_taken(struct section code, u64_vec *addresses)
{
	while (cursor_left(&code.bytes)) {
		struct x86_instruction is = x86_decode(code.bytes);

		cursor_bytes(&code.bytes, is.length);
		if (is.op == X86_TAKE_ADDRESS &&
		    !vec_push(addresses, code.address + code.bytes.pos + is.operand))
			return false;
	}
	return true;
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
	.is_switch = is_switch,
	.addresses_taken = addresses_taken,
	.lead = lead_x86_64,
};
