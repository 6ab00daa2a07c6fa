#include "runtime/runtime.h"

const struct runtime perl_runtime = { 0 };
