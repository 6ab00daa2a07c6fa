/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A file's id: a hash of all that tells it from other files, and from its own other contents. */
#pragma once

#include "core/state.h"

INLINE __u64 with_change_time(__u64 hash, __u64 time)
{
	return hash ^ (hash_mix(hash, time) & FILE_CHANGE_BITS);
}

INLINE __u64 packed_time(struct timespec64 *time)
{
	return BPF_CORE_READ(time, tv_sec) << 32 ^ BPF_CORE_READ(time, tv_nsec);
}

INLINE __u64 time_written(struct inode *inode)
{
	struct inode___timespec *old = (void *)inode;

	if (bpf_core_field_exists(inode->i_mtime_sec))
		return BPF_CORE_READ(inode, i_mtime_sec) << 32 ^ BPF_CORE_READ(inode, i_mtime_nsec);
	if (bpf_core_field_exists(old->i_mtime))
		return packed_time(__builtin_preserve_access_index(&old->i_mtime));
	return packed_time(__builtin_preserve_access_index(&old->__i_mtime));
}

INLINE __u64 time_changed(struct inode *inode)
{
	struct inode___timespec *old = (void *)inode;

	if (bpf_core_field_exists(inode->i_ctime_sec))
		return BPF_CORE_READ(inode, i_ctime_sec) << 32 ^
		       (BPF_CORE_READ(inode, i_ctime_nsec) & ~I_CTIME_QUERIED);
	if (bpf_core_field_exists(old->i_ctime))
		return packed_time(__builtin_preserve_access_index(&old->i_ctime));
	return packed_time(__builtin_preserve_access_index(&old->__i_ctime));
}

/* Subvolumes repeat inode numbers, and successive images on one loop device repeat everything. */
INLINE __u64 volume_of(struct inode *inode, struct super_block *super)
{
	unsigned long magic = BPF_CORE_READ(super, s_magic);

	if (bpf_core_type_exists(struct btrfs_inode) && magic == BTRFS_SUPER_MAGIC) {
		struct btrfs_inode *btrfs = container_at(inode, struct btrfs_inode, vfs_inode);

		return BPF_CORE_READ(btrfs, root, root_key.objectid);
	}
	if (magic != SQUASHFS_MAGIC && magic != EROFS_SUPER_MAGIC)
		return 0;
	if (bpf_core_field_exists(((struct gendisk *)0)->diskseq))
		return BPF_CORE_READ(super, s_bdev, bd_disk, diskseq);
	/* Before 5.15 disks have no such number. A new mount seldom gets all three addresses again.
	 */
	return hash_mix(hash_mix((__u64)super, (__u64)BPF_CORE_READ(super, s_root)), (__u64)inode);
}

INLINE __u64 file_id(struct file *file)
{
	struct inode *inode = BPF_CORE_READ(file, f_inode);
	struct super_block *super = BPF_CORE_READ(inode, i_sb);
	__u64 device = BPF_CORE_READ(super, s_dev), hash = settings.seed;

	hash = hash_mix(hash, device << 32 | BPF_CORE_READ(inode, i_generation));
	hash = hash_mix(hash, BPF_CORE_READ(inode, i_ino));
	hash = hash_mix(hash, BPF_CORE_READ(inode, i_size));
	hash = hash_mix(hash, volume_of(inode, super));
	return with_change_time(hash_mix(hash, time_written(inode)), time_changed(inode)) |
	       FILE_REAL;
}
