/* With GATE in its environment a workload can be attached to before its work, and looked at after.
 */
#pragma once

#include <stdlib.h>
#include <unistd.h>

/* Writes an empty line, and waits for one. */
static inline void gate(void)
{
	char byte;

	if (getenv("GATE") &&
	    (write(STDOUT_FILENO, "\n", 1) != 1 || read(STDIN_FILENO, &byte, 1) != 1))
		_exit(0);
}
