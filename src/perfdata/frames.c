#include "perfdata/frames.h"

#define SEED 0x243f6a8885a308d3ULL

struct walker {
	struct code *code;
	const struct space *space;
	struct cursor stack;
	uint64_t sp, fp;
	struct error *error;
};

static uint64_t context_of(unsigned int mode)
{
	return mode == PERF_RECORD_MISC_KERNEL ? PERF_CONTEXT_KERNEL :
	       mode == PERF_RECORD_MISC_USER   ? PERF_CONTEXT_USER :
						 PERF_CONTEXT_GUEST;
}

static void push_address(struct stack *stack, const struct space *space, uint64_t context,
			 uint64_t address)
{
	const struct region *region =
		context == PERF_CONTEXT_USER ? space_find(space, address) : NULL;

	if (context == PERF_CONTEXT_KERNEL)
		stack_push(stack, FILE_KERNEL, address);
	else if (region)
		stack_push(stack, region->file, address - region->bias);
	else
		stack_push(stack, FILE_UNKNOWN, 0);
}

/* Each context begins with the address that was interrupted; the others are return addresses. */
static enum stop follow_chain(struct stack *stack, const struct space *space, struct cursor chain,
			      uint64_t context, bool kernel_only)
{
	for (bool first = true; cursor_left(&chain);) {
		uint64_t address = cursor_u64(&chain);

		if (address == CONTEXT_USER_DEFERRED)
			return STOP_NO_RULE;
		if (address >= (uint64_t)PERF_CONTEXT_MAX) {
			context = address;
			first = true;
			continue;
		}
		if (stack->depth == MAX_FRAMES)
			return STOP_DEPTH;
		if (!kernel_only || context == PERF_CONTEXT_KERNEL)
			push_address(stack, space, context, address - !first);
		first = false;
	}
	return STOP_COMPLETE;
}

static bool read_copy(struct replay *replay, __u64 address, __u64 *value)
{
	const struct walker *walker = replay->context;
	struct cursor at = cursor_at(&walker->stack, address - walker->sp);

	/* An epilogue's rules still point below the copy, at the slot that rbp came from. */
	if (walker->sp - address - 1 < RED_ZONE) {
		*value = walker->fp;
		return true;
	}
	*value = cursor_u64(&at);
	return !at.overrun;
}

static enum stop find_mapping(struct replay *replay, __u64 address, struct mapping *mapping)
{
	struct walker *walker = replay->context;
	const struct region *region = space_find(walker->space, address);

	if (!region || walker->error)
		return STOP_BAD_FRAME;
	*mapping = (struct mapping){
		region->start, region->end, region->bias, region->file, { .state = TABLE_NOT_ELF }
	};
	if (region->file != FILE_JIT)
		walker->error = code_table(walker->code, region->file, &mapping->table);
	return walker->error ? STOP_BAD_FRAME : WALK_ON;
}

static const union pool_cell *find_cell(struct replay *replay, __u32 cell)
{
	const struct code *code = ((const struct walker *)replay->context)->code;

	return tables_cell(&code->binaries.tables, cell);
}

static struct walk_regs number_regs(struct cursor values, uint64_t mask)
{
	struct walk_regs regs = { 0 };

	for (; mask; mask &= mask - 1) {
		int reg = reg_of_perf(__builtin_ctzll(mask));
		uint64_t value = cursor_u64(&values);

		if (reg == PERF_REG_PC)
			regs.pc = value;
		else if (reg >= 0)
			regs.at[reg] = value;
	}
	return regs;
}

struct error *perf_frames(struct code *code, const struct space *space,
			  const struct perf_sample *sample, unsigned int mode,
			  struct replay *replay, enum stop *stop)
{
	const struct perf_header *header = code->header;
	const struct perf_event_attr *attr = &header->events.at[sample->event].attr;
	struct walker walker = { .code = code, .space = space, .stack = sample->stack };
	bool copied = sample->abi && (attr->sample_type & PERF_SAMPLE_STACK_USER);
	bool walkable = sample->abi == PERF_SAMPLE_REGS_ABI_64 &&
			(!*header->machine || !strcmp(header->machine, ARCH_NAME));
	struct stack *stack = &replay->walk.stack;

	stack->depth = 0;
	stack->id = SEED;
	*stop = follow_chain(stack, space, sample->chain, context_of(mode), copied);
	if (!stack->depth && sample->ip && !(copied && walkable && mode == PERF_RECORD_MISC_USER))
		push_address(stack, space, context_of(mode), sample->ip);
	if (perf_has_lbr_stacks(attr))
		*stop = STOP_UNSUPPORTED;
	/* The kernel copies nothing once the task has let go of its memory, in execve or exit. */
	if (!copied || (!sample->stack.size && mode == PERF_RECORD_MISC_KERNEL))
		return NULL;
	if (!walkable) {
		*stop = STOP_32_BIT;
		return NULL;
	}
	replay->walk.regs = number_regs(sample->regs, attr->sample_regs_user);
	walker.sp = replay->walk.regs.at[REG_SP];
	walker.fp = replay->walk.regs.at[REG_FP];
	replay->read = read_copy;
	replay->map = find_mapping;
	replay->cell = find_cell;
	replay->context = &walker;
	*stop = replay_walk(replay);
	replay->context = NULL;
	return walker.error;
}
