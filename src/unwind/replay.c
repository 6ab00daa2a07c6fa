#include "unwind/replay.h"

#include <sys/auxv.h>

#include "base/sort.h"
#include "unwind/interpreted.h"

#define VALUE_MASK ((1ULL << COPY_VALUE_BITS) - 1)
#define NO_POINTER 1

_Static_assert(offsetof(struct replay, walk) == 0, "the walk stands for its replay");

STEP bool walk_read(struct walk *walk, __u64 address, __u64 *value)
{
	struct replay *replay = (struct replay *)walk;

	return address % 8 == 0 && replay->read(replay, address, value);
}

STEP enum stop walk_map(struct walk *walk, __u64 address)
{
	struct replay *replay = (struct replay *)walk;

	return replay->map(replay, address, &walk->mapping);
}

STEP const union pool_cell *walk_cell(struct walk *walk, __u32 cell)
{
	struct replay *replay = (struct replay *)walk;

	return replay->cell(replay, cell);
}

STEP const union pool_cell *walk_search(struct walk *walk, __u64 offset)
{
	return search_cell(walk, offset);
}

/* The first stack lies at the top of the address space. */
__u64 host_address_mask(void)
{
	return ~0ULL >> __builtin_clzll(getauxval(AT_RANDOM) | 1);
}

STEP __u64 walk_address_mask(void)
{
	return host_address_mask();
}

bool stack_copy_read(const struct stack_copy *copy, __u64 address, __u64 *value)
{
	__u64 number = (address - copy->start) / 8;
	size_t count;

	if (address < copy->start || address >= copy->end)
		return false;
	count = count_up_to(copy->words, copy->count, sizeof(__u64),
			    number << COPY_VALUE_BITS | VALUE_MASK);
	*value = count && copy->words[count - 1] >> COPY_VALUE_BITS == number ?
			 copy->words[count - 1] & VALUE_MASK :
			 NO_POINTER;
	return true;
}

enum stop replay_walk(struct replay *replay)
{
	enum stop stop = WALK_ON;

	walk_start(&replay->walk);
	for (int i = 0; i < MAX_USER_FRAMES && !stop; i++) {
		stop = walk_step(&replay->walk);
		if (stop == WALK_GENERATED && replay->generated)
			stop = replay->generated(replay);
		if (stop == WALK_GENERATED)
			stop = step_by_frame_pointer(&replay->walk);
	}
	return stop ? stop : STOP_DEPTH;
}

enum stop replay_place(struct replay *replay, const struct interpreted *found, enum stop stop)
{
	struct placing placing;

	place_start(&replay->walk, &placing, found, stop);
	while (place_step(&replay->walk, &placing, found))
		continue;
	return placing.stop;
}

const struct unwind_rule *replay_rule(struct replay *replay, __u64 offset)
{
	return find_rule(&replay->walk, offset);
}

void stack_push(struct stack *stack, __u64 file, __u64 offset)
{
	push_frame(stack, file, offset);
}
