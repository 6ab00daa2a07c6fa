/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The walk's view of the sampled thread: its memory, its mappings and their tables. */
#pragma once

#include "core/cache.h"
#include "core/file_id.h"
#include "core/memory.h"
#include "core/notice.h"
#include "core/trail.h"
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
	__u64 slot = settings.source ? (scratch->hit.return_slot - address) / 8 : WINDOW_SIZE;

	opaque(slot);
	if (slot < WINDOW_SIZE / 8)
		scratch->window[slot] = scratch->hit.return_address;
	scratch->window_address = failed ? NO_WINDOW : address;
	return !failed;
}

INLINE bool read_stack(struct scratch *scratch, __u64 address, __u64 *value)
{
	__u64 window = address & ~(WINDOW_SIZE - 1ULL);

	if (seldom(address % 8) ||
	    (seldom(window != scratch->window_address) && !load_window(scratch, window)))
		return false;
	address /= 8;
	opaque(address);
	*value = scratch->window[address % (WINDOW_SIZE / 8)];
	return true;
}

STEP bool walk_read(struct walk *walk, __u64 address, __u64 *value)
{
	if (lays_trails())
		extend_trail(address);
	return read_stack(scratch_of(walk), address, value);
}

STEP const union pool_cell *walk_cell(struct walk *walk, __u32 cell)
{
	void *chunk = array_at(&pool, cell / POOL_CHUNK_CELLS);

	(void)walk;
	return chunk ? array_at(chunk, cell % POOL_CHUNK_CELLS) : NULL;
}

/* Puts the rule for @offset into its slot of the cache. */
GLOBAL cache_rule(__u64 offset)
{
	struct scratch *scratch = get_scratch();
	const union pool_cell *cell = scratch ? search_cell(&scratch->walk, offset) : NULL;
	__u64 mark;
	struct cached_rule *cached = scratch ? cached_rule(scratch, offset, &mark) : NULL;

	if (!cached)
		return 0;
	cached->mark = mark;
	if (cell)
		cached->cell = *cell;
	else
		cached->cell.rule.kind = RULE_NONE;
	return 0;
}

STEP const union pool_cell *walk_search(struct walk *walk, __u64 offset)
{
	__u64 mark;
	const struct cached_rule *cached = cached_rule(scratch_of(walk), offset, &mark);

	if (!cached)
		return NULL;
	if (seldom(cached->mark != mark))
		cache_rule(offset);
	return &cached->cell;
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

#define MAX_MOVED_PIECES 16 /* that are passed in each direction */

enum text {
	TEXT_LOADED = 1,     /* a file's code or constants, as a loader maps them */
	TEXT_COPY = 2,	     /* code in mere memory: generated, or moved there for huge pages */
	TEXT_OF_PROGRAM = 4, /* with either: code where the kernel has put the program's own */
};

/* Of the mapping that was last found. */
GLOBAL kind_of_text(void)
{
	struct scratch *scratch = get_scratch();
	struct vm_area_struct *vma;
	struct dentry *dentry;
	struct mm_struct *mm;
	struct file *file;
	__u64 flags;
	int kind;

	if (!scratch)
		return 0;
	vma = scratch->found.vma;
	mm = scratch->found.mm;
	file = scratch->found.file;
	flags = BPF_CORE_READ(vma, vm_flags);
	kind = file && !(flags & (VM_MAYSHARE | VM_HUGETLB)) ? TEXT_LOADED : TEXT_COPY;
	if (!(flags & VM_EXEC))
		return flags & VM_WRITE ? 0 : kind & TEXT_LOADED;
	if (kind == TEXT_LOADED) {
		dentry = BPF_CORE_READ(file, f_path.dentry);
		if (BPF_CORE_READ(dentry, d_parent) == dentry) /* a memfd is in no folder */
			kind = TEXT_COPY;
	}
	if (scratch->found.mapping.start < BPF_CORE_READ(mm, end_code) &&
	    scratch->found.mapping.end > BPF_CORE_READ(mm, start_code))
		kind |= TEXT_OF_PROGRAM;
	return kind;
}

/* Finds the first mapping that is no copy, and gives its kind. A gap ends the search. */
INLINE int pass_copies(struct found_vma *found, bool upwards)
{
	for (int i = 0; i < MAX_MOVED_PIECES; i++) {
		int kind;

		if (look_up_vma(upwards ? found->mapping.end : found->mapping.start - 1))
			break;
		kind = kind_of_text();
		if (!(kind & TEXT_COPY))
			return kind;
	}
	return 0;
}

/*
 * Whether the copy that was last found stands for a file's code; then it finds a mapping of that.
 * Generated code often borders on a library, so one neighbour is proof only within the program's
 * code. Otherwise the copy must fill a hole in what is one run of one open file.
 */
INLINE bool find_original(struct found_vma *found)
{
	struct moved_code *moved = &found->moved;
	int kind = pass_copies(found, false);

	if (kind & moved->kind & TEXT_OF_PROGRAM)
		return true;
	if (!kind && !(moved->kind & TEXT_OF_PROGRAM))
		return false;
	moved->file_below = kind ? found->file : NULL;
	moved->bias_below = found->mapping.bias;
	found->mapping.end = moved->end;
	kind = pass_copies(found, true);
	return kind & moved->kind & TEXT_OF_PROGRAM ||
	       (kind && found->file == moved->file_below && found->file != moved->file &&
		found->mapping.bias == moved->bias_below);
}

/* As look_up_vma(). For code that has moved it finds what is left of its file beside that. */
INLINE enum vma_result look_up_code(struct scratch *scratch, __u64 address)
{
	struct found_vma *found = &scratch->found;
	enum vma_result result = look_up_vma(address);

	found->moved.end = 0;
	if (result != VMA_FOUND)
		return result;
	found->moved.kind = kind_of_text();
	if (!(found->moved.kind & TEXT_COPY))
		return VMA_FOUND;
	found->moved.start = found->mapping.start;
	found->moved.end = found->mapping.end;
	found->moved.file = found->file;
	if (find_original(found))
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
	if (!(flags & VM_EXEC) && !scratch->found.moved.end)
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
	if (seldom(scratch->trampoline) &&
	    scratch->walk.regs.pc == without_signature(scratch->trampoline)) {
		restore_return();
		spoil_trail();
	}
	stop = walk_step(&scratch->walk);
	if (stop == WALK_GENERATED)
		return scratch->generated_step ? (int)scratch->generated_step : STEP_PROCESS;
	return after_frame(scratch, stop);
}
