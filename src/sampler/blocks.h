/* The held blocks that no free() lets go of: those of memory that is gone as a whole. */
#pragma once

#include "program/program.h"

typedef VEC(struct process_change) change_vec;

/* Takes what the @unmapped ranges had out of the map of blocks, and empties that list. */
struct error *blocks_sweep(const struct program *program, change_vec *unmapped);
