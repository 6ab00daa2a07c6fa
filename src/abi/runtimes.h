/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The runtimes whose frames the kernel side walks. The row ROW(NAME, name) stands for name_runtime
 * in src/runtime/name/, and for the walker name_step() in bpf/runtimes/name.h.
 */
#pragma once

#define RUNTIMES(ROW) ROW(PYTHON, python)
