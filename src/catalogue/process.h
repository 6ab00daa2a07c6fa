/* What processes.c, readings.c and schedule.c share. */
#pragma once

#include "catalogue/processes.h"

#define LONGEST_BUSY_PAUSE (2 * SECOND)	   /* of one that is to be read often */
#define NOTICE_COVERS (1100 * MILLISECOND) /* the samples that may follow one unannounced */

static inline bool has_new_samples(const struct runtime_process *process)
{
	return process->last_seen + NOTICE_COVERS > process->last_read;
}

static inline bool has_job(const struct runtime_process *process)
{
	return process->last_tried != process->read_began;
}

static inline bool is_being_asked(const struct runtime_process *process)
{
	return process->answered != process->asked;
}

static inline bool is_being_read(const struct runtime_process *process)
{
	return has_job(process) || is_being_asked(process);
}

static inline size_t process_bytes(const struct runtime_process *process)
{
	return code_map_bytes(&process->map) + code_names_bytes(&process->names);
}

/* Starts a job that looks at all of the process. If that has no reader, it takes the requests too.
 */
struct error *process_read(struct processes *processes, struct runtime_process *process);
/* Has the attached runtime name the wanted frames, and answer the questions. */
struct error *process_ask(struct processes *processes, struct runtime_process *process);
/* After a full reading. */
void process_lengthen_pause(struct runtime_process *process);
/* Code was gone before it was read, so the next naming had better come sooner. */
void process_hasten_naming(struct runtime_process *process);
/* What its reader was at work on is still to be asked. */
void process_end_reader(const struct processes *processes, struct runtime_process *process);
/* It will be read no more. */
void process_detach(const struct processes *processes, struct runtime_process *process);
/* And its names go. */
void process_forget(struct processes *processes, struct runtime_process *process);
