/* A JavaScript function's name, script and lines, from its SharedFunctionInfo. */
#pragma once

#include "runtime/code_map.h"
#include "runtime/v8/positions.h"

#define V8_SCRIPT_NAME 16
#define V8_SCRIPT_WASM 80 /* its native module; a script of JavaScript has a number there */
#define V8_JS_TO_WASM_NAME "js-to-wasm"

/* What the walker would record of it now, or 0 if it is none. */
uint32_t v8_check_of(const struct heap *heap, uint64_t shared);
/*
 * Writes the code_frame of the function that had @check, at a @position in its script. That may
 * have moved, if it has been written before. False if it is not known.
 */
bool v8_write_function(const struct heap *heap, uint64_t shared, uint32_t check, int32_t position,
		       struct buffer *frames);
