/* The counters that a JVM keeps for jstat, unless it runs with -XX:-UsePerfData. */
#pragma once

#include "base/util.h"

/* The address of the 64-bit counter @name, or 0. @prologue is PerfMemory::_prologue's value. */
uint64_t jvm_counter(int memory, uint64_t prologue, const char *name);
