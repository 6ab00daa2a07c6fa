#include "unwind/x86_decode.h"

#define MAX_LENGTH 15

/*
 * What follows each opcode. m: ModRM. b, w, d: an immediate of 1, 2, 4 bytes. z: of 2 or 4.
 * v: of 2, 4 or 8. a: an address. e: 3 bytes. B, Z, D: ModRM, then b, z, d. t: ModRM, and an
 * immediate if it selects TEST. p: a prefix. x: invalid, or an escape that is handled earlier.
 */
/* clang-format off */
static const char one_byte[] = "mmmmbzxxmmmmbzxx" "mmmmbzxxmmmmbzxx" "mmmmbzpxmmmmbzpx"
			       "mmmmbzpxmmmmbzpx" "pppppppppppppppp" "................"
			       "xxxmppppzZbB...." "bbbbbbbbbbbbbbbb" "BZxBmmmmmmmmmmmm"
			       "..........x....." "aaaa....bz......" "bbbbbbbbvvvvvvvv"
			       "BBw.xxBZe.w..bx." "mmmmxxx.mmmmmmmm" "bbbbbbbbddxb...."
			       "p.pp..tt......mm";
static const char two_byte[] = "mmmmx.....x.xm.B" "mmmmmmmmmmmmmmmm" "mmmmxxxxmmmmmmmm"
			       "......x.xxxxxxxx" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm"
			       "mmmmmmmmmmmmmmmm" "BBBBmmm.mmmmmmmm" "dddddddddddddddd"
			       "mmmmmmmmmmmmmmmm" "...mBmmm...mBmmm" "mmmmmmmmmmBmmmmm"
			       "mmBmBBBm........" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm"
			       "mmmmmmmmmmmmmmmm";
/* clang-format on */

_Static_assert(sizeof(one_byte) == 257 && sizeof(two_byte) == 257, "a letter for each opcode");

/* The encoding's numbers, which are not DWARF's. */
enum {
	AX = 0,
	BX = 3,
	SP = 4,
	BP = 5,
	NO_BASE = 16,
	RIP = 17
};

struct fields {
	uint8_t rex, map, opcode;
	bool short_operand, short_address, repeat, vector;
	bool direct, indexed; /* @rm is the operand itself; the address has an index */
	uint8_t reg, rm;
	int64_t displacement, immediate;
};

static void read_prefixes(struct cursor *code, struct fields *f)
{
	for (f->opcode = cursor_u8(code); one_byte[f->opcode] == 'p'; f->opcode = cursor_u8(code)) {
		f->rex = (f->opcode & 0xf0) == 0x40 ? f->opcode : 0;
		f->short_operand |= f->opcode == 0x66;
		f->short_address |= f->opcode == 0x67;
		f->repeat |= f->opcode == 0xf3;
	}
}

/* Reads up to the opcode and returns its letter. */
static char read_opcode(struct cursor *code, struct fields *f)
{
	struct cursor ahead;

	read_prefixes(code, f);
	ahead = *code;
	f->vector = f->opcode == 0xc4 || f->opcode == 0xc5 || f->opcode == 0x62 ||
		    (f->opcode == 0x8f && (cursor_u8(&ahead) & 0x1f) >= 8);
	if (f->vector) {
		uint8_t first = cursor_u8(code);

		f->map = f->opcode == 0xc5 ? 1 : first & (f->opcode == 0x62 ? 7 : 0x1f);
		cursor_bytes(code, f->opcode == 0xc5 ? 0 : f->opcode == 0x62 ? 2 : 1);
		f->opcode = cursor_u8(code);
	} else if (f->opcode == 0x0f) {
		f->opcode = cursor_u8(code);
		f->map = f->opcode == 0x38 ? 2 : f->opcode == 0x3a ? 3 : 1;
		if (f->map > 1)
			f->opcode = cursor_u8(code);
	} else {
		return one_byte[f->opcode];
	}
	if (f->map == 1)
		return two_byte[f->opcode];
	return (char)(f->map == 3 || f->map == 8 ? 'B' : f->map == 10 ? 'D' : 'm');
}

static void read_modrm(struct cursor *code, struct fields *f)
{
	uint8_t modrm = cursor_u8(code), mod = modrm >> 6, base = modrm & 7;
	bool has_sib = mod != 3 && base == SP;

	f->direct = mod == 3;
	f->reg = (modrm >> 3 & 7) | (f->rex & 4) << 1;
	if (has_sib) {
		uint8_t sib = cursor_u8(code);

		f->indexed = ((sib >> 3 & 7) | (f->rex & 2) << 2) != SP;
		base = sib & 7;
	}
	f->rm = base | (f->rex & 1) << 3;
	if (!mod && base == BP)
		f->rm = has_sib ? NO_BASE : RIP;
	if (mod == 1)
		f->displacement = cursor_int(code, 1);
	else if (mod == 2 || f->rm >= NO_BASE)
		f->displacement = cursor_int(code, 4);
}

static size_t immediate_size(char letter, const struct fields *f)
{
	static const uint8_t fixed[128] = {
		['b'] = 1, ['B'] = 1, ['w'] = 2, ['e'] = 3, ['d'] = 4, ['D'] = 4
	};
	bool wide = f->rex & 8;
	size_t z = f->short_operand && !wide ? 2 : 4;

	switch (letter) {
	case 'z':
	case 'Z':
		return z;
	case 'v':
		return wide ? 8 : z;
	case 'a':
		return f->short_address ? 4 : 8;
	case 't':
		return (f->reg & 7) > 1 ? 0 : f->opcode == 0xf6 ? 1 : z;
	default:
		return fixed[(uint8_t)letter];
	}
}

static struct x86_instruction op(enum x86_op kind, int64_t operand)
{
	return (struct x86_instruction){ .op = kind, .operand = (int32_t)operand };
}

static struct x86_instruction classify_lea(const struct fields *f)
{
	if (f->reg != SP)
		return op(f->rm == RIP ? X86_TAKE_ADDRESS : X86_PLAIN, f->displacement);
	if (!f->indexed && f->rm == SP)
		return op(X86_GROW, -f->displacement);
	return op(!f->indexed && f->rm == BP ? X86_SP_FROM_FP : X86_LOSE_SP, f->displacement);
}

/* Moves and arithmetic between a register and a register or memory. */
static struct x86_instruction classify_two_operands(const struct fields *f)
{
	bool to_reg = f->opcode & 2, move = f->opcode >= 0x88;
	int other = f->direct ? f->rm : NO_BASE;
	int to = to_reg ? f->reg : other, from = to_reg ? other : f->reg;

	if (to == SP)
		return op(move && from == BP ? X86_SP_FROM_FP : X86_LOSE_SP, 0);
	if (to == BP && move && from == SP)
		return op(X86_SET_FP, 0);
	return op(to == BP && from == BP && (f->opcode & 0xf8) == 0x30 ? X86_ZERO_FP : X86_PLAIN,
		  0);
}

static struct x86_instruction classify_group(const struct fields *f)
{
	unsigned int member = f->reg & 7;

	if (f->opcode == 0xff) {
		if (member == 4)
			return op(f->rm == RIP ? X86_JUMP_THROUGH : X86_JUMP_INDIRECT,
				  f->displacement);
		return op(member == 2 ? X86_CALL_INDIRECT : member == 6 ? X86_PUSH : X86_PLAIN, -1);
	}
	if (!f->direct || f->rm != SP || member == 7)
		return op(X86_PLAIN, 0);
	if (member == 0 || member == 5)
		return op(X86_GROW, member ? f->immediate : -f->immediate);
	return op(X86_LOSE_SP, 0);
}

static struct x86_instruction classify_one_byte(const struct fields *f)
{
	unsigned int reg = (f->opcode & 7) | (f->rex & 1) << 3;

	switch (f->opcode) {
	case 0x01:
	case 0x03:
	case 0x21:
	case 0x23:
	case 0x29:
	case 0x2b:
	case 0x31:
	case 0x33:
	case 0x89:
	case 0x8b:
		return classify_two_operands(f);
	case 0x50 ... 0x5f:
		return op(f->opcode < 0x58 ? X86_PUSH : X86_POP, reg == BP ? X86_RBP :
								 reg == BX ? X86_RBX :
									     -1);
	case 0x68:
	case 0x6a:
	case 0x9c:
		return op(X86_PUSH, -1);
	case 0x8f:
	case 0x9d:
		return op(X86_POP, -1);
	case 0x70 ... 0x7f:
	case 0xe0 ... 0xe3:
		return op(X86_BRANCH, f->immediate);
	case 0x81:
	case 0x83:
	case 0xff:
		return classify_group(f);
	case 0x8d:
		return classify_lea(f);
	case 0x90:
		return op(reg == AX && !f->repeat ? X86_PADDING : X86_PLAIN, 0);
	case 0xb8:
		return op(reg == AX ? X86_SET_AX : X86_PLAIN, f->immediate);
	case 0xc7:
		return op(f->direct && f->rm == AX ? X86_SET_AX : X86_PLAIN, f->immediate);
	case 0xc2:
	case 0xc3:
		return op(X86_RETURN, 0);
	case 0xc8:
		return op(X86_LOSE_SP, 0);
	case 0xc9:
		return op(X86_LEAVE, 0);
	case 0xcc:
	case 0xf4:
		return op(X86_TRAP, 0);
	case 0xe8:
		return op(X86_CALL, f->immediate);
	case 0xe9:
	case 0xeb:
		return op(X86_JUMP, f->immediate);
	default:
		return op(X86_PLAIN, 0);
	}
}

static struct x86_instruction classify(const struct fields *f)
{
	if (f->vector || f->map > 1)
		return op(X86_PLAIN, 0);
	if (!f->map)
		return classify_one_byte(f);
	switch (f->opcode) {
	case 0x05:
		return op(X86_SYSCALL, 0);
	case 0x0b:
		return op(X86_TRAP, 0);
	case 0x1f:
		return op(X86_PADDING, 0);
	case 0x80 ... 0x8f:
		return op(X86_BRANCH, f->immediate);
	default:
		return op(X86_PLAIN, 0);
	}
}

struct x86_instruction x86_decode(struct cursor code)
{
	struct x86_instruction instruction;
	struct fields f = { 0 };
	size_t size;
	char letter;

	code = cursor_slice(&code, MIN(cursor_left(&code), MAX_LENGTH));
	letter = read_opcode(&code, &f);
	if (strchr("mBZDt", letter))
		read_modrm(&code, &f);
	size = immediate_size(letter, &f);
	if (size)
		f.immediate = cursor_int(&code, size);
	if (letter == 'x' || code.overrun)
		return (struct x86_instruction){ .length = 1, .op = X86_TRAP };
	instruction = classify(&f);
	instruction.length = code.pos;
	return instruction;
}
