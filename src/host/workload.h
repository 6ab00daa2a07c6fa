/* What people call the thing that a pod or a command is one instance of. */
#pragma once

#include "base/cursor.h"

/* How much of a pod's name is its workload's. @node is a static pod's node, and else "". */
size_t workload_of_pod(const char *pod, const char *node);

/*
 * An interpreter's script, module, jar or main class, or NULL if there is none or it is in doubt.
 * @words are as in a struct launch_record, and the result lies in them.
 */
const char *workload_of_command(struct cursor words);
