/*
 * The processes that run generated code, from first sight to exit. The worker reads each one again
 * and again, through its runtime, and the names that this gives are kept here.
 */
#pragma once

#include "catalogue/binaries.h"
#include "catalogue/code_names.h"
#include "host/clock.h"
#include "runtime/code_map.h"
#include "runtime/runtime.h"

struct runtime_process {
	struct reading reading; /* the next one, with our descriptors */
	struct code_map map;
	struct code_names names;
	uint64_t last_seen, last_used, held_since;
	uint64_t read_began, last_tried; /* when the last job began, and the last that ended */
	uint64_t full_began, last_read;	 /* the same for full ones, and the last that was done */
	uint64_t pause;			 /* between full ones */
	uint64_t runtime_loads;		 /* the catalogue's, at the last full one */
	uint32_t failures;

	/* What its runtime is to be asked, by its reader or else in a job. */
	struct buffer wanted, questions;    /* struct frame, and steps.h's */
	size_t wanted_sent, questions_sent; /* how many of their bytes the last reading took */
	uint64_t asked, answered; /* when the last such reading began, and the last that ended */
	uint64_t born;		  /* when it was seen or attached; later if names were missed */
	uint32_t readers_lost;	  /* in a row */
	bool has_reader;	  /* unless that has had to make room since */
	bool needs_forks;	  /* its last job could have left it a reader, and did not */

	bool ended, refused, warned;
	bool plain; /* the kernel side is not to wait for a runtime to be attached */
};

struct processes {
	struct binaries *binaries; /* whose worker reads them too */
	int runtimes;		   /* the kernel side's map of them, or -1 */
	bool may_signal;
	struct clock_offsets clocks; /* ours */
	uint64_t sample_period;	     /* the time between a CPU's samples, or 0 */
	uint64_t max_bytes, bytes;
	uint64_t due;		/* when processes_poll() has something to do, at the earliest */
	uint64_t readings;	/* that have ended */
	uint64_t runtime_loads; /* the catalogue's, at the last poll */
	struct buffer answers;	/* for the asker to take: ids, each with a block of steps.h's */
	struct dict all;	/* an id to its struct runtime_process */
	uint32_t lacking[LACK_COUNT]; /* the PID of a process that does, or 0 */
	uint32_t warnings;
};

/* Some samples' process, and their first and last slots of time. A recording's have no time. */
struct sampled_in {
	uint64_t process;
	uint32_t first, last;
};

void processes_init(struct processes *processes, struct binaries *binaries);
void processes_free(struct processes *processes);

/* That process is running. Takes @root. */
struct error *processes_watch(struct processes *processes, const struct process_record *who,
			      int root);
/* Has a generated_frame() of the process @id named, unless it is. */
struct error *processes_want(struct processes *processes, uint64_t id, struct frame frame);
/* Where to put a question of steps.h. NULL if there is no use in asking. */
struct buffer *processes_questions(struct processes *processes, uint64_t id);
/* Whether no more answers will come to the questions that were put before @time. */
bool processes_have_answered(const struct processes *processes, uint64_t id, uint64_t time);
/* Lets the kernel side step its generated code by the frame pointer, until it is attached. */
void processes_mark_plain(struct processes *processes, uint64_t id);
/* NULL if it was never seen, or has been forgotten. */
struct runtime_process *processes_find(const struct processes *processes, uint64_t id);
/* In schedule.c, like the next. Starts the readings that are due. */
struct error *processes_poll(struct processes *processes, uint64_t now);
/* Has each of @ids read once more, and says whether that is @done. @since is 0 at the first call.
 */
struct error *processes_catch_up(struct processes *processes, const struct dict *ids,
				 uint64_t *since, bool *done);
/* As code_map_find(), if the name is the same all that time. Borrowed until the next step. */
struct cursor processes_name(struct processes *processes, struct sampled_in when, uint64_t address);
/* Whether the process has been read past that time. */
bool processes_settled(struct processes *processes, struct sampled_in when);

/* Closes the descriptors that were taken before @time. */
void processes_release(struct processes *processes, uint64_t time);
/* After the samples before @named have been named. Idle since @idle, a process is forgotten. */
struct error *processes_evict(struct processes *processes, uint64_t named, uint64_t idle);
