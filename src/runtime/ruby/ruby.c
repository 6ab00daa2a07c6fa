#include "runtime/runtime.h"

const struct runtime ruby_runtime = { 0 };
