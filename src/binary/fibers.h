/* Functions of fibers' libraries where the declared rules lead into stale or no frames. */
#pragma once

#include "binary/symbols.h"

/* Gives them rules of our own. It comes before the CFI. */
void fibers_add_rules(struct unwind_builder *builder, const struct symbols *symbols);
/* After the CFI: does the same for greenlet's slp_switch() where it has lost its symbol. */
void fibers_mend_switch(struct unwind_builder *builder, const struct symbols *symbols,
			struct image *image);
