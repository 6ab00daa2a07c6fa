/*
 * V8 embeds its builtins and the interpreter's handlers in its binary as one block, without CFI and
 * often without symbols. Its own tables say where each begins and what it is called.
 */
#pragma once

#include "runtime/runtime.h"

/* Gives each its rules and a symbol. False if the tables are not found. */
bool v8_add_builtins(const struct runtime_binary *binary);
