#include "runtime/runtime.h"

const struct runtime php_runtime = { 0 };
