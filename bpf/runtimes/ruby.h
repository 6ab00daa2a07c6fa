/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#pragma once

#include "core/process.h"

INLINE int ruby_step(__u32 number)
{
	(void)number;
	return STEP_COLLECT;
}
