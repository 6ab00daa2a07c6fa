/* The arguments of a USDT probe, which its note spells in assembly: "-4@%eax 8@[sp, 16]". */
#pragma once

#include "probe/points.h"

/* The one of @number, from 1, among the @arguments of a binary for the ELF @machine. */
struct point_argument argument_parse(const char *arguments, uint32_t number, uint16_t machine);
