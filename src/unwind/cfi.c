#include "unwind/cfi.h"

#include <dwarf.h>

#include "unwind/cfi_state.h"

#define MAX_REMEMBERED 32

struct cie {
	bool parsed, valid, has_augmentation_data, signal_frame;
	uint8_t pointer_encoding;
	uint64_t code_factor, return_column;
	int64_t data_factor;
	struct cfi_state initial;
};

struct compiler {
	struct unwind_builder *builder;
	struct section section;
	enum cfi_flavour flavour;
	struct dict cies; /* by offset */
};

/* A CIE or an FDE. @body keeps the section's positions, which pc-relative pointers need. */
struct entry {
	struct cursor body;
	bool is_cie;
	uint64_t cie_offset;
};

struct machine {
	const struct compiler *compiler;
	const struct cie *cie;
	uint64_t address;
	struct cfi_state state;
	struct unwind_rule rule; /* the last one, which is still right but for its offset... */
	bool stale;		 /* ...unless this is set */
	struct cfi_column ignored;
	size_t depth;
	struct cfi_state remembered[MAX_REMEMBERED];
};

static uint64_t read_pointer(struct cursor *cur, uint8_t encoding, uint64_t section_address)
{
	uint64_t base = 0;

	if ((encoding & 0x70) == DW_EH_PE_pcrel)
		base = section_address + cur->pos;
	else if (encoding & 0x70)
		cursor_fail(cur);
	switch (encoding & 0x0f) {
	case DW_EH_PE_uleb128:
		return base + cursor_uleb(cur);
	case DW_EH_PE_sleb128:
		return base + cursor_sleb(cur);
	case DW_EH_PE_udata2:
		return base + cursor_u16(cur);
	case DW_EH_PE_sdata2:
		return base + cursor_int(cur, 2);
	case DW_EH_PE_udata4:
		return base + cursor_u32(cur);
	case DW_EH_PE_sdata4:
		return base + cursor_int(cur, 4);
	case DW_EH_PE_absptr:
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return base + cursor_u64(cur);
	default:
		cursor_fail(cur);
		return 0;
	}
}

uint64_t cfi_locate(struct section header)
{
	uint8_t version = cursor_u8(&header.bytes), encoding = cursor_u8(&header.bytes);
	uint64_t address;

	cursor_u16(&header.bytes);
	address = read_pointer(&header.bytes, encoding, header.address);
	return version == 1 && !header.bytes.overrun ? address : 0;
}

static struct cfi_column *find_column(struct machine *machine, uint64_t reg)
{
	if (reg == machine->cie->return_column)
		return &machine->state.columns[TRACK_RA];
	if (reg == REG_FP)
		return &machine->state.columns[TRACK_FP];
	if (reg == REG_THIRD)
		return &machine->state.columns[TRACK_THIRD];
	return reg == REG_SP ? &machine->state.columns[COLUMN_SP] : &machine->ignored;
}

/* The column of @reg, to be changed. */
static struct cfi_column *column(struct machine *machine, uint64_t reg)
{
	struct cfi_column *found = find_column(machine, reg);

	machine->stale |= found != &machine->ignored;
	return found;
}

static int64_t factored(const struct machine *machine, uint64_t value)
{
	return (int64_t)(value * (uint64_t)machine->cie->data_factor);
}

static void save_at(struct machine *machine, uint64_t reg, uint64_t unfactored)
{
	*column(machine, reg) =
		(struct cfi_column){ COLUMN_AT_CFA, 0, factored(machine, unfactored) };
}

static void restore(struct machine *machine, uint64_t reg)
{
	struct cfi_column *to = column(machine, reg);

	if (to != &machine->ignored)
		*to = machine->cie->initial.columns[to - machine->state.columns];
}

/* Most rows only move the stack pointer. */
static void emit(struct machine *machine)
{
	const struct cfi_state *state = &machine->state;

	if (machine->stale || state->cfa.offset != (int32_t)state->cfa.offset) {
		machine->rule = cfi_rule(state, machine->cie->signal_frame);
		machine->stale = !cfi_rule_is_plain(state, &machine->rule);
	} else {
		machine->rule.offset = (int32_t)state->cfa.offset;
	}
	if (machine->cie->valid) /* not while the CIE's own instructions run */
		builder_row(machine->compiler->builder, machine->address, &machine->rule);
}

static void advance(struct machine *machine, uint64_t delta)
{
	emit(machine);
	machine->address += delta * machine->cie->code_factor;
}

/* The instructions whose first operand is a register. */
static void run_column_op(struct machine *machine, uint8_t op, struct cursor *cur)
{
	uint64_t reg = cursor_uleb(cur);
	struct cfi_column *to = column(machine, reg);

	switch (op) {
	case DW_CFA_offset_extended:
	case DW_CFA_offset_extended_sf:
		save_at(machine, reg, cursor_leb(cur, op == DW_CFA_offset_extended_sf));
		break;
	case DW_CFA_GNU_negative_offset_extended:
		save_at(machine, reg, -cursor_uleb(cur));
		break;
	case DW_CFA_restore_extended:
		restore(machine, reg);
		break;
	case DW_CFA_undefined:
		to->kind = reg == REG_SP ? COLUMN_SAME : COLUMN_UNDEFINED;
		break;
	case DW_CFA_same_value:
		to->kind = COLUMN_SAME;
		break;
	case DW_CFA_register:
		*to = (struct cfi_column){ COLUMN_IN_REG, cursor_uleb(cur), 0 };
		break;
	case DW_CFA_expression:
		*to = cfi_column_expression(cursor_slice(cur, cursor_uleb(cur)));
		break;
	case DW_CFA_val_offset:
	case DW_CFA_val_offset_sf: /* Go spells out that the stack pointer is the CFA */
		to->kind = !cursor_uleb(cur) && reg == REG_SP ? COLUMN_SAME : COLUMN_OTHER;
		break;
	case DW_CFA_val_expression:
		cursor_bytes(cur, cursor_uleb(cur));
		to->kind = COLUMN_OTHER;
		break;
	default:
		cursor_fail(cur);
	}
}

static void run_extended_op(struct machine *machine, uint8_t op, struct cursor *cur)
{
	struct cfi_cfa *cfa = &machine->state.cfa;

	switch (op) {
	case DW_CFA_nop:
	case DW_CFA_AARCH64_negate_ra_state: /* the walk strips every return address */
		break;
	case DW_CFA_GNU_args_size:
		cursor_uleb(cur);
		break;
	case DW_CFA_set_loc:
		emit(machine);
		machine->address = read_pointer(cur, machine->cie->pointer_encoding,
						machine->compiler->section.address);
		break;
	case DW_CFA_advance_loc1:
	case DW_CFA_advance_loc2:
	case DW_CFA_advance_loc4:
		advance(machine, cursor_uint(cur, 1U << (op - DW_CFA_advance_loc1)));
		break;
	case DW_CFA_remember_state:
		if (machine->depth < MAX_REMEMBERED)
			machine->remembered[machine->depth++] = machine->state;
		else
			cursor_fail(cur);
		break;
	case DW_CFA_restore_state:
		machine->stale = true;
		if (machine->depth)
			machine->state = machine->remembered[--machine->depth];
		else
			cursor_fail(cur);
		break;
	case DW_CFA_def_cfa:
	case DW_CFA_def_cfa_sf:
		machine->stale = true;
		*cfa = (struct cfi_cfa){ .kind = RULE_OFFSET, .reg = cursor_uleb(cur) };
		/* fall through */
	case DW_CFA_def_cfa_offset:
	case DW_CFA_def_cfa_offset_sf:
		if (op == DW_CFA_def_cfa || op == DW_CFA_def_cfa_offset)
			machine->state.plain_offset = (int64_t)cursor_uleb(cur);
		else
			machine->state.plain_offset = factored(machine, cursor_sleb(cur));
		if (cfa->kind == RULE_OFFSET)
			cfa->offset = machine->state.plain_offset;
		break;
	case DW_CFA_def_cfa_register:
		machine->stale = true;
		*cfa = (struct cfi_cfa){ .kind = RULE_OFFSET,
					 .reg = cursor_uleb(cur),
					 .offset = machine->state.plain_offset };
		break;
	case DW_CFA_def_cfa_expression:
		machine->stale = true;
		*cfa = cfi_cfa_expression(cursor_slice(cur, cursor_uleb(cur)));
		break;
	default:
		run_column_op(machine, op, cur);
	}
}

static bool run(struct machine *machine, struct cursor *cur)
{
	while (cursor_left(cur)) {
		uint8_t op = cursor_u8(cur), operand = op & 0x3f;

		if (op >= DW_CFA_restore)
			restore(machine, operand);
		else if (op >= DW_CFA_offset)
			save_at(machine, operand, cursor_uleb(cur));
		else if (op >= DW_CFA_advance_loc)
			advance(machine, operand);
		else
			run_extended_op(machine, op, cur);
	}
	machine->stale |= cur->overrun;
	if (cur->overrun)
		machine->state = (struct cfi_state){ .cfa.kind = RULE_UNSUPPORTED };
	emit(machine);
	return !cur->overrun;
}

/* Leaves @remembered alone: it is large, and there is a machine for each function. */
static void start(struct machine *machine, const struct compiler *compiler, const struct cie *cie,
		  uint64_t address)
{
	machine->compiler = compiler;
	machine->cie = cie;
	machine->address = address;
	machine->state = cie->initial;
	machine->stale = true;
	machine->depth = 0;
}

/* False at the terminator, or if the entry runs past the section. */
static bool next_entry(struct cursor *cur, enum cfi_flavour flavour, struct entry *entry)
{
	uint64_t length = cursor_u32(cur), id;
	size_t id_size = 4, id_at;

	if (length == UINT32_MAX) {
		length = cursor_u64(cur);
		id_size = flavour == CFI_DEBUG_FRAME ? 8 : 4;
	}
	id_at = cur->pos;
	if (!length || !cursor_bytes(cur, length))
		return false;
	entry->body = (struct cursor){ .data = cur->data, .size = cur->pos, .pos = id_at };
	id = cursor_uint(&entry->body, id_size);
	entry->is_cie = flavour == CFI_EH_FRAME ? !id : id == UINT64_MAX >> (64 - 8 * id_size);
	entry->cie_offset = flavour == CFI_EH_FRAME ? id_at - id : id;
	return true;
}

static bool parse_augmentation(struct cie *cie, const char *letters, struct cursor *body)
{
	struct cursor data;

	if (*letters != 'z')
		return !*letters;
	cie->has_augmentation_data = true;
	data = cursor_slice(body, cursor_uleb(body));
	while (*++letters) {
		if (*letters == 'R')
			cie->pointer_encoding = cursor_u8(&data);
		else if (*letters == 'P')
			read_pointer(&data, cursor_u8(&data) & 0x0f, 0);
		else if (*letters == 'L')
			cursor_u8(&data);
		else if (*letters == 'S')
			cie->signal_frame = true;
		else if (!strchr("BG", *letters)) /* arm64's second key, and memory tags */
			return false;
	}
	return !data.overrun;
}

static bool parse_cie(const struct compiler *compiler, uint64_t offset, struct cie *cie)
{
	struct cursor at = cursor_at(&compiler->section.bytes, offset);
	struct machine machine;
	struct entry entry;
	struct cursor *body = &entry.body;
	const char *augmentation;
	uint8_t version;

	if (!next_entry(&at, compiler->flavour, &entry) || !entry.is_cie)
		return false;
	version = cursor_u8(body);
	augmentation = cursor_string(body);
	/* Version 4 adds the sizes of an address and of a segment selector. */
	if (!version || version > 4 || (version == 4 && cursor_u16(body) != 8))
		return false;
	cie->code_factor = cursor_uleb(body);
	cie->data_factor = cursor_sleb(body);
	cie->return_column = version == 1 ? cursor_u8(body) : cursor_uleb(body);
	start(&machine, compiler, cie, 0);
	if (!parse_augmentation(cie, augmentation, body) || !run(&machine, body))
		return false;
	cie->initial = machine.state;
	return true;
}

static bool compile_fde(struct compiler *compiler, struct entry *entry)
{
	struct cie *cie = dict_put(&compiler->cies, &entry->cie_offset, sizeof(entry->cie_offset));
	struct cursor *body = &entry->body;
	struct machine machine;
	uint64_t address, size;

	if (cie && !cie->parsed) {
		cie->parsed = true;
		cie->valid = parse_cie(compiler, entry->cie_offset, cie);
	}
	if (!cie || !cie->valid)
		return false;
	address = read_pointer(body, cie->pointer_encoding, compiler->section.address);
	size = read_pointer(body, cie->pointer_encoding & 0x0f, 0);
	if (cie->has_augmentation_data)
		cursor_bytes(body, cursor_uleb(body));
	if (body->overrun)
		return false;
	if (!builder_begin(compiler->builder, address, address + size) ||
	    compiler->builder->bounds_only)
		return true;
	start(&machine, compiler, cie, address);
	return run(&machine, body);
}

size_t cfi_compile(struct unwind_builder *builder, struct section section, enum cfi_flavour flavour)
{
	struct compiler compiler = { builder, section, flavour, DICT_OF(struct cie) };
	struct cursor cur = section.bytes;
	struct entry entry;
	size_t broken = 0;

	while (cursor_left(&cur) && next_entry(&cur, flavour, &entry))
		broken += !entry.is_cie && !compile_fde(&compiler, &entry);
	builder->failed |= compiler.cies.failed;
	dict_free(&compiler.cies);
	builder_seal(builder);
	return broken + cur.overrun;
}
