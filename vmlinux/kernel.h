/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The kernel's types, with only the fields that are read. libbpf finds their real offsets in the
 * running kernel's BTF. A ___suffix marks another version's spelling of the same type.
 */
#pragma once

#include "uapi.h"

#define PF_EXITING 0x4
#define PF_IO_WORKER 0x10
#define PF_FORKNOEXEC 0x00000040
#define PF_KTHREAD 0x200000
#define TASK_STOPPED_OR_TRACED 0xc
#define TASK_DEAD 0x80
#define VM_WRITE 0x2
#define VM_EXEC 0x4
#define VM_HUGETLB 0x00400000
#define VM_MAYSHARE 0x80
#define I_CTIME_QUERIED (1U << 31)

enum maple_type {
	maple_leaf_64 = 1,
	maple_range_64 = 2,
	maple_arange_64 = 3,
};

enum bpf_func_id {
	BPF_FUNC_get_current_task_btf = 158,
	BPF_FUNC_task_pt_regs = 175,
};

enum cgroup_subsys_id {
	cpu_cgrp_id,
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct qstr {
	const unsigned char *name;
};

struct gendisk {
	__u64 diskseq;
};

struct block_device {
	struct gendisk *bd_disk;
};

struct super_block {
	__u32 s_dev;
	unsigned long s_magic;
	struct block_device *s_bdev;
	struct dentry *s_root;
};

struct dentry {
	struct dentry *d_parent;
	struct qstr d_name;
	struct super_block *d_sb;
};

struct vfsmount {
	struct dentry *mnt_root;
};

struct mount {
	struct mount *mnt_parent;
	struct dentry *mnt_mountpoint;
	struct vfsmount mnt;
};

struct path {
	struct vfsmount *mnt;
	struct dentry *dentry;
};

struct timespec64 {
	__s64 tv_sec;
	long tv_nsec;
};

struct inode {
	struct super_block *i_sb;
	unsigned long i_ino;
	unsigned short i_mode;
	__s64 i_size;
	__u32 i_generation;
	__s64 i_mtime_sec, i_ctime_sec;
	__u32 i_mtime_nsec, i_ctime_nsec;
};

/* 6.6 renamed the ctime and 6.7 the mtime; 6.11 split both. */
struct inode___timespec {
	struct timespec64 i_mtime, i_ctime, __i_mtime, __i_ctime;
};

struct btrfs_key {
	__u64 objectid;
};

struct btrfs_root {
	struct btrfs_key root_key;
};

struct btrfs_inode {
	struct btrfs_root *root;
	struct inode vfs_inode;
};

struct file {
	struct path f_path;
	struct inode *f_inode;
};

struct backing_file {
	struct path user_path;
};

struct vm_area_struct {
	unsigned long vm_start, vm_end, vm_flags, vm_pgoff;
	struct mm_struct *vm_mm;
	struct file *vm_file;
};

struct maple_tree {
	void *ma_root;
};

typedef struct {
	void *vdso;
} mm_context_t;

struct xol_area {
	unsigned long vaddr;
};

struct uprobes_state {
	struct xol_area *xol_area;
};

struct return_instance {
	unsigned long stack, orig_ret_vaddr;
	struct return_instance *next;
};

struct uprobe_task {
	unsigned long vaddr;
	struct uprobe *active_uprobe;
	struct return_instance *return_instances;
};

struct mm_struct {
	struct maple_tree mm_mt;
	unsigned long start_code, end_code, start_stack;
	unsigned long arg_start, arg_end, env_start, env_end;
	mm_context_t context;
	struct uprobes_state uprobes_state;
};

/* The count of changes to the mappings: of removals alone before 6.1, and none until 6.4. */
typedef struct seqcount {
	unsigned int sequence;
} seqcount_t;

struct mm_struct___counted {
	seqcount_t mm_lock_seq;
};

struct mm_struct___before_6_14 {
	int mm_lock_seq;
};

struct rb_node {
	struct rb_node *rb_right, *rb_left;
};

struct rb_root {
	struct rb_node *rb_node;
};

struct mm_struct___before_6_1 {
	struct rb_root mm_rb;
	__u64 vmacache_seqnum;
	int map_count;
};

struct vm_area_struct___before_6_1 {
	struct rb_node vm_rb;
};

struct kernfs_node {
	struct kernfs_node *__parent;
	const char *name;
	__u64 id;
};

struct kernfs_node___before_6_15 {
	struct kernfs_node *parent;
};

struct cgroup {
	struct kernfs_node *kn;
};

struct cgroup_subsys_state {
	struct cgroup *cgroup;
};

struct css_set {
	struct cgroup_subsys_state *subsys[1];
	struct cgroup *dfl_cgrp;
};

struct pid_namespace {
	struct task_struct *child_reaper;
};

struct upid {
	int nr;
	struct pid_namespace *ns;
};

struct pid {
	unsigned int level;
	struct upid numbers[1];
};

struct proc_inode {
	struct pid *pid;
	struct inode vfs_inode;
};

struct fdtable {
	unsigned int max_fds;
	struct file **fd;
};

struct files_struct {
	struct fdtable *fdt;
};

struct fs_struct {
	struct path root;
};

typedef struct {
	__u32 val;
} kuid_t;

typedef struct {
	__u32 val;
} kgid_t;

struct cred {
	kuid_t euid;
	kgid_t egid;
};

struct task_struct___before_5_14 {
	long state;
};

struct restart_block {
	void *fn;
};

struct rq {
	__u64 clock, clock_task, clock_pelt;
	unsigned long lost_idle_time;
};

/* The clocks named self came with 6.6. */
struct cfs_rq {
	struct rq *rq;
	__u64 throttled_clock_pelt, throttled_clock_pelt_time;
	__u64 throttled_clock_self, throttled_clock_self_time;
	int throttle_count;
};

struct cfs_rq___before_5_19 {
	__u64 throttled_clock_task, throttled_clock_task_time;
};

struct sched_entity {
	__u64 sum_exec_runtime;
	struct cfs_rq *cfs_rq;
};

struct sched_info {
	__u64 run_delay;
};

struct task_struct {
	unsigned int __state;
	void *stack;
	unsigned int flags;
	int on_cpu;
	struct sched_entity se;
	struct mm_struct *mm;
	struct sched_info sched_info;
	unsigned int in_execve : 1, in_iowait : 1, frozen : 1;
	int pid, tgid;
	struct task_struct *real_parent, *group_leader;
	struct pid *thread_pid;
	struct restart_block restart_block;
	char comm[16];
	struct fs_struct *fs;
	struct files_struct *files;
	struct css_set *cgroups;
	struct uprobe_task *utask;
	struct cred *cred;
	__u64 start_time, start_boottime, self_exec_id;
};

struct bpf_iter_meta {
	struct seq_file *seq;
};

struct bpf_iter__task {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
};

#pragma clang attribute pop
