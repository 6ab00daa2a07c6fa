/* Where the kubelet and the container engines keep a container's names. No daemon is asked. */
#pragma once

#include "host/container.h"
#include "host/engine_files.h"

/* Fills in what it finds, below our own root and else PID 1's. True once nothing is missing. */
bool engines_find_names(const struct container *container, struct container_names *names);
