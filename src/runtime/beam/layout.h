/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Where things are in BEAM, the virtual machine of Erlang, with its JIT for x86-64. */
#pragma once

#include "abi/abi.h"

#define BEAM_CODE_INDEXES 3
#define BEAM_CURRENT_PROCESS \
	168		      /* in ErtsSchedulerData, which begins with its registers' address */
#define BEAM_FUNCTION_NAME 16 /* in ErtsCodeInfo: the module, the function and the arity */
#define BEAM_DIGEST_BEFORE 16 /* from md5_ptr to the table of functions, in BeamCodeHeader */
#define BEAM_MAX_MODULES (1U << 20)

/* The loaded modules, by address. There is one such table for each code index. */
struct beam_ranges {
	__u64 modules, count, allocated, middle;
};

/* A module's code, which begins with its BeamCodeHeader. */
struct beam_range {
	__u64 start, end;
};

/* The addresses are the ELF file's own until attach() has found the rest. */
struct beam_layout {
	__u64 code_index, ranges, atoms;
	__u64 schedulers, scheduler_count;
	__u64 normal_exit;	/* the return address at the bottom of each process's stack */
	__u64 stubs;		/* an address among the code that all modules share */
	struct beam_range loop; /* the part of that in which a scheduler is between processes */
	__u64 frame_pointers;	/* a flag: frames are linked too, as with +JPperf */
	__u32 scheduler_size;
	__u32 x_registers; /* their offset in ErtsSchedulerRegisters; rbx points to them */
	__u32 functions;   /* the offset of their table in BeamCodeHeader */
	__u32 boxed_atoms; /* a flag: an atom's name is a binary */
};

_Static_assert(sizeof(struct beam_layout) <= RUNTIME_LAYOUT_BYTES, "it must fit runtime_info");

/* A purged module's place is soon another's. @digest is the first word of its MD5. */
static inline __attribute__((always_inline)) __u32 beam_check(struct beam_range module,
							      __u64 digest)
{
	return hash_mix(hash_mix(module.start, module.end), digest);
}
