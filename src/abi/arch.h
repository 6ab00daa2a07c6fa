/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The architecture whose stacks are walked: the one that the program is built for. */
#pragma once

#if defined(__aarch64__) || defined(__TARGET_ARCH_arm64)
#include "abi/arm64.h"
#else
#include "abi/x86_64.h"
#endif
