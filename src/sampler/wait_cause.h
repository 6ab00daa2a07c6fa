/* What a blocked thread waits for, told by its system call, so that it needs no stack or symbol. */
#pragma once

#include "abi/abi.h"
#include "profile/states.h"

enum thread_state state_of_wait(const struct waiter *waiter, const struct wait_cause *cause);
