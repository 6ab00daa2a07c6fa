/*
 * Questions for the kernel that no system call answers. @program is the descriptor of
 * tally_query, in bpf/profiler.bpf.c. Each gives 0 on failure.
 */
#pragma once

#include <stdint.h>

/* The id that samples give the open file @fd. stat cannot tell: overlayfs and btrfs rewrite it. */
uint64_t query_file_id(int program, int fd);
/* What the initial PID namespace calls the thread whose /proc folder is @folder. */
uint32_t query_global_pid(int program, int folder);

/* Where KASLR has put two reloc symbols, do_no_restart_syscall() and init_task; 0 if unknown. */
struct kernel_relocs {
	uint64_t text, data;
};

struct kernel_relocs query_relocs(int program);
