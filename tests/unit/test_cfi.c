/* The table compiler against libdw, and the reading of machine code against CFI, on real libraries.
 */
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <stdio.h>

#include "binary/image.h"
#include "laid_table.h"
#include "unwind/cfi.h"

/* Built for arm64's stacks, this runs on any host. Its first three files are compiled from C. */
#if HAS_LINK_REGISTER
#define LIBRARIES SYSROOT "/usr/lib/aarch64-linux-gnu/"

static const char *const files[] = { LIBRARIES "libc.so.6",	LIBRARIES "libgnutls.so.30",
				     LIBRARIES "libdw.so.1",	LIBRARIES "ld-linux-aarch64.so.1",
				     LIBRARIES "libm.so.6",	LIBRARIES "libstdc++.so.6",
				     LIBRARIES "libcrypto.so.3" };
#else
#define LIBRARIES "/usr/lib/x86_64-linux-gnu/"

static const char *const files[] = { LIBRARIES "libc.so.6",	 LIBRARIES "libsqlite3.so.0",
				     "/usr/bin/python3",	 LIBRARIES "ld-linux-x86-64.so.2",
				     LIBRARIES "libm.so.6",	 LIBRARIES "libstdc++.so.6",
				     LIBRARIES "libcrypto.so.3", LIBRARIES "libgcrypt.so.20",
				     LIBRARIES "libLLVM-14.so.1" };
#endif

struct compiled {
	struct image image;
	struct unwind_builder builder;
	struct laid_table table;
};

static void compile(struct compiled *compiled, const char *path)
{
	assert_true(image_open(&compiled->image, open(path, O_RDONLY)));
	builder_init(&compiled->builder, &compiled->image.code);
	assert_int_equal(cfi_compile(&compiled->builder,
				     image_section(&compiled->image, ".eh_frame"), CFI_EH_FRAME),
			 0);
	lay_table(&compiled->table, &compiled->builder);
}

static void release(struct compiled *compiled)
{
	laid_free(&compiled->table);
	builder_free(&compiled->builder);
	image_close(&compiled->image);
}

/* Both sides are evaluated on one made-up machine, so that only their meaning is compared. */
static uint64_t register_value(uint64_t reg, uint64_t pc)
{
	return reg == REG_RA ? pc : hash_mix(1, reg);
}

static uint64_t memory_value(uint64_t address)
{
	return hash_mix(2, address);
}

static uint64_t combine(uint8_t op, uint64_t a, uint64_t b)
{
	switch (op) {
	case DW_OP_plus:
		return a + b;
	case DW_OP_mul:
		return a * b;
	case DW_OP_and:
		return a & b;
	case DW_OP_ge:
		return a >= b;
	case DW_OP_shl:
		return a << (b & 63);
	default:
		fail_msg("the compiler took an expression with operation %#x", op);
		return 0;
	}
}

/* Gives what a location holds, or with @cfa at 0 the expression's own value. */
static uint64_t evaluate(const Dwarf_Op *op, size_t count, uint64_t pc, uint64_t cfa)
{
	uint64_t stack[16] = { 0 }, *top = stack + 1;

	for (; count--; op++) {
		assert_in_range(top - stack, 1, COUNT_OF(stack) - 2);
		if (op->atom == DW_OP_regx)
			return register_value(op->number, pc);
		if (op->atom == DW_OP_stack_value)
			return *top;
		if (op->atom == DW_OP_call_frame_cfa)
			*++top = cfa;
		else if (op->atom == DW_OP_bregx)
			*++top = register_value(op->number, pc) + op->number2;
		else if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31)
			*++top = register_value(op->atom - DW_OP_breg0, pc) + op->number;
		else if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31)
			*++top = op->atom - DW_OP_lit0;
		else if (op->atom == DW_OP_plus_uconst)
			*top += op->number;
		else if (op->atom == DW_OP_deref)
			*top = memory_value(*top);
		else
			top--, *top = combine(op->atom, top[0], top[1]);
	}
	return cfa ? memory_value(*top) : *top;
}

static uint64_t our_cfa(struct unwind_rule rule, uint64_t pc)
{
	uint64_t cfa = register_value(rule.reg, pc) + rule.offset;

	if (rule.kind == RULE_DEREF)
		return memory_value(cfa +
				    (rule.extra_reg ? 8 * register_value(rule.extra_reg, pc) : 0)) +
		       rule.addend;
	return cfa + (rule.kind == RULE_PLT && (int)(pc & 15) >= rule.addend ? 8 : 0);
}

static uint64_t our_register(struct unwind_rule rule, enum tracked which, uint64_t pc)
{
	if (rule.how[which] == SAVED_IN_REG)
		return register_value(rule.at[which], pc);
	return memory_value((rule.how[which] == SAVED_AT_CFA ? our_cfa(rule, pc) :
							       register_value(rule.reg, pc)) +
			    rule.at[which]);
}

/* False if our rule admits that it cannot follow the row, or has lost one of its registers. */
static bool compare_row(Dwarf_Frame *frame, struct unwind_rule rule, uint64_t pc, bool signal)
{
	static const int numbers[TRACK_COUNT] = { REG_RA, REG_FP, REG_THIRD };
	Dwarf_Op space[3], *ops;
	bool whole = true;
	size_t count;

	assert_int_not_equal(rule.kind, RULE_NONE);
	if (rule.kind == RULE_UNSUPPORTED)
		return false;
	assert_int_equal(dwarf_frame_register(frame, REG_RA, space, &ops, &count), 0);
	/* libdw takes an untouched link register for an undefined one. */
	if (HAS_LINK_REGISTER && !count && rule.how[TRACK_RA] == SAVED_IN_REG) {
		assert_int_equal(rule.at[TRACK_RA], REG_RA);
		rule.how[TRACK_RA] = SAVED_SAME;
	} else {
		assert_int_equal(rule.kind == RULE_END, !count);
	}
	assert_int_equal(rule.kind == RULE_SIGNAL, signal);
	if (rule.kind == RULE_END || rule.kind == RULE_SIGNAL)
		return true;
	assert_int_equal(dwarf_frame_cfa(frame, &ops, &count), 0);
	assert_int_equal(our_cfa(rule, pc), evaluate(ops, count, pc, 0));
	for (enum tracked which = 0; which < TRACK_COUNT - HAS_LINK_REGISTER; which++) {
		assert_int_equal(dwarf_frame_register(frame, numbers[which], space, &ops, &count),
				 0);
		whole &= rule.how[which] != SAVED_LOST;
		if (rule.how[which] == SAVED_SAME)
			assert_int_equal(count, 0);
		else if (rule.how[which] != SAVED_LOST)
			assert_int_equal(our_register(rule, which, pc),
					 evaluate(ops, count, pc, our_cfa(rule, pc)));
	}
	return whole;
}

struct tally {
	size_t rows, unsupported, unread;
};

/* libdw alone says where the rows are, so one that we missed would show. */
static void compare_range(Dwarf_CFI *cfi, struct laid_table *table, uint64_t pc, uint64_t end,
			  struct tally *tally)
{
	for (Dwarf_Addr next; pc < end; pc = next) {
		autofree Dwarf_Frame *frame = NULL;
		Dwarf_Op *ops;
		size_t count;
		bool signal;

		next = pc + 1;
		if (dwarf_cfi_addrframe(cfi, pc, &frame)) {
			tally->unread +=
				laid_rule(table, pc).kind && !laid_rule(table, pc - 1).kind;
			continue;
		}
		dwarf_frame_info(frame, NULL, &next, &signal);
		assert_true(next > pc);
		if (dwarf_frame_cfa(frame, &ops, &count)) {
			tally->unread++;
			continue;
		}
		tally->rows++;
		tally->unsupported += !compare_row(frame, laid_rule(table, pc), pc, signal);
		compare_row(frame, laid_rule(table, next - 1), next - 1, signal);
	}
}

TEST(every_row_equals_libdws_or_is_unsupported)
{
	for (size_t i = 0; i < COUNT_OF(files); i++) {
		static struct compiled compiled;
		autovec section_vec code = { 0 };
		struct tally tally = { 0 };
		Dwarf_CFI *cfi;

		compile(&compiled, files[i]);
		cfi = dwarf_getcfi_elf(compiled.image.elf);
		assert_true(image_code(&compiled.image, &code));
		vec_each(section, &code)
			compare_range(cfi, &compiled.table, section->address,
				      section->address + section->bytes.size, &tally);
		print_message("%-22s %6zu functions, %7zu rows, %3zu unsupported, %zu that libdw "
			      "cannot read\n",
			      base_name(files[i]), compiled.builder.functions.len, tally.rows,
			      tally.unsupported, tally.unread);
		assert_true(tally.rows > 1000);
		assert_true(tally.unsupported + tally.unread < tally.rows / 100);
		dwarf_cfi_end(cfi);
		release(&compiled);
	}
}

/* Pretends that a file has no CFI and no symbols, and holds what is inferred against its CFI. */
TEST(inferred_rules_agree_with_declared_ones)
{
	for (size_t i = 0; i < 3; i++) {
		static struct compiled declared;
		static struct laid_table inferred;
		scoped(builder_free) struct unwind_builder builder;
		autovec section_vec code = { 0 };
		size_t right = 0, wrong = 0, unknown = 0, all;

		compile(&declared, files[i]);
		builder_init(&builder, &declared.image.code);
		assert_true(image_code(&declared.image, &code));
		infer_rules(&builder, &code, &(u64_vec){ 0 }, 0);
		lay_table(&inferred, &builder);
		vec_each(function, &declared.builder.functions) {
			bool saved = false;

			for (uint64_t pc = function->start; pc < function->end; pc++) {
				struct unwind_rule truth = laid_rule(&declared.table, pc),
						   guess = laid_rule(&inferred, pc);
				bool same;

				/* With a frame pointer, either register serves. */
				if (HAS_LINK_REGISTER && guess.reg == REG_FP &&
				    truth.reg == REG_SP) {
					guess.reg = REG_SP;
					guess.offset = truth.offset;
				}
				if (truth.kind != RULE_OFFSET ||
				    (guess.kind && guess.reg != truth.reg))
					continue;
				/* So does either place, once an epilogue has loaded the link
				 * register. */
				saved |= guess.how[TRACK_RA] == SAVED_AT_CFA;
				same = guess.offset == truth.offset &&
				       ((saved && guess.how[TRACK_RA] == SAVED_IN_REG) ||
					(guess.how[TRACK_RA] == truth.how[TRACK_RA] &&
					 guess.at[TRACK_RA] == truth.at[TRACK_RA]));
				unknown += !guess.kind;
				right += guess.kind && same;
				wrong += guess.kind && !same;
			}
		}
		all = right + wrong + unknown;
		print_message("%-22s %.1f%% of code bytes right, %.2f%% wrong\n",
			      base_name(files[i]), 100.0 * (double)right / (double)all,
			      100.0 * (double)wrong / (double)all);
		assert_true(right > all * 9 / 10);
		assert_true(wrong < all / 100);
		laid_free(&inferred);
		release(&declared);
	}
}

TEST(function_that_is_jumped_to_with_more_on_the_stack)
{
#if HAS_LINK_REGISTER
	/* sub sp, sp, 32; b 1f; nop; 1: stp x29, x30, [sp, -16]!; mov x29, sp; blr x0 */
	static const uint32_t code[] = { 0xd10083ff, 0x14000002, 0xd503201f,
					 0xa9bf7bfd, 0x910003fd, 0xd63f0000 };
	uint64_t starts[] = { 0x1000, 0x100c };
#else
	/* push rax; push rax; push rcx; jmp 1f; int3; 1: push rbp; mov rbp, rsp; call rbx */
	static const uint8_t code[] = { 0x50, 0x50, 0x51, 0xeb, 0x01, 0xcc,
					0x55, 0x48, 0x89, 0xe5, 0xff, 0xd3 };
	uint64_t starts[] = { 0x1000 };
#endif
	struct section section = { cursor_over(code, sizeof(code)), 0x1000 };
	const segment_vec segments = { &(struct segment){ 0x1000, 0, sizeof(code) }, 1, 1 };
	scoped(builder_free) struct unwind_builder builder;
	static struct laid_table table;
	struct unwind_rule rule;

	builder_init(&builder, &segments);
	infer_rules(&builder, &(section_vec){ &section, 1, 1 },
		    &(u64_vec){ starts, COUNT_OF(starts), COUNT_OF(starts) }, 0);
	lay_table(&table, &builder);
	rule = laid_rule(&table, 0x1000 + sizeof(code) - 1);
	assert_int_equal(rule.reg, REG_FP);
	assert_int_equal(rule.offset, 16);
	laid_free(&table);
}

/* These functions never return, so their frames cannot be worked out from a part of them. */
TEST(functions_at_the_seams_of_windows_stay_whole)
{
	enum {
		BASE = 0x1000,
		BRANCHES = 1000,
		COUNT = 2 * INFER_WINDOW / BRANCHES + 10
	};
	scoped(builder_free) struct unwind_builder builder;
	autovec struct buffer code = { 0 };
	autovec u64_vec starts = { 0 };
	static struct laid_table table;
	struct segment segment;

	for (uint32_t i = 0; i < COUNT; i++) {
		/* sub sp, HEIGHT; a branch to the next instruction; a trap */
		uint32_t height = 16 * (1 + i % 7);
		const uint32_t parts[2][3] = {
			{ 0xec8348 | height << 24, 0x0075c085, 0x0b0f0b0f },
			{ 0xd10003ff | height << 10, 0xb4000020, 0xd4200000 },
		};

		assert_true(vec_push(&starts, BASE + code.len));
		for (int at = 0; at <= BRANCHES + 1; at++)
			buffer_add(&code, &parts[HAS_LINK_REGISTER][(at > 0) + (at > BRANCHES)], 4);
	}
	segment = (struct segment){ BASE, 0, code.len };
	builder_init(&builder, &(segment_vec){ &segment, 1, 1 });
	infer_rules(&builder,
		    &(section_vec){ &(struct section){ buffer_cursor(&code), BASE }, 1, 1 },
		    &starts, 0);
	lay_table(&table, &builder);
	assert_int_equal(builder.functions.len, COUNT);
	for (uint32_t i = 0; i < COUNT; i++)
		assert_int_equal(laid_rule(&table, starts.at[i] + 4ULL * BRANCHES).offset,
				 16 * (1 + i % 7) + (HAS_LINK_REGISTER ? 0 : 8));
	laid_free(&table);
}

TEST(function_that_follows_a_call_without_padding)
{
#if HAS_LINK_REGISTER
	/* sub sp, sp, 32; bl far; stp x19, x20, [sp, -16]!; ret */
	static const uint32_t code[] = { 0xd10083ff, 0x94100000, 0xa9bf53f3, 0xd65f03c0 };
	const uint64_t second = 0x1008;
#else
	/* sub rsp, 40; mov rax, 1; call far; push rbp; push rbx; sub rsp, 8; ret */
	static const uint8_t code[] = { 0x48, 0x83, 0xec, 40,	0x48, 0xc7, 0xc0, 1,
					0,    0,    0,	  0xe8, 0,    0,    0,	  1,
					0x55, 0x53, 0x48, 0x83, 0xec, 8,    0xc3 };
	const uint64_t second = 0x1010;
#endif
	const segment_vec segments = { &(struct segment){ 0x1000, 0, sizeof(code) }, 1, 1 };
	struct section section = { cursor_over(code, sizeof(code)), 0x1000 };
	scoped(builder_free) struct unwind_builder builder;
	static struct laid_table table;
	struct unwind_rule rule;

	builder_init(&builder, &segments);
	infer_rules(&builder, &(section_vec){ &section, 1, 1 },
		    &(u64_vec){ &section.address, 1, 1 }, 0);
	lay_table(&table, &builder);
	rule = laid_rule(&table, second);
	assert_int_equal(rule.kind, RULE_OFFSET);
	assert_int_equal(rule.offset, HAS_LINK_REGISTER ? 0 : 8);
	laid_free(&table);
}

TEST(damaged_input_is_survived)
{
	static struct compiled original;
	size_t broken = 0;
	uint64_t seed = 11;

	compile(&original, files[3]);
	for (int round = 0; round < 300; round++) {
		struct section section = image_section(&original.image, ".eh_frame");
		size_t size = section.bytes.size - next_random(&seed) % 64;
		autofree uint8_t *copy = malloc(size);
		scoped(builder_free) struct unwind_builder builder;
		autovec struct buffer table = { 0 };

		assert_non_null(copy);
		memcpy(copy, section.bytes.data, size);
		for (int i = 0; i < 1 + round % 40; i++)
			copy[next_random(&seed) % size] = next_random(&seed);
		section.bytes = cursor_over(copy, size);
		builder_init(&builder, &original.image.code);
		broken +=
			cfi_compile(&builder, section, round % 5 ? CFI_EH_FRAME : CFI_DEBUG_FRAME);
		section.address =
			original.image.code.at->address; /* and the same bytes as machine code */
		builder_free(&builder);
		builder_init(&builder, &original.image.code);
		infer_rules(&builder, &(section_vec){ &section, 1, 1 }, &(u64_vec){ 0 },
			    section.address);
		assert_true(builder_emit(&builder, &table));
	}
	assert_true(broken > 300);
	release(&original);
}

RUN_TESTS(T(every_row_equals_libdws_or_is_unsupported), T(inferred_rules_agree_with_declared_ones),
	  T(function_that_is_jumped_to_with_more_on_the_stack),
	  T(functions_at_the_seams_of_windows_stay_whole),
	  T(function_that_follows_a_call_without_padding), T(damaged_input_is_survived))
