/* How Go lays out its frames. Each architecture has its own go_*.c. */
#pragma once

#include "unwind/builder.h"

/* Where a function has taken @size bytes of stack. A signal handler fakes an @injected call. */
struct unwind_rule go_frame_rule(uint32_t size, bool injected);
/* Of a function that moves to another stack, where only the frame pointer leads back. */
struct unwind_rule go_switch_rule(void);
