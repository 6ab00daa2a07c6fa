/* What processes.c and readings.c share. */
#pragma once

#include "catalogue/processes.h"

#define LONGEST_BUSY_PAUSE (2 * SECOND)	   /* of one that is to be read often */
#define NOTICE_COVERS (1100 * MILLISECOND) /* the samples that may follow one unannounced */

static inline bool has_new_samples(const struct runtime_process *process)
{
	return process->last_seen + NOTICE_COVERS > process->last_read;
}

static inline bool is_being_read(const struct runtime_process *process)
{
	return process->last_tried != process->read_began;
}

static inline size_t process_bytes(const struct runtime_process *process)
{
	return code_map_bytes(&process->map) + code_names_bytes(&process->names);
}

/* It will be read no more. */
void process_detach(const struct processes *processes, struct runtime_process *process);
/* And its names go. */
void process_forget(struct processes *processes, struct runtime_process *process);
