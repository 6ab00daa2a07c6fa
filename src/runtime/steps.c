#include "runtime/steps.h"

#include "runtime/stepper.h"

/* Where a walk stands. The sandbox writes it, so its flags are no bools. */
struct place {
	struct walk_regs regs;
	uint32_t known, in_memory;
	uint32_t interrupted, guessed, sp_too_low;
	uint32_t stop;
};

static void write_place(struct buffer *out, const struct walk *walk, enum stop stop)
{
	const struct place place = {
		walk->regs,	  walk->known, walk->in_memory, walk->interrupted, walk->guessed,
		walk->sp_too_low, stop
	};

	buffer_add(out, &place, sizeof(place));
}

static enum stop read_place(struct cursor *in, struct walk *walk)
{
	struct place place;

	cursor_read(in, &place, sizeof(place));
	walk->regs = place.regs;
	walk->known = place.known;
	walk->in_memory = place.in_memory;
	walk->interrupted = place.interrupted;
	walk->guessed = place.guessed;
	walk->sp_too_low = place.sp_too_low;
	return in->overrun || (place.stop >= STOP_COUNT && place.stop != WALK_GENERATED) ?
		       STOP_INTERPRETER :
		       place.stop;
}

void steps_ask(struct buffer *questions, uint64_t number, const struct walk *walk,
	       const struct stack_copy *copy)
{
	buffer_u64(questions, number);
	write_place(questions, walk, WALK_ON);
	buffer_u64(questions, copy->start);
	buffer_u64(questions, copy->end);
	buffer_block(questions, copy->words, copy->count * sizeof(*copy->words));
}

void steps_answer(const struct process_state *state, int memory, struct cursor questions,
		  struct buffer *answers)
{
	const struct runtime *runtime = runtime_of(state->runtime.kind);
	autofree struct stepper *stepper = calloc(1, sizeof(*stepper));

	answers->failed |= !stepper;
	while (stepper && runtime->step && cursor_left(&questions)) {
		struct stack *stack = &stepper->walk.stack;
		struct cursor words;
		enum stop stop;

		buffer_u64(answers, cursor_u64(&questions));
		read_place(&questions, &stepper->walk);
		stepper->copy.start = cursor_u64(&questions);
		stepper->copy.end = cursor_u64(&questions);
		words = cursor_block(&questions);
		stepper->copy.words = (const void *)words.data;
		stepper->copy.count = words.size / sizeof(__u64);
		stepper->memory = memory;
		stack->depth = 0;
		stop = runtime->step(stepper, state);
		buffer_u64(answers, sizeof(struct place) + stack->depth * sizeof(struct frame));
		write_place(answers, &stepper->walk, stop);
		buffer_add(answers, stack->frames, stack->depth * sizeof(struct frame));
	}
}

struct cursor steps_frames(struct cursor answer)
{
	cursor_bytes(&answer, sizeof(struct place));
	return cursor_slice(&answer, cursor_left(&answer));
}

enum stop steps_take(struct walk *walk, struct cursor answer)
{
	struct cursor frames = steps_frames(answer);

	if (!answer.size)
		return WALK_GENERATED;
	while (cursor_left(&frames)) {
		struct frame frame;

		cursor_read(&frames, &frame, sizeof(frame));
		if (!file_is_generated(frame.file))
			return STOP_INTERPRETER;
		if (walk->stack.depth >= MAX_USER_FRAMES)
			return STOP_DEPTH;
		note_frame_sp(walk);
		push_frame(&walk->stack, frame.file, frame.offset);
	}
	return read_place(&answer, walk);
}
