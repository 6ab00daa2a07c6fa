/* The map of the blocks that are held. */
#pragma once

#include "program/program.h"

typedef VEC(struct process_change) change_vec;

typedef void block_visitor(void *context, const struct block_key *key, const struct block *block);

struct error *blocks_visit(const struct program *program, block_visitor *visit, void *context);
/*
 * No free() lets go of what the @unmapped ranges had, so this does. It empties that list, and adds
 * to @lost the parts of blocks that the map had no room for.
 */
struct error *blocks_sweep(const struct program *program, change_vec *unmapped, uint64_t *lost);
