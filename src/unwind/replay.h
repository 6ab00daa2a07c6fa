/* The kernel's walk, run in userspace on a copy of a stack. */
#pragma once

#include <stddef.h>

#include "unwind/walk.h"

struct replay {
	struct walk walk; /* the caller sets the registers and starts the stack */
	/* These three answer as their namesakes in step.h do. */
	bool (*read)(struct replay *replay, __u64 address, __u64 *value);
	enum stop (*map)(struct replay *replay, __u64 address, struct mapping *mapping);
	const union pool_cell *(*cell)(struct replay *replay, __u32 cell);
	/* Or NULL. Steps a run of generated frames, or leaves it to the frame pointer. */
	enum stop (*generated)(struct replay *replay);
	void *context;
};

/* The words of a struct deferred_record. */
struct stack_copy {
	__u64 start, end;
	const __u64 *words;
	size_t count;
};

/* A word that was left out reads as one that points nowhere. */
bool stack_copy_read(const struct stack_copy *copy, __u64 address, __u64 *value);

/* Adds the user frames to @replay->walk.stack. */
enum stop replay_walk(struct replay *replay);
/* Adds an interpreter's frames to a walk that ended with @stop, and says how the whole ends. */
enum stop replay_place(struct replay *replay, const struct interpreted *found, enum stop stop);
/* The rule for a file offset in @replay->walk.mapping, or NULL. */
const struct unwind_rule *replay_rule(struct replay *replay, __u64 offset);
/* Adds a frame, as the kernel side would. */
void stack_push(struct stack *stack, __u64 file, __u64 offset);
/* The bits that a user address may have on this host. */
__u64 host_address_mask(void);
