/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Tells userspace of a file or a cgroup at first sight, with its path, for it may soon be gone. */
#pragma once

#include "target.h"

#define MAX_PATH_STEPS 96

enum path_step {
	PATH_MORE,
	PATH_DONE,
};

INLINE enum path_step add_name(struct scratch *scratch, const void *name)
{
	__u64 len = scratch->path.len;
	long copied;

	opaque(len);
	if (len >= PATH_BYTES)
		return PATH_DONE;
	copied = bpf_probe_read_kernel_str(scratch->notice.names + len, PATH_PART, name);
	if (copied < 0)
		return PATH_DONE;
	scratch->path.len = len + copied;
	return PATH_MORE;
}

INLINE bool send_notice(struct scratch *scratch, bool urgent)
{
	__u64 size = offsetof(struct notice, names) + scratch->path.len;

	opaque(size);
	return size <= sizeof(struct notice) &&
	       !bpf_ringbuf_output(&ring, &scratch->notice, size, wake_flag(urgent));
}

/* One step towards the root of the mount namespace. */
GLOBAL climb_path(void)
{
	struct scratch *scratch = get_scratch();
	struct dentry *dentry, *parent;
	struct vfsmount *vfsmount;

	if (!scratch)
		return PATH_DONE;
	dentry = scratch->path.dentry;
	vfsmount = scratch->path.mount;
	if (dentry == scratch->path.root_dentry && vfsmount == scratch->path.root_mount)
		scratch->notice.in_root = scratch->path.len;
	if (dentry == BPF_CORE_READ(vfsmount, mnt_root)) {
		struct mount *mount = container_at(vfsmount, struct mount, mnt);
		struct mount *above = BPF_CORE_READ(mount, mnt_parent);

		scratch->path.dentry = BPF_CORE_READ(mount, mnt_mountpoint);
		scratch->path.mount = __builtin_preserve_access_index(&above->mnt);
		return above == mount ? PATH_DONE : PATH_MORE;
	}
	parent = BPF_CORE_READ(dentry, d_parent);
	scratch->path.dentry = parent;
	if (add_name(scratch, BPF_CORE_READ(dentry, d_name.name)))
		return PATH_DONE;
	return parent == dentry ? PATH_DONE : PATH_MORE;
}

/* On overlayfs a mapping holds the layer's file, which keeps the visible path beside it. */
INLINE struct path *visible_path(struct file *file)
{
	struct backing_file *backing = (void *)file;

	if (bpf_core_field_exists(backing->user_path) &&
	    BPF_CORE_READ(backing, user_path.dentry, d_sb, s_magic) == OVERLAYFS_SUPER_MAGIC)
		return __builtin_preserve_access_index(&backing->user_path);
	return __builtin_preserve_access_index(&file->f_path);
}

/* Announces the file of the mapping that was last found. */
INLINE bool announce_file(struct scratch *scratch)
{
	struct task_struct *task = scratch->task;
	struct pid_namespace *namespace = namespace_of(task);
	enum path_step step = PATH_MORE;
	struct notice *notice = &scratch->notice;
	struct path *path;

	notice->type = RECORD_FILE;
	notice->in_root = 0;
	notice->id = scratch->found.mapping.file;
	notice->start = scratch->found.mapping.start;
	notice->end = scratch->found.mapping.end;
	notice->tid = scratch->key.task.tid;
	notice->parent = visible_pid(BPF_CORE_READ(task, real_parent));
	notice->init = visible_pid(BPF_CORE_READ(namespace, child_reaper));

	path = visible_path(scratch->found.file);
	scratch->path.dentry = BPF_CORE_READ(path, dentry);
	scratch->path.mount = BPF_CORE_READ(path, mnt);
	scratch->path.root_dentry = BPF_CORE_READ(task, fs, root.dentry);
	scratch->path.root_mount = BPF_CORE_READ(task, fs, root.mnt);
	scratch->path.len = 0;
	for (int i = 0; i < MAX_PATH_STEPS && step == PATH_MORE; i++)
		step = climb_path();
	return send_notice(scratch, true);
}

INLINE struct kernfs_node *kernfs_parent(struct kernfs_node *node)
{
	if (bpf_core_field_exists(node->__parent))
		return BPF_CORE_READ(node, __parent);
	return BPF_CORE_READ((struct kernfs_node___before_6_15 *)node, parent);
}

GLOBAL announce_cgroup(__u64 id, __u64 node_address)
{
	struct kernfs_node *node = (void *)node_address;
	struct scratch *scratch = get_scratch();
	enum path_step step = PATH_MORE;

	if (!scratch)
		return false;
	scratch->notice.type = RECORD_CGROUP;
	scratch->notice.id = id;
	scratch->path.len = 0;
	for (int i = 0; i < MAX_PATH_STEPS && step == PATH_MORE; i++) {
		struct kernfs_node *parent = kernfs_parent(node);

		step = parent ? add_name(scratch, BPF_CORE_READ(node, name)) : PATH_DONE;
		node = parent;
	}
	return send_notice(scratch, false);
}
