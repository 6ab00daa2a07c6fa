#include "runtime/runtime.h"

const struct runtime dotnet_runtime = { 0 };
