#include "resolve/waker.h"

#include <stdio.h>

#include "profile/states.h"

enum sign {
	SIGN_NONE,
	SIGN_WAKING, /* the frames before it are the tracepoint's */
	SIGN_TIMER,
	SIGN_LOOPBACK, /* the packet is from this host */
	SIGN_SENDING,
	SIGN_SOFT,	/* a soft interrupt, which any task may have to run */
	SIGN_INTERRUPT, /* the frames after it are those of a bystander */
	SIGN_OWN_WORK,	/* on a task's way back from an interrupt or a system call */
};

/* How the names of the kernel's functions begin. */
static const struct {
	const char *start;
	enum sign sign;
} signs[] = {
	{ "try_to_wake_up", SIGN_WAKING },
	{ "hrtimer_wakeup", SIGN_TIMER },
	{ "__hrtimer_run_queues", SIGN_TIMER },
	{ "call_timer_fn", SIGN_TIMER },
	{ "process_backlog", SIGN_LOOPBACK },
	{ "__dev_queue_xmit", SIGN_SENDING },
	{ "ip_finish_output", SIGN_SENDING },
	{ "ip6_finish_output", SIGN_SENDING },
	{ "handle_softirqs", SIGN_SOFT },
	{ "__do_softirq", SIGN_SOFT },
	{ "__softirqentry_text_start", SIGN_SOFT },
	{ "do_softirq", SIGN_SOFT },
	{ "hrtimer_interrupt", SIGN_INTERRUPT },
	{ "handle_irq_event", SIGN_INTERRUPT },
	{ "irq_exit", SIGN_INTERRUPT },
	{ "__irq_exit", SIGN_INTERRUPT },
	{ "__sysvec_", SIGN_INTERRUPT },
	{ "sysvec_", SIGN_INTERRUPT },
	{ "asm_sysvec_", SIGN_INTERRUPT },
	{ "common_interrupt", SIGN_INTERRUPT },
	{ "asm_common_interrupt", SIGN_INTERRUPT },
	{ "fred_extint", SIGN_INTERRUPT },
	{ "xen_pv_evtchn_do_upcall", SIGN_INTERRUPT },
	{ "flush_smp_call_function", SIGN_INTERRUPT },
	{ "gic_handle_irq", SIGN_INTERRUPT },
	{ "do_interrupt_handler", SIGN_INTERRUPT },
	{ "el0_irq", SIGN_INTERRUPT },
	{ "el1_irq", SIGN_INTERRUPT },
	{ "el0_interrupt", SIGN_INTERRUPT },
	{ "el1_interrupt", SIGN_INTERRUPT },
	{ "get_signal", SIGN_OWN_WORK },
	{ "task_work_run", SIGN_OWN_WORK },
};

static bool is_kernels(const struct profile *profile, uint32_t location)
{
	return profile_location(profile, location, NULL)->kind == FRAME_KERNEL;
}

static enum sign sign_of(const struct profile *profile, uint32_t id)
{
	size_t lines;
	const struct profile_location *location = profile_location(profile, id, &lines);
	const char *name = profile_function_name(profile, location->lines[lines - 1].function);

	for (size_t i = 0; i < COUNT_OF(signs); i++)
		if (starts_with(name, signs[i].start))
			return signs[i].sign;
	return SIGN_NONE;
}

/*
 * The name of the interrupt that did it, whose frames then end at @end; or NULL. A task that
 * delivers its own packet is the waker, though that happens in a soft interrupt.
 */
static const char *find_interrupt(const struct profile *profile, const uint32_t *stack, size_t *end)
{
	bool timer = false, loopback = false;
	enum sign sign = SIGN_NONE;
	size_t cut = 0;

	for (size_t i = 0; i < *end && is_kernels(profile, stack[i]) && sign != SIGN_INTERRUPT &&
			   sign != SIGN_OWN_WORK;
	     i++) {
		sign = sign_of(profile, stack[i]);
		timer |= sign == SIGN_TIMER;
		loopback |= sign == SIGN_LOOPBACK;
		if (sign == SIGN_SENDING && loopback && !timer)
			cut = 0;
		if (!cut && (sign == SIGN_SOFT || sign == SIGN_INTERRUPT))
			cut = i + 1;
	}
	if (!cut)
		return NULL;
	*end = cut;
	return timer ? "[timer]" : "[interrupt]";
}

static uint32_t add_mark(struct profile *profile, const char *name)
{
	return profile_add_named(profile, &(struct profile_location){ .kind = FRAME_MARK }, name);
}

bool waker_arrange(struct profile *profile, const struct task_key *task, bool hide_kernel,
		   uint32_t *stack, size_t *depth)
{
	size_t first = 0, end = *depth;
	char process[NAME_SIZE + 1];
	const char *interrupt;

	*depth = 0;
	if (profile->failed)
		return false;
	while (first < end && is_kernels(profile, stack[first]) &&
	       sign_of(profile, stack[first]) != SIGN_WAKING)
		first++;
	/*
	 * Without the kernel's names, a bystander would be blamed for an interrupt. A stack with no
	 * kernel frames at all is of a thread that has handed over a lock.
	 */
	if (first == end || (first && !is_kernels(profile, stack[first])))
		return false;
	interrupt = find_interrupt(profile, stack, &end);
	for (size_t i = first; i < end; i++)
		if (!hide_kernel || !is_kernels(profile, stack[i]))
			stack[(*depth)++] = stack[i];
	snprintf(process, sizeof(process), "%.16s", task->process);
	stack[(*depth)++] = add_mark(profile, interrupt		?:
						      task->pid ? process :
								  "[other namespace]");
	for (size_t i = 0; i < *depth / 2; i++) {
		uint32_t inner = stack[i];

		stack[i] = stack[*depth - 1 - i];
		stack[*depth - 1 - i] = inner;
	}
	stack[(*depth)++] = add_mark(profile, WAKER_MARK);
	return !interrupt;
}

/* A stripped CPython has no take_gil, but it waits on a condition for nothing else. */
bool waker_is_awaited(const struct profile *profile, const uint32_t *stack, size_t depth)
{
	bool on_condition = false;

	for (size_t i = 0; i < depth && !profile->failed; i++) {
		size_t lines;
		const struct profile_location *location =
			profile_location(profile, stack[i], &lines);
		const char *object = base_name(profile_object_path(profile, location->object));

		if (on_condition && (strstr(object, "python") || location->kind == FRAME_RUNTIME))
			return true;
		on_condition = false;
		for (size_t line = 0; line < lines; line++) {
			const char *name =
				profile_function_name(profile, location->lines[line].function);

			if (strcasestr(name, "ObjectMonitor::enter"))
				return true;
			on_condition |= strstr(name, "pthread_cond_timedwait") != NULL;
		}
	}
	return false;
}

size_t waker_timer(struct profile *profile, uint32_t *stack)
{
	stack[0] = add_mark(profile, "[timer]");
	stack[1] = add_mark(profile, WAKER_MARK);
	return 2;
}
