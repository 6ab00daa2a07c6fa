/* The instructions at a function's entry that a probe may be moved past. */
#include "binary/architecture.h"
#include "unwind/x86_decode.h"

#define ENDBR64 0xfa1e0ff3
#define MAX_LEAD 16 /* instructions */

/* As instructions number them. */
enum {
	RAX,
	RCX,
	RDX,
	RSI = 6,
	RDI,
	R8,
	R9,
	R10,
	R11,
	NOTHING = 16,
	UNKNOWN,
};

/* Pushes of a register, and direct jumps and calls. */
static bool is_emulated(struct cursor code)
{
	uint8_t first = cursor_u8(&code), second = cursor_u8(&code);

	return first >> 3 == 0x50 >> 3 || (first == 0x41 && second >> 3 == 0x50 >> 3) ||
	       first >> 4 == 0x7 || (first == 0x0f && second >> 4 == 0x8) || first == 0xe8 ||
	       first == 0xe9 || first == 0xeb || first == 0x90;
}

/* The one register that a common move, sum or comparison writes. A store is UNKNOWN. */
static unsigned int written_by(struct cursor code)
{
	unsigned int op = cursor_u8(&code), rex, modrm, reg, operand;

	op = op == 0x64 ? cursor_u8(&code) : op; /* in thread-local storage */
	rex = op >> 4 == 0x4 ? op : 0;
	op = rex ? cursor_u8(&code) : op;
	op = op == 0x0f ? 0x100 | cursor_u8(&code) : op;
	modrm = cursor_u8(&code);
	reg = (modrm >> 3 & 7) | (rex & 4) << 1;
	operand = modrm >= 0xc0 ? (modrm & 7) | (rex & 1) << 3 : UNKNOWN;
	if ((op >= 0x38 && op <= 0x3d) || op == 0x84 || op == 0x85 ||
	    ((op == 0x80 || op == 0x81 || op == 0x83) && reg % 8 == 7))
		return NOTHING;
	if (op < 0x38)
		return op % 8 == 1 ? operand : op % 8 == 3 ? reg : op % 8 == 5 ? RAX : UNKNOWN;
	if (op == 0x81 || op == 0x83 || op == 0x89 || op == 0xc1 || op == 0xd1)
		return operand;
	if (op == 0x63 || op == 0x8b || op == 0x8d || op == 0x1b6 || op == 0x1b7)
		return reg;
	return op >> 3 == 0xb8 >> 3 ? (op & 7) | (rex & 1) << 3 : UNKNOWN;
}

struct lead lead_x86_64(struct cursor code)
{
	static const uint8_t arguments[] = { RDI, RSI, RDX, RCX, R8, R9 };
	struct lead lead = { .intact = COUNT_OF(arguments) };
	size_t entry = code.pos;

	for (int i = 0; i < MAX_LEAD && cursor_left(&code) && !is_emulated(code); i++) {
		struct cursor word = code;
		unsigned int written = cursor_u32(&word) == ENDBR64 ? NOTHING : written_by(code);
		const uint8_t *argument = memchr(arguments, (int)written, COUNT_OF(arguments));

		if (argument)
			lead.intact = MIN(lead.intact, argument - arguments);
		else if (written != NOTHING && written != RAX && written != R10 && written != R11)
			break;
		cursor_bytes(&code, x86_decode(code).length);
	}
	lead.size = code.pos - entry;
	lead.emulated = true;
	return cursor_left(&code) && is_emulated(code) ? lead : (struct lead){ 0 };
}
