/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Time off the CPU. A wait's stack is walked as the thread leaves; its beginning and its end go
 * through the ring, and userspace keeps the open ones.
 *
 * Interrupts are off here and the sampler is an interrupt, so the two can share their scratch
 * space.
 */
#pragma once

#include "core/count.h"
#include "core/delays.h"
#include "core/labels.h"
#include "core/stack.h"
#include "sources/wait_rates.h"

#define LONGEST_TYPICAL (1U << 30)

/* By the task's address, since execve can change its id. */
HASH_MAP(waiters, __u64, struct waiter, 1);

INLINE __u32 task_state(struct task_struct *task)
{
	if (bpf_core_field_exists(task->__state))
		return task->__state;
	return ((struct task_struct___before_5_14 *)task)->state;
}

INLINE enum stop take_only_kernel_frames(struct scratch *scratch)
{
	scratch->walk.stack.depth = 0;
	scratch->walk.stack.id = settings.seed;
	scratch->key.process = scratch->key.slot = 0;
	push_kernel_frames();
	return STOP_COMPLETE;
}

/* Of @scratch->task, from the saved registers. */
INLINE enum stop take_waiting_stack(struct scratch *scratch, bool may_defer)
{
	forget_regs(&scratch->regs);
	return take_stack(may_defer);
}

INLINE void tell_apart(struct wait_rates *rates)
{
	struct scratch *scratch = get_scratch();

	if (!scratch)
		return;
	exact_time(&rates->now);
	scratch->epoch = afresh(controls.epoch);
	take_kernel_stack(scratch, NULL, false);
	scratch->task = current_task();
	label_waiter();
	take_waiting_stack(scratch, false);
	weigh_caller(rates, scratch);
}

INLINE __u16 mode_of_descriptor(struct task_struct *task, __u32 fd)
{
	struct fdtable *table = BPF_CORE_READ(task, files, fdt);
	struct file *file = NULL;

	if (fd >= BPF_CORE_READ(table, max_fds))
		return 0;
	bpf_probe_read_kernel(&file, sizeof(void *), BPF_CORE_READ(table, fd) + fd);
	return BPF_CORE_READ(file, f_inode, i_mode);
}

/* Of @scratch->task, unless it has @run_since. It overwrites the registers. */
GLOBAL find_cause(int run_since)
{
	struct scratch *scratch = get_scratch();
	struct wait_cause *cause;
	struct task_struct *task;
	const void *saved;

	if (!scratch)
		return 0;
	task = scratch->task;
	cause = &scratch->cause;
	*cause = (struct wait_cause){ .call = NO_CALL };
	if (run_since)
		return 0;
	cause->for_io = BPF_CORE_READ_BITFIELD_PROBED(task, in_iowait);
	cause->frozen = BPF_CORE_READ_BITFIELD_PROBED(task, frozen);
	saved = BPF_CORE_READ(task, stack) + user_regs_offset;
	if ((BPF_CORE_READ(task, flags) & (PF_KTHREAD | PF_IO_WORKER | PF_EXITING)) ||
	    !read_saved_regs(saved, &scratch->regs) || regs_are_32_bit(&scratch->regs))
		return 0;
	cause->call = (__s32)saved_call_number(saved);
	cause->arguments[0] = argument_of(&scratch->regs, 1);
	cause->arguments[1] = argument_of(&scratch->regs, 2);
	cause->file_mode = mode_of_descriptor(task, cause->arguments[0]);
	return 0;
}

INLINE bool send_wait(__u32 type, struct scratch *scratch, __u64 waiter_key,
		      const struct waiter *waiter, __u64 now, __u32 flags)
{
	struct wait_record *record = bpf_ringbuf_reserve(&ring, sizeof(*record), 0);

	if (!record)
		return false;
	/* Member by member: clang would build the whole on the stack, where there is no room. */
	record->type = type;
	record->flags = flags;
	record->waiter_key = waiter_key;
	record->now = now;
	record->waiter = *waiter;
	record->cause = scratch->cause;
	bpf_probe_read_kernel(&record->key, sizeof(record->key), &scratch->key);
	bpf_ringbuf_submit(record, wake_flag(false));
	return true;
}

/* The last quarter of the ring is kept for the ends. */
INLINE bool ring_takes_waits(void)
{
	return ring_used() <= settings.ring_size / 4 * 3;
}

/* For a walk that userspace may have to finish, and will then file under an id of its own. */
INLINE void prepare_deferred_key(struct scratch *scratch, __u64 since, __u64 task)
{
	scratch->key.stack = hash_mix(since, task) | 1;
	scratch->key.leaf = (struct frame){ FILE_NONE, 0 };
	scratch->key.stop = 0;
	scratch->key.waiting = scratch->key.deferred = true;
}

/* With WALK_ON, the key stays the deferred one. */
INLINE bool send_frames(struct scratch *scratch, enum stop stop)
{
	if (stop == WALK_ON)
		return true;
	fill_key(scratch, stop);
	return !scratch->key.stack || send_stack(&scratch->walk.stack, scratch->epoch);
}

INLINE bool send_beginning(struct scratch *scratch, const struct waiter *waiter, enum stop stop)
{
	return send_frames(scratch, stop) &&
	       send_wait(RECORD_WAIT_BEGUN, scratch, (__u64)scratch->task, waiter, 0, 0);
}

INLINE void walk_wait(void *context, struct scratch *scratch, struct waiter *waiter)
{
	enum stop stop;

	take_kernel_stack(scratch, context, false);
	prepare_deferred_key(scratch, waiter->since, (__u64)scratch->task);
	find_cause(false);
	stop = take_waiting_stack(scratch, true);
	if (!send_beginning(scratch, waiter, stop))
		return;
	/* A walk without tables may have passed an interpreter unawares. */
	waiter->state = stop == WALK_ON || stop == STOP_NO_TABLE ? WAIT_PROVISIONAL : WAIT_WALKED;
}

/* The verifier lets a typed pointer be no number, unless it has passed through a helper. */
INLINE __u64 as_number(__u64 pointer)
{
	bpf_probe_read_kernel(&pointer, sizeof(pointer), &pointer);
	return pointer;
}

INLINE struct waiter *find_waiter(__u64 task)
{
	return bpf_map_lookup_elem(&waiters, &task);
}

/* False if it is there already, or the map is full. A new thread's waits are taken to be long. */
GLOBAL add_waiter(__u64 task, __u64 since, __u32 ran, __u32 stopped)
{
	const struct waiter waiter = {
		.since = since, .typical = 1U << WAIT_WINDOW_SHIFT, .ran = ran, .stopped = stopped
	};

	return !bpf_map_update_elem(&waiters, &task, &waiter, BPF_NOEXIST);
}

INLINE struct waiter *find_or_add_waiter(__u64 task)
{
	struct waiter *waiter = find_waiter(task);

	if (waiter)
		return waiter;
	add_waiter(as_number(task), 0, 0, false);
	return find_waiter(task);
}

/* From here on the thread waits for a CPU, or for its group's quota. */
INLINE void note_runnable(struct task_struct *task, struct waiter *waiter, __u64 now)
{
	waiter->woken = now;
	if (!kernel_throttles())
		return;
	waiter->queue = (__u64)task->se.cfs_rq;
	waiter->held_back = task->se.cfs_rq->throttle_count > 0;
	waiter->throttled = waiter->held_back ? read_throttle_clock(afresh(waiter->queue)) :
						time_throttled(task->se.cfs_rq, true);
}

/* Of @scratch->task: a global function can be given no pointer. */
GLOBAL send_end(__u64 since, __u64 now, int run_since)
{
	struct counters *totals = array_at(&counters, 0);
	struct scratch *scratch = get_scratch();
	struct waiter *waiter = scratch ? find_waiter((__u64)scratch->task) : NULL, ended;

	if (!totals || !waiter)
		return 0;
	ended = *waiter;
	ended.since = since;
	ended.throttled = ended.woken ? read_throttle_clock(ended.queue) - ended.throttled : 0;
	/* Without a beginning, which a scan may still be sending, the time is the thread's. */
	scratch->epoch = afresh(controls.epoch);
	label_waiter();
	find_cause(run_since);
	if (send_wait(RECORD_WAIT_ENDED, scratch, (__u64)scratch->task, &ended, now, 0)) {
		totals->waited += wait_value(&ended, now) / 1000;
	} else {
		totals->lost_ends++;
		totals->lost_waiting += wait_value(&ended, now) / 1000;
	}
	return 0;
}

/*
 * Some kernels skip the tracepoint now and then. A return that was not seen is noticed at the
 * thread's next switch, and lies as far back as the thread has run since. True if its end is to be
 * sent.
 */
BESIDE_WALK bool close_wait(struct wait_rates *rates, struct task_struct *task,
			    struct waiter *waiter)
{
	struct moment *moment = &rates->now;
	__u64 since = waiter->since, now;
	struct scratch *scratch;

	if (!since)
		return false;
	afresh(waiter->since) = 0;
	now = waiter->weight ? exact_time(moment) : rough_time(moment, rates, task);
	now -= (__u64)(time_run(task) - waiter->ran) << COARSE_SHIFT;
	now = (__s64)(now - since) > 0 ? now : since;
	waiter->typical += (now - since < LONGEST_TYPICAL ? now - since : LONGEST_TYPICAL) / 8 -
			   waiter->typical / 8;
	if (afresh(waiter->state) == WAIT_UNWALKED &&
	    (now - since < controls.min_block || (!waiter->weight && now - since <= waiter->limit)))
		return false;
	scratch = get_scratch();
	if (!scratch)
		return false;
	scratch->task = task;
	rates->since = since;
	rates->until = now;
	return true;
}

/* The call is made here, as the deepest calls leave room for no other frame. */
INLINE void end_wait(struct wait_rates *rates, struct task_struct *task, struct waiter *waiter)
{
	if (waiter && waiter->since && close_wait(rates, task, waiter))
		send_end(rates->since, rates->until, task == current_task());
}

/* NULL unless @task is a target, and begins to wait. */
BESIDE_WALK struct waiter *find_leaver(struct task_struct *task, bool preempted)
{
	__u64 pid_tgid = (__u64)task->tgid << 32 | (__u32)task->pid, address = (__u64)task;
	__u32 state = task_state(task);
	struct counters *totals;
	struct waiter *waiter;

	if (!pid_tgid || !afresh(controls.walks_per_cpu) ||
	    (!settings.wall && (preempted || !state)) || !is_target(pid_tgid) || !is_ours(task))
		return NULL;
	waiter = find_or_add_waiter(address);
	if (!waiter && (totals = array_at(&counters, 0)))
		totals->untracked++;
	return waiter;
}

/* It weighs the call site. */
BESIDE_WALK void prepare_wait(struct wait_rates *rates, struct task_struct *task,
			      struct waiter *waiter)
{
	__u32 state = task_state(task);
	__u64 now;

	waiter->woken = waiter->weight = waiter->state = waiter->tries = 0;
	waiter->stopped = !!(state & TASK_STOPPED_OR_TRACED);
	now = rough_time(&rates->now, rates, task);
	rates->is_busy = cpu_is_busy(rates, task, waiter, now);
	rates->weight =
		weigh_site(rates, now >> WAIT_WINDOW_SHIFT, hash_mix(task->pid, call_site(task)));
}

/* True if it is chosen to be walked. */
BESIDE_WALK bool open_wait(struct wait_rates *rates, struct task_struct *task,
			   struct waiter *waiter, bool preempted)
{
	struct counters *totals = array_at(&counters, 0);
	__u32 weight = weigh_for_cpu(rates, waiter);
	struct moment *now = &rates->now;

	if (!totals)
		return false;
	/* The high half of the product is 0 for one in @weight. */
	if (!((__u64)(__u32)hash_mix(totals->waits, now->time) * weight >> 32)) {
		exact_time(now);
		waiter->weight = weight;
	}
	if (preempted || !task_state(task))
		note_runnable(task, waiter, now->time);
	waiter->limit = limit_for(weight, rates->is_busy);
	waiter->ran = time_run(task);
	afresh(waiter->since) = now->time;
	totals->waits++;
	return waiter->weight;
}

INLINE void begin_wait(void *context, struct wait_rates *rates, struct task_struct *task,
		       bool preempted)
{
	struct waiter *waiter;
	struct counters *totals;
	struct scratch *scratch;

	if (!preempted && (task_state(task) & TASK_DEAD)) {
		__u64 address = (__u64)task;

		end_wait(rates, task, find_waiter(address));
		bpf_map_delete_elem(&waiters, &address);
		return;
	}
	waiter = find_leaver(task, preempted);
	if (!waiter)
		return;
	end_wait(rates, task, waiter);
	prepare_wait(rates, task, waiter);
	if (may_tell_apart(rates))
		tell_apart(rates);
	if (!open_wait(rates, task, waiter, preempted))
		return;
	scratch = get_scratch();
	if (scratch && ring_takes_waits()) {
		scratch->epoch = afresh(controls.epoch);
		scratch->task = current_task();
		label_waiter();
		walk_wait(context, scratch, waiter);
	}
	totals = array_at(&counters, 0);
	if (!totals)
		return;
	totals->walked += waiter->state == WAIT_WALKED;
	if (settings.timed)
		totals->nanoseconds += bpf_ktime_get_ns() - rates->now.time;
}
