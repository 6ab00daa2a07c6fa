/*
 * Edits a BPF object's relocations before libbpf opens it. @elf is a copy of our own build's, so
 * nothing in it is checked.
 */
#pragma once

#include <stdint.h>

/*
 * The verifier passes over all of a program many times before it finds what is dead, so a walker
 * that is off still takes its time. But libbpf links only the functions that are called. This takes
 * away the calls of those that are named after a runtime that is not in @runtimes.
 */
void link_only_walkers(char *elf, uint32_t runtimes);
/* Puts the constant 0 in place of each call of @function, which then takes no time or stack. */
void link_zero_for(char *elf, const char *function);
/*
 * Makes the code use the descriptor that @find gives for a map's name, unless that is negative.
 * libbpf's own way to share a map takes another descriptor for each.
 */
void link_maps(char *elf, int (*find)(const void *context, const char *name), const void *context);
