/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Tells userspace how a process was started. Its arguments and environment are read during a
 * sample, so that this holds for the shortest process too, and needs no rights over it.
 */
#pragma once

#include "core/memory.h"

#define PIECES_PER_ROUND 32 /* a piece is a string, or WORD_BYTES of a longer one */
#define LAUNCH_ROUNDS 32

enum launch_step {
	LAUNCH_MORE,
	LAUNCH_DONE,
	LAUNCH_UNREADABLE,
};

/* With the PID, it tells a process from earlier ones, and from what it was before an execve. */
INLINE __u32 launch_of(struct task_struct *task, struct task_struct *leader)
{
	return BPF_CORE_READ(leader, start_boottime) + BPF_CORE_READ(task, self_exec_id);
}

/* Gives its length with the NUL, or less than 1. */
INLINE long read_piece(char *to, __u64 address)
{
	struct fetched_page *page;

	if (!settings.sleepers)
		return bpf_probe_read_user_str(to, WORD_BYTES, (void *)address);
	page = array_at(&fetched_pages, find_fetched_page(address, 1));
	opaque(address);
	return page ? bpf_probe_read_kernel_str(to, WORD_BYTES,
						page->bytes + address % PAGE_BYTES) :
		      -1;
}

INLINE bool names_service(const char *variable)
{
	int differs = 0;

	for (__u32 i = 0; i < sizeof(SERVICE_VARIABLE) - 1; i++)
		differs |= variable[i] ^ SERVICE_VARIABLE[i];
	return !differs;
}

/* The environment follows the arguments, so one pass reads both. */
GLOBAL read_launch_piece(void)
{
	struct outgoing *out = get_outgoing();
	bool is_argument, begins;
	__u64 len, at;
	char *word;
	long size;

	if (!out)
		return LAUNCH_UNREADABLE;
	len = out->reading.len;
	at = out->reading.at;
	opaque(len);
	if (len > COMMAND_BYTES + WORD_BYTES)
		return LAUNCH_UNREADABLE;
	word = out->launch.words + len;
	if (len > COMMAND_BYTES && at < out->reading.environment) {
		at = out->reading.environment;
		out->reading.within = false;
	}
	if (at >= out->reading.end)
		return LAUNCH_DONE;
	size = read_piece(word, at);
	if (size < 1)
		return LAUNCH_UNREADABLE;
	is_argument = at < out->reading.environment;
	begins = !out->reading.within;
	out->reading.within = size == WORD_BYTES;
	out->reading.at = at + size - out->reading.within;
	if (begins && is_argument) {
		if (*word == '-' && size > OPTION_BYTES) {
			size = OPTION_BYTES;
			word[OPTION_BYTES - 1] = '\0';
		}
		out->reading.len = len + size;
	} else if (begins && size >= (long)sizeof(SERVICE_VARIABLE) && names_service(word)) {
		out->reading.value = (__s32)read_piece(word, at + sizeof(SERVICE_VARIABLE) - 1);
		return out->reading.value < 1 ? LAUNCH_UNREADABLE : LAUNCH_DONE;
	}
	return LAUNCH_MORE;
}

GLOBAL read_launch_round(void)
{
	int step = LAUNCH_MORE;

	for (int i = 0; i < PIECES_PER_ROUND && step == LAUNCH_MORE; i++)
		step = read_launch_piece();
	return step;
}

/* Of @scratch->task. */
GLOBAL begin_launch(void)
{
	struct outgoing *out = get_outgoing();
	struct scratch *scratch = get_scratch();
	struct task_struct *task;
	struct mm_struct *mm;

	if (!scratch || !out)
		return LAUNCH_UNREADABLE;
	task = scratch->task;
	mm = BPF_CORE_READ(task, mm);
	/* A thread of the kernel's may have borrowed another's memory. */
	if (!mm || (BPF_CORE_READ(task, flags) & PF_KTHREAD) ||
	    BPF_CORE_READ_BITFIELD_PROBED(task, in_execve))
		return LAUNCH_UNREADABLE;
	out->reading.at = BPF_CORE_READ(mm, arg_start);
	out->reading.environment = BPF_CORE_READ(mm, env_start);
	out->reading.end = BPF_CORE_READ(mm, env_end);
	if (out->reading.environment != BPF_CORE_READ(mm, arg_end))
		out->reading.at = out->reading.environment; /* the process has moved them */
	out->reading.len = out->reading.value = out->reading.within = 0;
	out->launch.type = RECORD_LAUNCH;
	out->launch.unused = 0;
	out->launch.pid = scratch->key.task.pid;
	out->launch.launch = scratch->key.task.launch;
	return LAUNCH_MORE;
}

/* False if a later sample must try again. */
GLOBAL send_launch(int last_step)
{
	struct outgoing *out = get_outgoing();
	__u64 size;

	if (!out || last_step == LAUNCH_UNREADABLE)
		return false;
	size = out->reading.len;
	opaque(size);
	if (size > COMMAND_BYTES + WORD_BYTES)
		return false;
	if (!out->reading.value)
		out->launch.words[size] = '\0';
	size += offsetof(struct launch_record, words) + (out->reading.value ?: 1);
	opaque(size);
	return size <= sizeof(out->launch) &&
	       !bpf_ringbuf_output(&ring, &out->launch, size, wake_flag(false));
}

/* The three are siblings, as there is no call frame to spare. */
INLINE bool tell_launch(void)
{
	int step = begin_launch();

	for (int i = 0; i < LAUNCH_ROUNDS && step == LAUNCH_MORE; i++)
		step = read_launch_round();
	return send_launch(step);
}

/* Expects the task's labels. A process outside our PID namespace is not ours to read. */
INLINE void announce_launch(struct scratch *scratch)
{
	const struct task_key *key = &scratch->key.task;
	__u64 id = hash_mix(~settings.seed, (__u64)key->pid << 32 | key->launch), *sent;
	__u64 mark = interval_mark(id, scratch->epoch);

	if (!settings.reads_launches || !key->pid || mark == scratch->launch_mark)
		return;
	sent = seen_slot(id);
	if (sent && (*sent == mark || tell_launch()))
		scratch->launch_mark = *sent = mark;
}
