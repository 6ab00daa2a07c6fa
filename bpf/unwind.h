/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The walk's view of the sampled thread: its memory, its mappings and their tables. */
#pragma once

#include "identity.h"
#include "keep.h"
#include "memory.h"
#include "notice.h"
#include "uprobes.h"
#include "vma.h"

#define NO_WINDOW 1 /* not aligned, so never a window's address */

INLINE struct scratch *scratch_of(struct walk *walk)
{
	return (struct scratch *)((char *)walk - offsetof(struct scratch, walk));
}

/* An aligned window lies within one page, so it is readable whole or not at all. */
INLINE bool load_window(struct scratch *scratch, __u64 address)
{
	bool failed = !read_user(scratch->window, WINDOW_SIZE, address);

	scratch->window_address = failed ? NO_WINDOW : address;
	return !failed;
}

STEP bool walk_read(struct walk *walk, __u64 address, __u64 *value)
{
	struct scratch *scratch = scratch_of(walk);
	__u64 window = address & ~(WINDOW_SIZE - 1ULL);

	if (address % 8 || (window != scratch->window_address && !load_window(scratch, window)))
		return false;
	address /= 8;
	opaque(address);
	*value = scratch->window[address % (WINDOW_SIZE / 8)];
	return true;
}

STEP const union pool_cell *walk_cell(struct walk *walk, __u32 cell)
{
	void *chunk = array_at(&pool, cell / POOL_CHUNK_CELLS);

	(void)walk;
	return chunk ? array_at(chunk, cell % POOL_CHUNK_CELLS) : NULL;
}

GLOBAL search_rules(__u64 offset)
{
	struct scratch *scratch = get_scratch();

	return scratch ? (int)search_table(&scratch->walk, offset) : RULE_NONE;
}

STEP __u32 walk_search(struct walk *walk, __u64 offset)
{
	__u64 mark, *kept = kept_rule(scratch_of(walk), offset, &mark);

	if (!kept)
		return RULE_NONE;
	if ((*kept ^ mark) > ROW_RULE_MASK)
		*kept = mark | (search_rules(offset) & ROW_RULE_MASK);
	return *kept & ROW_RULE_MASK;
}

INLINE void note_passing(struct scratch *scratch, const struct mapping *mapping, bool runtime)
{
	scratch->met.jit |= mapping->table.state == TABLE_NOT_ELF;
	if (runtime && !scratch->met.file) {
		scratch->met.file = mapping->file;
		scratch->met.offset = mapping->start - mapping->bias;
		scratch->met.bias = mapping->bias;
	}
}

/* Gives the mapping that was last found its file and table. False if it holds no code. */
GLOBAL identify_code(void)
{
	struct scratch *scratch = get_scratch();
	struct known_file *known;
	struct vm_area_struct *vma;
	struct mapping *mapping;
	struct mm_struct *mm;
	__u64 flags, id, *sent;

	if (!scratch)
		return false;
	mapping = &scratch->found.mapping;
	vma = scratch->found.vma;
	mm = scratch->found.mm;
	flags = BPF_CORE_READ(vma, vm_flags);
	if (!(flags & VM_EXEC))
		return false;

	mapping->table = (struct unwind_table){ 0 };
	scratch->found.runtime = false;
	scratch->found.inode = NULL;
	scratch->found.settled = true;
	/* Loaders map privately. Shared code is a JIT's, and changes with every write. */
	if (scratch->found.file && !(flags & VM_MAYSHARE)) {
		struct file *file = scratch->found.file;
		struct inode *inode = BPF_CORE_READ(file, f_inode);

		scratch->found.inode = inode;
		scratch->found.changed = time_changed(inode);
		id = file_id(file);
	} else if (mapping->start == (__u64)BPF_CORE_READ(mm, context.vdso)) {
		id = FILE_VDSO;
		mapping->bias = mapping->start;
	} else {
		mapping->file = FILE_JIT;
		mapping->table.state = TABLE_NOT_ELF;
		scratch->met.jit = true;
		return true;
	}
	mapping->file = id;
	known = bpf_map_lookup_elem(&files, &id);
	if (known) {
		mapping->table = known->table;
		scratch->found.runtime = known->runtime;
		note_passing(scratch, mapping, known->runtime);
	}
	scratch->found.settled = known && !known->wanted;
	if (scratch->found.settled)
		return true;
	sent = known ? NULL : seen_slot(id);
	if (id == FILE_VDSO || (sent && *sent == id) || !announce_file(scratch))
		return true;
	if (sent)
		*sent = id;
	if (known)
		known->wanted = false;
	return true;
}

GLOBAL enter_mapping(__u64 address)
{
	struct scratch *scratch = get_scratch();
	struct kept_space *space = scratch ? kept_space(scratch) : NULL;
	const struct kept_mapping *kept;
	enum vma_result result;

	if (!scratch || !space)
		return STOP_MAPPING_RACE;
	kept = find_kept(space, address);
	if (kept && (!kept->inode || time_changed(kept->inode) == kept->changed)) {
		scratch->walk.mapping = kept->mapping;
		note_passing(scratch, &kept->mapping, kept->runtime);
		return WALK_ON;
	}
	if (kept)
		space->count = 0;
	result = look_up_vma(address);
	if (result != VMA_FOUND)
		result = look_up_vma(address);
	if (result == VMA_RACE)
		return STOP_MAPPING_RACE;
	if (result == VMA_GAP || !identify_code())
		return STOP_BAD_FRAME;
	scratch->walk.mapping = scratch->found.mapping;
	keep_mapping(scratch, space);
	return WALK_ON;
}

STEP enum stop walk_map(struct walk *walk, __u64 address)
{
	(void)walk;
	return enter_mapping(address);
}

GLOBAL take_step(void)
{
	struct scratch *scratch = get_scratch();

	if (!scratch)
		return STOP_BAD_FRAME;
	/* With 52-bit addresses it lies above all else, and is stripped along with a signature. */
	if (scratch->trampoline && scratch->walk.regs.pc == without_signature(scratch->trampoline))
		restore_return();
	return walk_step(&scratch->walk);
}

/* Two nested loops of 32 cost the verifier far less than one of 1,024. */
#define STEPS_PER_LOOP 32

GLOBAL take_steps(void)
{
	int stop = WALK_ON;

	for (int i = 0; i < STEPS_PER_LOOP && !stop; i++)
		stop = take_step();
	return stop;
}

INLINE enum stop walk_user_stack(void)
{
	int stop = WALK_ON;

	for (int i = 0; i < MAX_USER_FRAMES / STEPS_PER_LOOP && !stop; i++)
		stop = take_steps();
	return stop ? stop : STOP_DEPTH;
}
