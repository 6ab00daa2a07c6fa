/* Processes, as /proc shows them. */
#pragma once

#include "base/error.h"
#include "base/vec.h"

struct process {
	uint32_t pid, parent, session;
	char state;
	bool kernel_thread;
	uint64_t cpu_ticks, start_ticks;
	uint64_t child_ticks; /* of those that it has waited for */
};

struct code_mapping {
	uint64_t start, end, offset;
	uint64_t device, inode; /* good enough to spot repeats, not to identify a file */
	const char *path;
};

/* Fails if /proc belongs to another PID namespace than ours. */
struct error *proc_check(void);
/* Opens /proc/PID/@entry with O_PATH, or gives -1. */
int proc_open(uint32_t pid, const char *entry);
/* The file of a mapping with exactly these bounds, with O_PATH, or -1. */
int proc_open_mapped(uint32_t pid, uint64_t start, uint64_t end);
/* The same or, for a user who may not open that, the file at its path. */
int proc_open_code(uint32_t pid, const struct code_mapping *mapping);
/* @folder is /proc/PID. False if the process has gone. */
must_check bool proc_stat(int folder, struct process *process);
/* Its real user and group, as our user namespace numbers them. */
must_check bool proc_identity(int folder, uid_t *user, gid_t *group);
must_check bool proc_effective_user(int folder, uid_t *user);
/* The process that a thread belongs to, or 0. */
uint32_t proc_leader(int folder);
struct error *proc_list(u32_vec *pids);

typedef struct error *code_mapping_fn(void *context, uint32_t pid,
				      const struct code_mapping *mapping);
/* Visits the executable file mappings of @pid. A process that cannot be read has none. */
struct error *proc_each_code(uint32_t pid, code_mapping_fn *visit, void *context);
/* Our own vDSO, which is every 64-bit process's. NULL if there is none. */
const void *proc_vdso(size_t *size);
/* The memory that the kernel charges for our BPF map @fd, or 0. */
uint64_t proc_locked_bytes(int fd);
/* The number in a file under /proc/sys; 0 if it is missing or negative. */
uint64_t proc_sysctl(const char *path);
/* Our private, writable memory, with the stack; 0 if that is not known. */
uint64_t proc_data_bytes(void);
/* Unmaps every BPF map, as a child that is not to be trusted with them must. */
must_check bool proc_unmap_bpf(void);
