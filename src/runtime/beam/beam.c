#include "runtime/runtime.h"

const struct runtime beam_runtime = { 0 };
