/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The walk's view of the sampled thread: its memory, its mappings and their tables. */
#pragma once

#include "core/cache.h"
#include "core/file_id.h"
#include "core/memory.h"
#include "core/notice.h"
#include "core/uprobes.h"
#include "core/vma.h"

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
	__u64 mark, *cached = cached_rule(scratch_of(walk), offset, &mark);

	if (!cached)
		return RULE_NONE;
	if ((*cached ^ mark) > ROW_RULE_MASK)
		*cached = mark | (search_rules(offset) & ROW_RULE_MASK);
	return *cached & ROW_RULE_MASK;
}

INLINE void note_passing(struct scratch *scratch, const struct mapping *mapping, bool runtime)
{
	scratch->met.generated |= mapping->table.state == TABLE_NOT_ELF;
	for (__u32 i = 0; runtime && i < MAX_INTERPRETERS; i++) {
		struct interpreter *met = &scratch->met.interpreters[i];

		if (i == afresh(scratch->met.count)) {
			*met = (struct interpreter){ mapping->file, mapping->start - mapping->bias,
						     mapping->bias };
			scratch->met.count++;
		}
		if (met->file == mapping->file)
			break;
	}
}

enum text {
	TEXT_OTHER,
	TEXT_IN_PLACE,
	TEXT_MOVED, /* to other memory at the same address, as for huge pages */
};

/* Whether the mapping that was last found is of the program's own code. */
GLOBAL text_of_program(void)
{
	struct scratch *scratch = get_scratch();
	struct vm_area_struct *vma;
	struct mm_struct *mm;

	if (!scratch)
		return TEXT_OTHER;
	vma = scratch->found.vma;
	mm = scratch->found.mm;
	if (scratch->found.mapping.start >= BPF_CORE_READ(mm, end_code) ||
	    scratch->found.mapping.end <= BPF_CORE_READ(mm, start_code) ||
	    !(BPF_CORE_READ(vma, vm_flags) & VM_EXEC))
		return TEXT_OTHER;
	if (scratch->found.file && !(BPF_CORE_READ(vma, vm_flags) & (VM_MAYSHARE | VM_HUGETLB)))
		return TEXT_IN_PLACE;
	return TEXT_MOVED;
}

/* As look_up_vma(). For code that has moved it finds what is left in place beside that. */
INLINE enum vma_result look_up_code(struct scratch *scratch, __u64 address)
{
	struct found_vma *found = &scratch->found;
	enum vma_result result = look_up_vma(address);

	found->moved.end = 0;
	if (result != VMA_FOUND || text_of_program() != TEXT_MOVED)
		return result;
	found->moved = (struct range){ found->mapping.start, found->mapping.end };
	if ((!look_up_vma(found->moved.start - 1) && text_of_program() == TEXT_IN_PLACE) ||
	    (!look_up_vma(found->moved.end) && text_of_program() == TEXT_IN_PLACE))
		return VMA_FOUND;
	found->moved.end = 0;
	return look_up_vma(address);
}

/* After identify_code(). */
INLINE const struct mapping *found_code(struct found_vma *found)
{
	if (found->moved.end) {
		found->mapping.start = found->moved.start;
		found->mapping.end = found->moved.end;
	}
	return &found->mapping;
}

/* Gives the mapping that was last found its file and table. False if it holds no code. */
GLOBAL identify_code(void)
{
	struct scratch *scratch = get_scratch();
	struct known_file *known;
	struct vm_area_struct *vma;
	struct mapping *mapping;
	struct mm_struct *mm;
	__u64 flags, id, count;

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
		scratch->met.generated = true;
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
	if (id == FILE_VDSO || !needs_announcing(id, known))
		return true;
	count = scratch->new_file_count;
	opaque(count);
	if (count < MAX_NEW_FILES) {
		scratch->new_files[count] =
			(struct new_file){ id, mapping->start, mapping->end, scratch->found.file };
		scratch->new_file_count = count + 1;
	}
	return true;
}

GLOBAL enter_mapping(__u64 address)
{
	struct scratch *scratch = get_scratch();
	struct cached_space *space = scratch ? cached_space(scratch) : NULL;
	const struct cached_mapping *cached;
	enum vma_result result;

	if (!scratch || !space)
		return STOP_MAPPING_RACE;
	cached = find_cached(space, address);
	if (cached && (!cached->inode || time_changed(cached->inode) == cached->changed)) {
		scratch->walk.mapping = cached->mapping;
		note_passing(scratch, &cached->mapping, cached->runtime);
		return WALK_ON;
	}
	if (cached)
		space->count = 0;
	result = look_up_code(scratch, address);
	if (result != VMA_FOUND)
		result = look_up_code(scratch, address);
	if (result == VMA_RACE)
		return STOP_MAPPING_RACE;
	if (result == VMA_GAP || !identify_code())
		return STOP_BAD_FRAME;
	scratch->walk.mapping = *found_code(&scratch->found);
	cache_mapping(scratch, space);
	return WALK_ON;
}

STEP enum stop walk_map(struct walk *walk, __u64 address)
{
	(void)walk;
	return enter_mapping(address);
}

/* What follows a step of the walk, native or a runtime's, that has given @stop. */
INLINE int after_frame(struct scratch *scratch, enum stop stop)
{
	if (!stop && --scratch->steps_left)
		return STEP_NATIVE;
	scratch->stop = stop ? stop : STOP_DEPTH;
	return stop == STOP_NO_TABLE && scratch->may_defer ? STEP_BEGIN_COPY :
							     after_native_frames(scratch);
}

/* Records one frame and moves to its caller, or leaves both to a runtime. */
GLOBAL step_native(void)
{
	struct scratch *scratch = get_scratch();
	enum stop stop;

	if (!scratch)
		return STEP_DONE;
	/* With 52-bit addresses it lies above all else, and is stripped along with a signature. */
	if (scratch->trampoline && scratch->walk.regs.pc == without_signature(scratch->trampoline))
		restore_return();
	stop = walk_step(&scratch->walk);
	if (stop == WALK_GENERATED)
		return scratch->generated_step ? (int)scratch->generated_step : STEP_PROCESS;
	return after_frame(scratch, stop);
}
