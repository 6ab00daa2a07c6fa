/* libdebuginfod, loaded only on request: it brings libcurl and thirty other libraries with it. */
#pragma once

#include "base/error.h"

/* Fails if the library is missing or DEBUGINFOD_URLS names no server. */
struct error *debuginfod_load(void);
/* The debug file for a build id in hex, or -1. */
int debuginfod_fetch(const char *build_id);
