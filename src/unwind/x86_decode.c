#include "unwind/x86_decode.h"

#define MAX_LENGTH 15
#define MAX_READ 40 /* prefixes up to that length, and the longest that can follow them */
#define MAX_RUN (UINT8_MAX - MAX_LENGTH)

/*
 * What follows each opcode. m: ModRM. b, w, d: an immediate of 1, 2, 4 bytes. z: of 2 or 4.
 * v: of 2, 4 or 8. a: an address. e: 3 bytes. B, Z, D: ModRM, then b, z, d. t: ModRM, and an
 * immediate if it selects TEST. p: a prefix. x: invalid, or an escape to another map.
 */
/* clang-format off */
static const char letters[2][257] = {
	"mmmmbzxxmmmmbzxx" "mmmmbzxxmmmmbzxx" "mmmmbzpxmmmmbzpx" "mmmmbzpxmmmmbzpx"
	"pppppppppppppppp" "................" "xxxmppppzZbB...." "bbbbbbbbbbbbbbbb"
	"BZxBmmmmmmmmmmmm" "..........x....." "aaaa....bz......" "bbbbbbbbvvvvvvvv"
	"BBw.xxBZe.w..bx." "mmmmxxx.mmmmmmmm" "bbbbbbbbddxb...." "p.pp..tt......mm",
	/* After 0x0f. */
	"mmmmx.....x.xm.B" "mmmmmmmmmmmmmmmm" "mmmmxxxxmmmmmmmm" "......x.xxxxxxxx"
	"mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "BBBBmmm.mmmmmmmm"
	"dddddddddddddddd" "mmmmmmmmmmmmmmmm" "...mBmmm...mBmmm" "mmmmmmmmmmBmmmmm"
	"mmBmBBBm........" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm",
};
/* clang-format on */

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
	int rex, map, opcode;
	bool short_operand, short_address, repeat, vector;
	uint16_t modrm; /* and above it the SIB byte; or whatever follows an opcode that has none */
	const uint8_t *displacement, *immediate, *end;
};

/*
 * A browser has tens of millions of instructions, whose forms no branch predictor foresees. So the
 * common forms are told apart by arithmetic, on bytes that decode() has checked all at once.
 */
static const uint8_t *read_prefixes(const uint8_t *at, struct fields *f)
{
	const uint8_t *limit = at + MAX_LENGTH;
	bool is_rex;

	for (; is_rex = *at >> 4 == 4, letters[0][at[is_rex]] == 'p' && at < limit; at++) {
		f->short_operand |= *at == 0x66;
		f->short_address |= *at == 0x67;
		f->repeat |= *at == 0xf3;
	}
	f->rex = *at * is_rex;
	return at + is_rex;
}

/* Reads up to the opcode and returns its letter. */
static char read_opcode(const uint8_t **next, struct fields *f)
{
	const uint8_t *at = read_prefixes(*next, f);
	char letter;

	f->map = *at == 0x0f;
	f->opcode = at[f->map];
	letter = letters[f->map][f->opcode];
	*next = at + f->map + 1;
	if (letter != 'x' && *at != 0x8f)
		return letter;
	f->vector =
		*at == 0xc4 || *at == 0xc5 || *at == 0x62 || (*at == 0x8f && (at[1] & 0x1f) >= 8);
	if (f->vector) {
		f->map = *at == 0xc5 ? 1 : at[1] & (*at == 0x62 ? 7 : 0x1f);
		*next += *at == 0xc5 ? 1 : *at == 0x62 ? 3 : 2;
	} else if (f->map && (f->opcode == 0x38 || f->opcode == 0x3a)) {
		f->map = f->opcode == 0x38 ? 2 : 3;
	} else {
		return letter;
	}
	f->opcode = *(*next)++;
	if (f->map == 1)
		return letters[1][f->opcode];
	return (char)(f->map == 3 || f->map == 8 ? 'B' : f->map == 10 ? 'D' : 'm');
}

static bool is_direct(const struct fields *f)
{
	return (f->modrm & 0xc0) == 0xc0;
}

static bool has_sib(const struct fields *f)
{
	return !is_direct(f) & ((f->modrm & 7) == SP);
}

static bool lacks_base(const struct fields *f)
{
	return ((f->modrm & 0xc7) == BP) | ((f->modrm & 0x7c7) == (BP << 8 | SP));
}

static bool is_indexed(const struct fields *f)
{
	return has_sib(f) && ((f->modrm >> 11 & 7) | (f->rex & 2) << 2) != SP;
}

static int reg_of(const struct fields *f)
{
	return (f->modrm >> 3 & 7) | (f->rex & 4) << 1;
}

/* The operand if it is direct, and else the base of its address. */
static int rm_of(const struct fields *f)
{
	if (lacks_base(f))
		return has_sib(f) ? NO_BASE : RIP;
	return (f->modrm >> 8 * has_sib(f) & 7) | (f->rex & 1) << 3;
}

static size_t immediate_size(char letter, const struct fields *f)
{
	static const uint8_t usual[128] = { ['b'] = 1, ['B'] = 1, ['w'] = 2, ['e'] = 3, ['d'] = 4,
					    ['D'] = 4, ['z'] = 4, ['Z'] = 4, ['v'] = 4 };
	bool wide = f->rex & 8;
	size_t z = f->short_operand && !wide ? 2 : 4;

	if (!(f->short_operand | (letter == 'a') | (letter == 't') | ((letter == 'v') & wide)))
		return usual[(uint8_t)letter];
	switch (letter) {
	case 'z':
	case 'Z':
		return z;
	case 'v':
		return wide ? 8 : z;
	case 'a':
		return f->short_address ? 4 : 8;
	case 't':
		return (reg_of(f) & 7) > 1 ? 0 : f->opcode == 0xf6 ? 1 : z;
	default:
		return usual[(uint8_t)letter];
	}
}

/* Finds the parts of the instruction at @at, where MAX_READ bytes are. False if it is none. */
static bool read_fields(const uint8_t *at, struct fields *f)
{
	static const bool has_modrm[128] = {
		['m'] = 1, ['B'] = 1, ['Z'] = 1, ['D'] = 1, ['t'] = 1
	};
	static const uint8_t displacement_size[4] = { 0, 1, 4, 0 };
	char letter = read_opcode(&at, f);
	size_t present = -(size_t)has_modrm[(uint8_t)letter];

	f->modrm = at[1] << 8 | at[0];
	f->displacement = at + (present & (1 + has_sib(f)));
	f->immediate = f->displacement +
		       (present & (displacement_size[f->modrm >> 6 & 3] | 4 * lacks_base(f)));
	f->end = f->immediate + immediate_size(letter, f);
	return letter != 'x';
}

/* Of a longer number, the low half. */
static int32_t number_between(const uint8_t *at, const uint8_t *end)
{
	unsigned int unused = 32 - 8 * MIN(end - at, 4);
	uint32_t bits;

	memcpy(&bits, at, sizeof(bits));
	return at == end ? 0 : (int32_t)(bits << unused) >> unused;
}

static int64_t displacement_of(const struct fields *f)
{
	return number_between(f->displacement, f->immediate);
}

static int64_t immediate_of(const struct fields *f)
{
	return number_between(f->immediate, f->end);
}

static struct x86_instruction op(enum x86_op kind, int64_t operand)
{
	return (struct x86_instruction){ .op = kind, .operand = (int32_t)operand };
}

static struct x86_instruction classify_lea(const struct fields *f)
{
	if (reg_of(f) != SP)
		return op(rm_of(f) == RIP ? X86_TAKE_ADDRESS : X86_PLAIN, displacement_of(f));
	if (!is_indexed(f) && rm_of(f) == SP)
		return op(X86_GROW, -displacement_of(f));
	return op(!is_indexed(f) && rm_of(f) == BP ? X86_SP_FROM_FP : X86_LOSE_SP,
		  displacement_of(f));
}

/* Moves and arithmetic between a register and a register or memory. */
static struct x86_instruction classify_two_operands(const struct fields *f)
{
	bool to_reg = f->opcode & 2, move = f->opcode >= 0x88;
	int other = is_direct(f) ? rm_of(f) : NO_BASE;
	int to = to_reg ? reg_of(f) : other, from = to_reg ? other : reg_of(f);

	if (to == SP)
		return op(move && from == BP ? X86_SP_FROM_FP : X86_LOSE_SP, 0);
	if (to == BP && move && from == SP)
		return op(X86_SET_FP, 0);
	return op(to == BP && from == BP && (f->opcode & 0xf8) == 0x30 ? X86_ZERO_FP : X86_PLAIN,
		  0);
}

static struct x86_instruction classify_group(const struct fields *f)
{
	unsigned int member = reg_of(f) & 7;

	if (f->opcode == 0xff) {
		if (member == 4)
			return op(rm_of(f) == RIP ? X86_JUMP_THROUGH : X86_JUMP_INDIRECT,
				  displacement_of(f));
		return op(member == 2 ? X86_CALL_INDIRECT : member == 6 ? X86_PUSH : X86_PLAIN, -1);
	}
	if (!is_direct(f) || rm_of(f) != SP || member == 7)
		return op(X86_PLAIN, 0);
	if (member == 0 || member == 5)
		return op(X86_GROW, member ? immediate_of(f) : -immediate_of(f));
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
		return op(X86_BRANCH, immediate_of(f));
	case 0x81:
	case 0x83:
	case 0xff:
		return classify_group(f);
	case 0x8d:
		return classify_lea(f);
	case 0x90:
		return op(reg == AX && !f->repeat ? X86_PADDING : X86_PLAIN, 0);
	case 0xb8:
		return op(reg == AX ? X86_SET_AX : X86_PLAIN, immediate_of(f));
	case 0xc7:
		return op(is_direct(f) && rm_of(f) == AX ? X86_SET_AX : X86_PLAIN, immediate_of(f));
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
		return op(X86_CALL, immediate_of(f));
	case 0xe9:
	case 0xeb:
		return op(X86_JUMP, immediate_of(f));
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
		return op(X86_BRANCH, immediate_of(f));
	default:
		return op(X86_PLAIN, 0);
	}
}

/* Spares most instructions the switch. It must let through all that classify() tells apart. */
static bool is_surely_plain(const struct fields *f)
{
	enum {
		NEVER,
		WITH_SP_OR_BP,
		ALWAYS
	};
	static const uint8_t matters[2][256] = {
		{ [0x01 ... 0x33] = WITH_SP_OR_BP,
		  [0x50 ... 0x5f] = ALWAYS,
		  [0x68 ... 0x7f] = ALWAYS,
		  [0x81 ... 0x8b] = WITH_SP_OR_BP,
		  [0x8d ... 0x9d] = ALWAYS,
		  [0xb8] = ALWAYS,
		  [0xc2 ... 0xcc] = ALWAYS,
		  [0xe0 ... 0xff] = ALWAYS },
		{ [0x05 ... 0x0b] = ALWAYS, [0x1f] = ALWAYS, [0x80 ... 0x8f] = ALWAYS },
	};
	bool with = ((reg_of(f) | 1) == BP) | (((f->modrm & 0xc6) == 0xc4) & !(f->rex & 1));

	return matters[f->map & 1][f->opcode] + with < ALWAYS;
}

static struct x86_instruction decode(const struct cursor *code)
{
	struct cursor ahead = *code;
	const uint8_t *at = cursor_bytes(&ahead, MAX_READ);
	struct x86_instruction instruction;
	uint8_t padded[MAX_READ];
	struct fields f = { 0 };

	if (!at) {
		ahead = *code;
		at = memset(padded, 0, sizeof(padded));
		cursor_read(&ahead, padded, cursor_left(&ahead));
	}
	if (!read_fields(at, &f) || (size_t)(f.end - at) > MIN(cursor_left(code), MAX_LENGTH))
		return (struct x86_instruction){ .length = 1, .op = X86_TRAP };
	instruction = is_surely_plain(&f) ? op(X86_PLAIN, 0) : classify(&f);
	instruction.length = f.end - at;
	return instruction;
}

struct x86_instruction x86_decode(struct cursor code)
{
	return decode(&code);
}

__attribute__((flatten)) struct x86_instruction x86_decode_run(struct cursor *code)
{
	struct cursor rest = *code;
	struct x86_instruction is;
	size_t length = 0;

	do {
		is = decode(&rest);
		if (length && is.op != X86_PLAIN &&
		    (is.op < X86_TAKE_ADDRESS || is.op == X86_TRAP)) {
			is = op(X86_PLAIN, 0);
			break;
		}
		cursor_bytes(&rest, is.length);
		length += is.length;
	} while (is.op == X86_PLAIN && length <= MAX_RUN && cursor_left(&rest));
	is.length = length;
	cursor_bytes(code, length);
	return is;
}
