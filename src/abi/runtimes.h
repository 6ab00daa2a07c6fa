/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The row ROW(NAME, name) stands for name_runtime in src/runtime/name/, and for the walker
 * name_step() in bpf/runtimes/name.h. A binary is the first one's that recognises it. JIT is for
 * any generated code that no other has taken, so it comes last.
 */
#pragma once

/* clang-format off */
#define RUNTIMES(ROW) \
	ROW(PYTHON, python) \
	ROW(HOTSPOT, hotspot) \
	ROW(V8, v8) \
	ROW(PHP, php) \
	ROW(RUBY, ruby) \
	ROW(PERL, perl) \
	ROW(DOTNET, dotnet) \
	ROW(BEAM, beam) \
	ROW(JIT, jit)
/* clang-format on */
