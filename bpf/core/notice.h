/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Tells userspace of a file or a cgroup at first sight, with its path, for it may soon be gone. */
#pragma once

#include "core/target.h"

#define MAX_PATH_STEPS 96

enum path_step {
	PATH_MORE,
	PATH_DONE,
};

INLINE enum path_step add_name(struct outgoing *out, const void *name)
{
	__u64 len = out->path.len;
	long copied;

	opaque(len);
	if (len >= PATH_BYTES)
		return PATH_DONE;
	copied = bpf_probe_read_kernel_str(out->notice.names + len, PATH_PART, name);
	if (copied < 0)
		return PATH_DONE;
	out->path.len = len + copied;
	return PATH_MORE;
}

INLINE bool send_notice(struct outgoing *out, bool urgent)
{
	__u64 size = offsetof(struct notice, names) + out->path.len;

	opaque(size);
	return size <= sizeof(struct notice) &&
	       !bpf_ringbuf_output(&ring, &out->notice, size, wake_flag(urgent));
}

/* One step towards the root of the mount namespace. */
GLOBAL climb_path(void)
{
	struct outgoing *out = get_outgoing();
	struct dentry *dentry, *parent;
	struct vfsmount *vfsmount;

	if (!out)
		return PATH_DONE;
	dentry = out->path.dentry;
	vfsmount = out->path.mount;
	if (dentry == out->path.root_dentry && vfsmount == out->path.root_mount)
		out->notice.in_root = out->path.len;
	if (dentry == BPF_CORE_READ(vfsmount, mnt_root)) {
		struct mount *mount = container_at(vfsmount, struct mount, mnt);
		struct mount *above = BPF_CORE_READ(mount, mnt_parent);

		out->path.dentry = BPF_CORE_READ(mount, mnt_mountpoint);
		out->path.mount = __builtin_preserve_access_index(&above->mnt);
		return above == mount ? PATH_DONE : PATH_MORE;
	}
	parent = BPF_CORE_READ(dentry, d_parent);
	out->path.dentry = parent;
	if (add_name(out, BPF_CORE_READ(dentry, d_name.name)))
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

INLINE bool announce_file(struct scratch *scratch, struct outgoing *out,
			  const struct new_file *file)
{
	struct task_struct *task = scratch->task;
	struct pid_namespace *namespace = namespace_of(task);
	enum path_step step = PATH_MORE;
	struct notice *notice = &out->notice;
	struct path *path;

	notice->type = RECORD_FILE;
	notice->in_root = 0;
	notice->file = file->id;
	notice->start = file->start;
	notice->end = file->end;
	notice->tid = scratch->key.task.tid;
	notice->parent = visible_pid(BPF_CORE_READ(task, real_parent));
	notice->init = visible_pid(BPF_CORE_READ(namespace, child_reaper));

	path = visible_path(file->file);
	out->path.dentry = BPF_CORE_READ(path, dentry);
	out->path.mount = BPF_CORE_READ(path, mnt);
	out->path.root_dentry = BPF_CORE_READ(task, fs, root.dentry);
	out->path.root_mount = BPF_CORE_READ(task, fs, root.mnt);
	out->path.len = 0;
	for (int i = 0; i < MAX_PATH_STEPS && step == PATH_MORE; i++)
		step = climb_path();
	return send_notice(out, true);
}

/* @known is its entry in the map of files, or NULL. */
INLINE bool needs_announcing(__u64 id, const struct known_file *known)
{
	const __u64 *sent = known ? NULL : seen_slot(id);

	return known ? known->wanted : !sent || *sent != id;
}

/* Announces the next of the new files. A walk may have noted one twice. */
GLOBAL step_announce(void)
{
	struct outgoing *out = get_outgoing();
	struct scratch *scratch = get_scratch();
	const struct new_file *file;
	struct known_file *known;
	__u64 number, *sent;

	if (!scratch || !out)
		return STEP_DONE;
	number = scratch->announced++;
	opaque(number);
	file = &scratch->new_files[number % MAX_NEW_FILES];
	known = bpf_map_lookup_elem(&files, &file->id);
	if (!needs_announcing(file->id, known) || !announce_file(scratch, out, file))
		return after_native_frames(scratch);
	sent = known ? NULL : seen_slot(file->id);
	if (sent)
		*sent = file->id;
	if (known)
		known->wanted = false;
	return after_native_frames(scratch);
}

GLOBAL announce_cgroup(__u64 id, __u64 node_address, int urgent)
{
	struct kernfs_node *node = (void *)node_address;
	struct outgoing *out = get_outgoing();
	enum path_step step = PATH_MORE;

	if (!out)
		return false;
	out->notice.type = RECORD_CGROUP;
	out->notice.cgroup = id;
	out->path.len = 0;
	for (int i = 0; i < MAX_PATH_STEPS && step == PATH_MORE; i++) {
		struct kernfs_node *parent = kernfs_parent(node);

		step = parent ? add_name(out, BPF_CORE_READ(node, name)) : PATH_DONE;
		node = parent;
	}
	return send_notice(out, urgent);
}
