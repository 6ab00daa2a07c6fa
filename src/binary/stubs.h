/* Names for code that no symbol table lists. The image must be of a known architecture. */
#pragma once

#include "binary/symbols.h"

/* Adds NAME@plt for each PLT stub. @symbols must be settled, and needs settling again. */
void stubs_name_plt(struct symbols *symbols, struct image *image);
/* The vDSO exports bare jumps to functions that have no symbols: lends those the jumps' names. */
void stubs_name_jump_targets(struct symbols *symbols, const struct image *image);
/* The function of this very file that the PLT stub at @address is for, or 0. */
uint64_t stubs_own_target(const struct image *image, uint64_t address);
