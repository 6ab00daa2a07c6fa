/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The walker of each row in abi/runtimes.h. */
#pragma once

#include "runtimes/beam.h"
#include "runtimes/dotnet.h"
#include "runtimes/hotspot.h"
#include "runtimes/jit.h"
#include "runtimes/perl.h"
#include "runtimes/php.h"
#include "runtimes/python.h"
#include "runtimes/ruby.h"
#include "runtimes/v8.h"
