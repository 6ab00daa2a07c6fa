/* A sample's raw frames: its call chain, or a walk of the stack that it has a copy of. */
#pragma once

#include "perfdata/code.h"
#include "perfdata/sample.h"
#include "perfdata/tasks.h"
#include "unwind/replay.h"

/* Sets @replay->walk.stack. @mode is the record's CPU mode. */
struct error *perf_frames(struct code *code, const struct space *space,
			  const struct perf_sample *sample, unsigned int mode,
			  struct replay *replay, enum stop *stop);
